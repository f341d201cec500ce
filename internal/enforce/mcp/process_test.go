//go:build linux

package mcpproxy_test

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func waitGone(t *testing.T, pids string) {
	t.Helper()
	want(t, pids, `^[1-9]\d*( [1-9]\d*)*$`)
	for pid := range strings.FieldsSeq(pids) {
		eventually(t, "process "+pid+" is gone", func() bool {
			stat, err := os.ReadFile("/proc/" + pid + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestNoProcessIsLeftBehind(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"the server dies", "the client leaves", "the proxy is ended", "the proxy is killed"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, openWorld, `tool { allow: true; }`)
			proxy := s.command(s.installed, append([]string{"mcp"}, fake(oldRevision)...)...)
			c := s.over(&mcp.CommandTransport{Command: proxy}, oldRevision, nil)
			pids := c.call("spawn", "")
			switch how {
			case "the server dies":
				want(t, c.call("die", ""), `^error: the server has stopped \(exit status 3\)`)
				_ = c.Wait()
				want(t, c.call("echo", ""), "^refused")
			case "the client leaves":
				_ = c.Close()
			case "the proxy is ended":
				_ = proxy.Process.Signal(syscall.SIGTERM)
			default:
				_ = proxy.Process.Kill()
			}
			waitGone(t, pids)
		})
	}
}

func TestSilentServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; }`)
	c := s.connect(oldRevision, nil, append([]string{"--timeout", "3s"}, fake(oldRevision)...)...)
	want(t, c.call("hang", ""), "^error: the server did not answer within 3s")
	want(t, c.call("echo", "still here"), "^still here$")
}

func TestHungServerIsStopped(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; }`)
	c := s.connect(oldRevision, nil, append([]string{"--timeout", "3s"}, fake(oldRevision)...)...)
	pids := c.call("spawn", "")
	want(t, c.call("freeze", ""), "^error: the server did not answer within 3s")
	waitGone(t, pids)
	eventually(t, "the operator is told", func() bool { return strings.Contains(s.log.String(), "the server has hung") })
}

func TestServerThatStallsTheStart(t *testing.T) {
	t.Parallel()
	for revision, asks := range map[string]string{newRevision: "", oldRevision: "roots"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, openWorld, `tool, resource { allow: true; }`)
			c := s.connect(revision, nil, "--", "sh", "-c", "echo started >&2; "+stubborn, "sh", asks)
			want(t, strings.Join(c.tools(), " "), "^only$")
			want(t, s.log.String(), "^started\n$")
		})
	}
}

const hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}` + "\n"

func TestServerThatNeverGreets(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; }`)
	proxy := s.command(s.installed, "mcp", "--timeout", "2s", "--", fake("")[1], "mute")
	proxy.Stdin = strings.NewReader(hello)
	out, err := proxy.Output()
	if err == nil {
		t.Error("the proxy exited with 0")
	}
	want(t, string(out), `"id":1,"error".*did not answer within 2s`)
	waitGone(t, strings.TrimPrefix(regexp.MustCompile(`pid \d+`).FindString(s.log.String()), "pid "))
}

func TestWhatIsNotKnownGoesNowhere(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; } tool#hidden { allow: false; }`)
	proxy := s.command(s.installed, append([]string{"mcp"}, fake(oldRevision)...)...)
	proxy.Stdin = strings.NewReader(hello + `{"jsonrpc":"2.0","method":"notifications/initialized"}
not JSON
{"jsonrpc":"2.0","method":"notifications/other"}
{"jsonrpc":"2.0","method":"tools/call","params":{"name":"die"}}
{"jsonrpc":"2.0","id":2,"method":"tasks/list"}
{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"echo","arguments":{"text":"a","text":"b"}}}
{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"echo","Name":"hidden","arguments":["a"]}}
[{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"hidden"}}]
{"jsonrpc":"2.0","id":6,"method":"tools/list","params":{"cursor":"-1"}}
{"jsonrpc":"2.0","id":8,"method":"tools/call","params":{"name":"hang"}}
{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":8}}
{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"echo","arguments":{"text":"last"}}}
`)
	out, err := proxy.Output()
	if err != nil {
		t.Error(err)
	}
	want(t, string(out), `"id":null,"error":{"code":-32700`, `"id":2,"error":{"code":-32601`, `"id":3,[^\n]*malformed`, `"id":4,[^\n]*malformed`,
		`"id":5,"error"[^\n]*unknown tool`, `"id":6,"error"`, `"id":7,[^\n]*"last"`, `!"id":8`)
}
