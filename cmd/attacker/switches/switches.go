// Package switches turns single controls of the broker off, so that the attacker
// can show that each one is what stops its attack.
//
// The broker's source knows nothing of this. [Go] builds the attacker with an
// overlay, in which each function of testdata/broker.go takes the place of the
// broker's function of the same name, and that one's name ends in "On".
package switches

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
)

const module = "github.com/umwelt-policy/umwelt"

// Present says that the broker in this program was built with the switches.
var Present bool

var (
	turn sync.Mutex
	off  atomic.Pointer[string]
)

// TurnOff turns one control off, or none, in every broker of the process until
// restore is called. Callers take turns.
func TurnOff(control string) (restore func()) {
	turn.Lock()
	off.Store(&control)
	return func() {
		off.Store(nil)
		turn.Unlock()
	}
}

// Off reports whether a control is off.
func Off(control string) bool {
	current := off.Load()
	return control != "" && current != nil && *current == control
}

//go:embed testdata/broker.go
var wrappers string

// Go runs the go command on the attacker with the switches added, and returns its exit code.
func Go(args ...string) int {
	err := goWithOverlay(args)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "attacker:", err)
		return 1
	}
	return 0
}

func goWithOverlay(args []string) error {
	listed, err := exec.Command("go", "list", "-f", "{{.Dir}}", module+"/broker").Output()
	if err != nil {
		return fmt.Errorf("cannot find the broker's source (%s): run `go run ./cmd/attacker` in a clone", err.Error())
	}
	files, err := wrap(strings.TrimSpace(string(listed)))
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "attacker")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, text := range files {
		overlay.Replace[path] = filepath.Join(scratch, filepath.Base(path))
		if err := os.WriteFile(overlay.Replace[path], []byte(text), 0o600); err != nil {
			return err
		}
	}
	data, _ := json.Marshal(overlay) // a map of strings always can be
	overlayFile := filepath.Join(scratch, "overlay.json")
	if err := os.WriteFile(overlayFile, data, 0o600); err != nil {
		return err
	}
	cmd := exec.Command("go", append(args, "-overlay", overlayFile, module+"/cmd/attacker")...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// declaration matches a function's first line as far as the end of its name.
var declaration = regexp.MustCompile(`(?m)^func (?:\([^)]*\) )?\w+`)

// wrap returns the broker's files with the wrapped functions renamed, and the
// wrappers. If a function has gone, the wrapper's call of it does not compile.
func wrap(folder string) (map[string]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var renames []string
	for _, start := range declaration.FindAllString(wrappers, -1) {
		// A package may have any number of these, and the broker's must still run.
		if start != "func init" {
			renames = append(renames, "\n"+start+"(", "\n"+start+"On(")
		}
	}
	renamer := strings.NewReplacer(renames...)
	files := map[string]string{filepath.Join(folder, "switches.go"): wrappers}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".go" {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files[path] = renamer.Replace(string(text))
	}
	return files, nil
}
