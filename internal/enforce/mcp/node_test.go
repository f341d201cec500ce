package mcpproxy_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// nodeFile returns node, and a file of one of the official packages.
func nodeFile(t *testing.T, name string) (node, file string) {
	t.Helper()
	file = filepath.Join(testkit.Repo(), "internal/enforce/mcp/testdata/node/node_modules/@modelcontextprotocol", name, "dist/index.js")
	if _, err := os.Stat(file); err != nil {
		testkit.Skip(t, "needs `npm ci` in internal/enforce/mcp/testdata/node")
	}
	return testkit.Need(t, "node"), file
}

// official is the official TypeScript client, connected to a command.
type official struct {
	t   *testing.T
	in  *json.Encoder
	out *json.Decoder
	// asked, if set, gets the questions that the client accepted during a call.
	asked func(string)
}

type args = map[string]any

func (s *site) official(roots string, argv ...string) official {
	s.t.Helper()
	script := filepath.Join(testkit.Repo(), "internal/enforce/mcp/testdata/node/client.mjs")
	cmd := s.command(testkit.Need(s.t, "node"), append([]string{script, roots}, argv...)...)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	return official{t: s.t, in: json.NewEncoder(in), out: json.NewDecoder(out)}
}

func (c official) do(method string, params args) string {
	c.t.Helper()
	var answer json.RawMessage
	if err := c.in.Encode(args{"method": method, "params": params}); err != nil {
		c.t.Fatal(err)
	}
	if err := c.out.Decode(&answer); err != nil {
		c.t.Fatal(err)
	}
	return string(answer)
}

// call returns a result's text, having checked that the filesystem server's structured copy is the same.
func (c official) call(tool string, arguments args) string {
	c.t.Helper()
	var answer struct {
		Result *mcp.CallToolResult
		Error  string
		Heard  []string
	}
	if err := json.Unmarshal([]byte(c.do("callTool", args{"name": tool, "arguments": arguments})), &answer); err != nil || answer.Error != "" {
		return "refused: " + answer.Error
	}
	if len(answer.Heard) > 0 && c.asked != nil {
		c.asked(strings.Join(answer.Heard, "\n"))
	}
	text := outcome(answer.Result, nil)
	if structured, ok := answer.Result.StructuredContent.(args); ok {
		if twin, ok := structured["content"].(string); ok && twin != text {
			c.t.Errorf("%s: the structured content %q is not the text %q", tool, twin, text)
		}
	}
	return text
}

const filesPolicy = `tool, resource { allow: true; }
file:glob(".env*"), file:glob("/work/hr/"), file:glob("secret*"), file[name="caf\e9"] { visible: false; }
file:glob("/work/out/") { editable: true; }`

