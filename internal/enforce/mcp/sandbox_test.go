package mcpproxy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestSandboxConfinesTheServer(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	s := newSite(t, openWorld, `tool { allow: true; } file#.env { visible: false; } file:glob("/out/") { editable: true; }`)
	testkit.Write(t, s.root, map[string]string{".env": "KEY=1", "a.txt": "alpha", "out/keep": ""})
	outside := filepath.Join(testkit.Tree(t, map[string]string{"b.txt": "beta"}), "b.txt")
	c := s.connect(oldRevision, nil, append([]string{"--sandbox"}, fake(oldRevision)...)...)
	want(t, c.call("cat", "a.txt"), "^alpha")
	want(t, c.call("cat", ".env"), "!KEY=1")
	want(t, c.call("cat", outside), "!beta")
	want(t, c.call("put", "out/new.txt"), "^<nil>$")
	want(t, c.call("put", "a.txt"), "!^<nil>$")
	testkit.Write(t, s.root, map[string]string{"a.txt": "changed outside"})
	want(t, c.call("cat", "a.txt"), "^changed outside")
	written, _ := os.ReadFile(filepath.Join(s.root, "out/new.txt"))
	want(t, string(written), "^written$")
}

func TestSandboxHonoursACallsApproval(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "authorized: ", r.Header.Get("Authorization") == "Bearer open-sesame")
	}))
	t.Cleanup(api.Close)
	s := newSite(t, openWorld+`hosts: [127.0.0.1]
entities:
  - {type: tool, id: put, args: {text: write file}}
  - {type: tool, id: get, args: {text: connect network}}
  - {type: secret, id: key, attributes: {source: "env:KEY", hosts: ["`+api.Listener.Addr().String()+`"]}}
`, `tool, secret { allow: true; } file#/a.txt { editable: ask; } network#127.0.0.1 { allow: ask; max-calls: 1; }`)
	s.env = append(s.env, "KEY=open-sesame")
	testkit.Write(t, s.root, map[string]string{"a.txt": "alpha"})
	var asked atomic.Int64
	c := s.connect(oldRevision, &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		asked.Add(1)
		return &mcp.ElicitResult{Action: "accept"}, nil
	}}, append([]string{"--sandbox"}, fake(oldRevision)...)...)
	want(t, c.call("env", ""), "KEY=umwelt-placeholder")
	want(t, c.call("cat", "a.txt"), "^alpha")
	want(t, c.call("put", "a.txt"), "^<nil>$")
	want(t, c.call("get", api.URL), "^authorized: true$")
	want(t, c.call("get", api.URL), `^error: denied \[rate_count\]`)
	written, _ := os.ReadFile(filepath.Join(s.root, "a.txt"))
	want(t, fmt.Sprint(string(written), asked.Load()), "^written2$")
}

func TestSandboxFollowsThePolicyTheTaskAndTheTool(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	const policy = `tool { allow: true; } tool#echo { taints: untrusted; } task.untrusted file#/plans { visible: false; }
		tool#put file:glob("/out/") { editable: true; }`
	s := newSite(t, openWorld+"entities: [{type: tool, id: put, args: {text: write file}}]", policy)
	testkit.Write(t, s.root, map[string]string{"plans": "merger", "notes": "notes", "out/keep": ""})
	c := s.connect(oldRevision, nil, append([]string{"--sandbox"}, fake(oldRevision)...)...)
	want(t, c.call("cat", "plans")+c.call("cat", "notes"), "^merger.*notes")
	c.call("echo", "")
	want(t, c.call("cat", "plans"), "no such file")
	testkit.Write(t, s.root, map[string]string{"umwelt.umw": policy + "file#/notes { visible: false; }"})
	want(t, c.call("cat", "notes"), "no such file")

	want(t, c.call("put", "out/new"), "^<nil>$")
	written, _ := os.ReadFile(filepath.Join(s.root, "out/new"))
	want(t, string(written), "^written$")
}

func TestSandboxLendsTheServerItsOwnFiles(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	s := newSite(t, openWorld, `tool { allow: true; } file { editable: true; taints: read; } file#key { visible: false; }`)
	testkit.Write(t, s.root, map[string]string{
		".gitignore": "bin/\nnode_modules/\n*.dat\n", "bin/other": "other", "tools/a.dat": "data", "tools/key": "KEY", "top.dat": "top", "node_modules/p/part": "part",
	})
	self, _ := os.ReadFile(fake("")[1])
	for _, program := range []string{"bin/server", "node_modules/p/server"} {
		if err := os.WriteFile(filepath.Join(s.root, program), self, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	c := s.connect(oldRevision, nil, "--sandbox", "--sandbox-read", "tools", "--sandbox-read", ".", "--", "bin/server", "fake", oldRevision)
	want(t, c.call("cat", "tools/a.dat"), "^data")
	want(t, c.call("put", "tools/a.dat"), "^error: .*refused to write")
	for _, name := range []string{"tools/key", "bin/other", "top.dat", "node_modules/p/part"} {
		want(t, c.call("cat", name), "no such file")
	}
	want(t, s.connect(oldRevision, nil, "--sandbox", "--", "node_modules/p/server", "fake", oldRevision).call("cat", "node_modules/p/part"), "^part")

	// As in a Python environment, the interpreter is a link to a link, and needs the files beside it.
	outside := testkit.Tree(t, map[string]string{"env/pyvenv.cfg": "", "env/parts": stubborn, "env/bin/keep": ""})
	testkit.Write(t, outside, map[string]string{"server.sh": `[ "$PYTHONDONTWRITEBYTECODE" ] && . ` + outside + "/env/parts"})
	if err := os.Symlink(testkit.Need(t, "sh"), outside+"/env/bin/python"); err != nil {
		t.Fatal(err)
	}
	c = s.connect(oldRevision, nil, "--sandbox", "--", outside+"/env/bin/python", "-f", outside+"/server.sh")
	want(t, strings.Join(c.tools(), " "), "^only$")
}
