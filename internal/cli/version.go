package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/version"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
)

func init() { register(newVersionCommand) }

func newVersionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version, and those of the formats that it writes",
		Example: "  umwelt version",
		Args:    cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Fprintf(a.stdout, "umwelt %s (%s, %s/%s)\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			fmt.Fprintf(a.stdout, "formats: table %d, snapshot %d, broker state %d, audit log %d\n",
				checker.FormatVersion, snapshot.Version, store.Version, audit.Version)
		},
	}
}