func TestFilesystemServer(t *testing.T) {
	t.Parallel()
	node, server := nodeFile(t, "server-filesystem")
	s := newSite(t, openWorld, filesPolicy)
	work := filepath.Join(s.root, "work")
	visible := map[string]string{
		"a.txt": strings.Repeat("a", 1152), "B & <c> 😀.bin": "b", "two\nlines": "2", "src/main.go": "m", "src/.gitignore": "*.log", "out/old/keep": "",
		"a name that is longer than the thirty columns ": "",
	}
	hidden := map[string]string{
		".env": "KEY", "hr/pay.csv": "KEY", "src/secret.key": "KEY", "src/run.log": "KEY", "out/old/secret": "KEY", "caf\u00e9": "KEY",
		"secret\n[FILE] a.txt": "KEY", "secret\nTotal: 9 files": "KEY", "src/secret\n" + "main.go": "KEY",
	}
	testkit.Write(t, work, visible)
	testkit.Write(t, s.root, map[string]string{"a.txt": "the one beside the world file"})
	listings := func(c official) (texts []string) {
		for _, tool := range []string{"list_directory", "list_directory_with_sizes", "directory_tree"} {
			texts = append(texts, c.call(tool, args{"path": "."}), c.call(tool, args{"path": work + "/src"}))
		}
		return append(texts, c.call("search_files", args{"path": ".", "pattern": "**"}), c.call("search_files", args{"path": "src", "pattern": "secret*"}))
	}
	// Through the proxy, the listings must be those of a tree that never had the hidden files.
	bare := listings(s.official("file://"+work, node, server, work))
	testkit.Write(t, work, hidden)
	for link, target := range map[string]string{"to-env": ".env", "to-hr": "hr", "up": "/"} {
		if err := os.Symlink(target, filepath.Join(work, link)); err != nil {
			t.Fatal(err)
		}
	}
	want(t, s.umwelt("mcp", "pin", "--", node, server, work), "14 new")
	c := s.official("file:/// file://"+t.TempDir(), s.installed, "mcp", "--", node, server, work)
	c.asked = func(question string) { t.Errorf("a person was asked: %s", question) }
	if diff := cmp.Diff(bare, listings(c)); diff != "" {
		t.Error(diff)
	}
	eventually(t, "the server has its roots", func() bool { return strings.Contains(s.log.String(), "Updated allowed directories") })
	want(t, c.call("list_allowed_directories", args{}), "^Allowed directories:\n[^\n]*/work$")
	want(t, c.call("read_text_file", args{"path": s.root + "/a.txt"}), "^error: Access denied")

	want(t, c.call("list_directory", args{"path": "to-hr"}), "^error: denied", "!/hr")
	want(t, c.call("read_text_file", args{"path": "a.txt", "head": 1}), "^a{1000}")
	want(t, c.call("read_media_file", args{"path": "B & <c> 😀.bin"}), `"blob":"Yg=="`)
	for _, path := range []string{".env", "hr/pay.csv", "to-env", "to-hr/pay.csv", "src/../.env", "up/../.env", "src/run.log", "cafe\u0301", "nowhere/../.env"} {
		want(t, c.call("read_text_file", args{"path": path}), "^error: denied")
		want(t, c.call("read_multiple_files", args{"paths": []string{"a.txt", path}}), "^error: denied")
	}
	want(t, c.call("list_directory", args{"path": "hr"}), "^error: denied")
	want(t, c.call("list_directory", args{"path": s.root}), "^error: Access denied")
	// A refusal names only what the call did.
	want(t, c.call("read_text_file", args{"path": ".env"}), `file#/work/\.env`)
	want(t, c.call("read_text_file", args{"path": "to-env"}), "reaches a hidden file", `!\.env`)
	want(t, c.call("read_text_file", args{"path": "src"}), "^error: denied", "!secret|run.log")
	want(t, c.call("move_file", args{"source": "out/old", "destination": "out/moved"}), "reaches a hidden file", "!secret")
	want(t, c.call("write_file", args{"path": "a.txt", "content": "x"}), "^error: denied")
	want(t, c.call("move_file", args{"source": ".env", "destination": "out/env"}), "^error: denied")
	want(t, c.call("create_directory", args{"path": "out/new"}), "^Successfully")
	want(t, c.call("write_file", args{"path": "out/new/x", "content": "x"}), "^Successfully")
	want(t, c.call("edit_file", args{"path": "out/new/x", "edits": []args{{"oldText": "x", "newText": "y"}}}), `\+y`)
	want(t, c.call("get_file_info", args{"path": "out/new/x"}), "^size: 1")
}

func TestFilesystemServerInTheSandbox(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	node, server := nodeFile(t, "server-filesystem")
	s := newSite(t, openWorld, filesPolicy)
	testkit.Write(t, s.root, map[string]string{"work/a.txt": "alpha", "work/.env": "KEY", "work/out/keep": ""})
	c := s.official("file://"+s.root, s.installed, "mcp", "--sandbox", "--", node, server, "work")
	want(t, c.call("list_directory", args{"path": "."}), `^\[FILE\] a.txt\n\[DIR\] out$`)
	want(t, c.call("read_text_file", args{"path": "a.txt"}), "^alpha$")
	want(t, c.call("write_file", args{"path": "out/keep", "content": "written"}), "^Successfully")
	written, _ := os.ReadFile(filepath.Join(s.root, "work/out/keep"))
	want(t, string(written), "^written$")
}

