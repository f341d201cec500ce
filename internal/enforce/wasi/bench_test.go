package wasi_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/guests"
)

// BenchmarkCall times one call of `summarize` through the built command. In the small
// component it reads a file. In the release-notes example, which is built from Go, it finds
// no file VERSION and returns that error.
func BenchmarkCall(b *testing.B) {
	root, state := testkit.Tree(b, map[string]string{
		"umwelt.world.yml": "discover: [{matcher: filesystem, root: .}]\nexecs: [small.wasm, go.wasm]\ntools: [summarize]",
		"umwelt.umw":       "exec, tool { allow: true; }", "a": "one", "small.wasm": guests.Small(b),
	}), b.TempDir()
	build := exec.Command(filepath.Join(testkit.Repo(), "examples/release-notes/component.sh"), filepath.Join(root, "go.wasm"))
	build.Env = append(os.Environ(), "PATH="+guests.Tools(b)+":"+os.Getenv("PATH"))
	check(b, build.Run())
	umwelt := func(args ...string) *exec.Cmd {
		cmd := exec.Command(testkit.Binary(b), args...)
		cmd.Dir, cmd.Env = root, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + state, "UMWELT_STATE=" + state}
		return cmd
	}
	for _, c := range []struct{ file, args, want string }{
		{"small.wasm", `{"path":"a"}`, "one"}, {"go.wasm", `{"repository":"a"}`, "open VERSION"},
	} {
		run := func(b *testing.B) {
			out, _ := umwelt("run", "--invoke", `summarize("a")`, c.file).Output()
			contains(b, string(out), c.want)
		}
		connect := func(b *testing.B) *mcp.ClientSession {
			s, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(b.Context(), &mcp.CommandTransport{Command: umwelt("mcp", "--", c.file)}, nil)
			check(b, err)
			return s
		}
		call := func(b *testing.B, s *mcp.ClientSession) {
			result, err := s.CallTool(b.Context(), &mcp.CallToolParams{Name: "summarize", Arguments: json.RawMessage(c.args)})
			check(b, err)
			contains(b, result.Content[0].(*mcp.TextContent).Text, c.want)
		}
		for _, cache := range []string{"cold", "cached"} {
			repeat := func(b *testing.B, do func(*testing.B)) {
				run(b)
				for b.Loop() {
					if cache == "cold" {
						check(b, os.RemoveAll(filepath.Join(state, "wasi")))
					}
					do(b)
				}
			}
			b.Run(c.file+"/run/"+cache, func(b *testing.B) { repeat(b, run) })
			b.Run(c.file+"/mcp-start-and-call/"+cache, func(b *testing.B) {
				repeat(b, func(b *testing.B) {
					s := connect(b)
					call(b, s)
					check(b, s.Close())
				})
			})
		}
		// An agent leaves time between calls, in which the next runtime is readied.
		for name, pause := range map[string]time.Duration{"back-to-back": 0, "after-a-pause": 300 * time.Millisecond} {
			b.Run(c.file+"/mcp-call/"+name, func(b *testing.B) {
				s := connect(b)
				defer s.Close()
				for call(b, s); b.Loop(); {
					b.StopTimer()
					time.Sleep(pause)
					b.StartTimer()
					call(b, s)
				}
			})
		}
	}
}
