package resident

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/detach"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate/client"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/resident/thin"
)

const (
	// startAfter is how many hooks of one client answer by themselves. A script that
	// asks once or twice is not worth a process.
	startAfter = 3
	// tallySuffix names the file, beside a socket, that lists the clients of the latest hooks.
	tallySuffix = ".tally"
	maxTallied  = 16
	// staleAfter is when the files of other builds are cleared away.
	staleAfter = 24 * time.Hour
)

// Offer starts the process, if this hook found none and its client keeps asking. Nothing
// depends on that, so it has no error.
func Offer() {
	if thin.Missed == "" {
		return
	}
	name, err := client.Find()
	if err != nil {
		return // the process would not know when to leave
	}
	tally := thin.Missed + tallySuffix
	earlier, _ := os.ReadFile(tally) // there is none at first
	if strings.Count(string(earlier), name+"\n")+1 < startAfter {
		lines := strings.SplitAfter(string(earlier)+name+"\n", "\n")
		_ = os.Mkdir(filepath.Dir(tally), 0o700)
		_ = os.WriteFile(tally, []byte(strings.Join(lines[max(len(lines)-maxTallied, 0):], "")), 0o600)
		return
	}
	// Of hooks that end together, only one removes it.
	if os.Remove(tally) == nil {
		_ = detach.Start(detach.Self{Args: []string{"hook", "--" + Flag, thin.Missed}, Env: []string{clientVariable + "=" + name}, Dir: "/"})
	}
}

// clientVariable tells the process of its first client.
const clientVariable = "UMWELT_CLIENT"

// sweep removes what killed processes and earlier builds have left. A process whose socket goes leaves.
func sweep(folder string) {
	entries, _ := os.ReadDir(folder) // then there is nothing to remove
	for _, entry := range entries {
		isOurs := entry.Type() == os.ModeSocket || strings.HasSuffix(entry.Name(), tallySuffix)
		if info, err := entry.Info(); err == nil && isOurs && time.Since(info.ModTime()) > staleAfter {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}