func TestEverythingServer(t *testing.T) {
	t.Parallel()
	node, server := nodeFile(t, "server-everything")
	s := newSite(t, `discover: [{matcher: filesystem, root: "."}]
projections: [{type: resource, match: ["demo://resource/dynamic/text/*", "prompt/simple-prompt", sampling, roots]}]`,
		`tool, resource { allow: true; } tool#gzip-file-as-resource, tool#get-tiny-image { allow: false; } tool#get-sum { allow: ask; }`)
	s.env = append(s.env, "PRIVATE=1")
	s.umwelt("mcp", "pin", "--", node, server, "stdio")
	c := s.official("file:///", s.installed, "mcp", "--", node, server, "stdio")
	want(t, c.do("listTools", args{}), `"name":"echo"`, "trigger-sampling-request", "!gzip", "!get-tiny-image")
	want(t, c.do("getServerCapabilities", nil), "subscribe", "!tasks")
	want(t, c.call("echo", args{"message": "hi"}), "^Echo: hi$")
	want(t, c.call("get-tiny-image", args{}), "^refused: .*unknown tool")
	want(t, c.call("get-env", args{}), "PATH", "!PRIVATE")
	want(t, c.call("get-structured-content", args{"location": "Chicago"}), "temperature")
	want(t, c.do("callTool", args{"name": "get-sum", "arguments": args{"a": 1, "b": 2}}), "is 3", `"heard":\["umwelt needs your approval`)
	want(t, c.do("callTool", args{"name": "trigger-long-running-operation", "arguments": args{"duration": 0.6, "steps": 3}}), "completed", `"progress 1"`)
	want(t, c.call("simulate-research-query", args{"topic": "tasks"}), "Research Report") // it runs only as a task
	want(t, c.call("trigger-sampling-request", args{"prompt": "hi"}), "a sampled reply")
	want(t, c.call("get-roots-list", args{}), `\(1 total\).*file://[^\n]*/001\n`)
	want(t, c.call("get-resource-links", args{"count": 2}), "dynamic/text/2", "withheld", "!dynamic/blob")
	want(t, c.do("listResources", args{}), `"resources":\[\]`)
	want(t, c.do("listResourceTemplates", args{}), "dynamic/text", "!dynamic/blob")
	want(t, c.do("readResource", args{"uri": "demo://resource/dynamic/text/1"}), "plaintext resource")
	want(t, c.do("readResource", args{"uri": "demo://resource/dynamic/blob/1"}), `"error":".*not found`)
	want(t, c.do("listPrompts", args{}), "simple-prompt", "!args-prompt")
	want(t, c.do("getPrompt", args{"name": "simple-prompt"}), "simple prompt")
}

func TestConformance(t *testing.T) {
	t.Parallel()
	node, runner := nodeFile(t, "conformance")
	if exec.Command(node, "-e", `process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)`).Run() != nil {
		testkit.Skip(t, "the conformance runner needs Node 24")
	}
	server := filepath.Join(t.TempDir(), "server")
	if out, err := exec.Command("go", "build", "-o", server, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	s := newSite(t, `projections: [{type: tool, match: "*"}, {type: resource, match: "*"}]`, `tool, resource { allow: true; }`)
	out, err := s.command(node, runner, "server", "--url", s.listen("--", server)).Output()
	_, summary, _ := strings.Cut(string(out), "SUMMARY")
	if t.Log(summary); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	want(t, summary, `Total: [1-9]\d+ passed, 0 failed`)
}
