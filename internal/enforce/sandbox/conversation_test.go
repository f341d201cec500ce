//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
)

// inConversation returns a fixture whose commands share a place.
func inConversation(t *testing.T, name string, state string) *fixture {
	t.Helper()
	f := setUp(t, wholeTree+anyProgram, allowExec+"file { editable: true; }", map[string]string{"src/a": ""}, func(o *gate.Options) {
		o.Conversation, o.State = name, state
	})
	f.opts.Shared = true
	t.Cleanup(func() { must(sandbox.End(state, name)) })
	return f
}

// serve leaves a server running, and returns its command.
func serve(f *fixture) *session {
	s := f.start(f.Context(), "sh", "-c", "echo kept > /tmp/note; probe serve 127.0.0.1:8123 &")
	s.expect("serving")
	if _, result := s.finish(); result.Status != 0 || !s.Lingers() {
		f.Fatalf("status %d, lingers %v", result.Status, s.Lingers())
	}
	return s
}

func TestAConversationIsOnePlaceUntilItEnds(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	f, other := inConversation(t, "one", state), inConversation(t, "two", state)
	server := serve(f)
	const look = "probe dial tcp:127.0.0.1:8123; cat /tmp/note 2>/dev/null"
	out, _ := f.sh(look)
	equal(t, "the next command", out, "tcp true\nkept\n")
	out, _ = other.sh(look)
	equal(t, "another conversation", out, "tcp false\n")

	must(sandbox.End(state, "one"))
	must(server.Linger(time.Hour))
	out, _ = f.sh(look)
	equal(t, "after the end", out, "tcp false\n")
}

func TestAnIdleConversationLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	f := inConversation(t, "one", t.TempDir())
	must(serve(f).Linger(50 * time.Millisecond))
	out, _ := f.sh("probe dial tcp:127.0.0.1:8123; cat /tmp/note")
	equal(t, "output", out, "tcp false\nkept\n")
}

func TestTheLastFolderIsTheShells(t *testing.T) {
	t.Parallel()
	f := usual(t)
	for script, want := range map[string]string{"cd src; (cd ../docs)": "/src", "cd out && exec env -C dir true": "/out", "cd nowhere": ""} {
		_, result := f.sh(script)
		equal(t, script, strings.TrimPrefix(result.Dir, f.root), want)
	}
}

func TestTheHomeFolderIsPrivateUnlessTheCommandNamesIt(t *testing.T) {
	t.Parallel()
	home := os.Getenv("HOME")
	must(os.WriteFile(home+"/named", []byte("real\n"), 0o644))
	f := setUp(t, wholeTree+"projections: [{type: exec, match: '*'}, {type: file, root: '~', at: /home}]", allowExec+"dir#/home { visible: ask; }", nil)
	out, _ := f.sh("cat ~/named 2>/dev/null; echo private > ~/named; cat ~/named")
	equal(t, "unnamed", out, "private\n")
	f.approve("cat", home+"/named")
	out, _ = f.sh("cat ~/named")
	equal(t, "named", out, "real\n")
}
