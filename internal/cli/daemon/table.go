package daemon

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/checker"
)

// tableFlags say which table a replica enforces.
type tableFlags struct {
	file, root, digest string
}

func (t *tableFlags) declare(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&t.file, "table", "", "decide from this compiled `FILE`; a --world then serves only to compile tasks' grants")
	f.StringVar(&t.root, "root", "", "with --table, the world's root `DIR` (default: found by the world file's name)")
	f.StringVar(&t.digest, "expect-digest", "", "refuse every call, and fail /readyz, unless the table has this `DIGEST`")
}

func (t *tableFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	t.digest = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(t.digest)), "sha256:")
	sum, err := hex.DecodeString(t.digest)
	switch {
	// An empty value is a script's slip, and must not pass for no expectation.
	case given("expect-digest") && (err != nil || len(sum) != sha256.Size):
		return errors.New("--expect-digest takes 64 hex digits, as `umwelt-broker digest FILE` prints them")
	case given("table") && t.file == "":
		return errors.New("--table is empty: name a file from `umwelt compile -o FILE`")
	case given("root") && t.file == "":
		return errors.New("--root goes with --table: a world states its own root")
	case t.file != "" && !given("world") && (given("policy") || given("var")):
		return errors.New("--policy and --var cannot change a --table: compile it with them")
	}
	return nil
}

func newDigestCommand() *cobra.Command {
	return &cobra.Command{
		Use: "digest FILE", Short: "Print a compiled table's digest, for serve --expect-digest", Args: cobra.ExactArgs(1),
		Example: "  umwelt compile -o policy.umwt && umwelt-broker digest policy.umwt",
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := checker.Open(args[0])
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), table.Digest())
			}
			return err
		},
	}
}
