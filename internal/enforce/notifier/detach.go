package notifier

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/detach"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

// failureFile, in the state folder, says why the last notice did not arrive.
const failureFile = "notify.failure"

// Detach leaves a notice to a process of its own, if anybody is to be told, and does not
// wait for it. That process is this program with args, which must pass the notice on its
// standard input to [Deliver].
func Detach(state string, n Notice, args ...string) {
	if len(Files()) == 0 {
		return
	}
	if err := start(n, args); err != nil {
		remember(state, fmt.Errorf("cannot start the notifier: %w", err))
	}
}

func start(n Notice, args []string) error {
	notice, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return detach.Start(detach.Self{Args: args, Input: notice})
}

// remember keeps the failure of a delivery that nobody watches, or forgets it after a success.
func remember(state string, failure error) {
	path := filepath.Join(state, failureFile)
	if failure == nil {
		_ = os.Remove(path) // mostly there is none
		return
	}
	text := fmt.Sprintf("The notification at %s failed: %v", time.Now().Format(time.DateTime), failure)
	_ = atomicfile.Write(path, []byte(text), 0o600) // there is nowhere else to say it
}

// LastFailure says why the last notice did not arrive, and is empty if it did.
func LastFailure(state string) string {
	text, _ := textfile.Bytes(filepath.Join(state, failureFile), maxSettings)
	return strings.ReplaceAll(string(text), "\n", "; ")
}
