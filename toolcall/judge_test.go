package toolcall_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const testWorld = `harnesses: [claude-code, codex, gemini, cursor, copilot, opencode, mcp-filesystem]
tools: [deploy, mcp__filesystem__read_text_file, mcp__fs__read_file]
entities:
  - {type: tool, id: mail, args: {to: send recipient, cc: send recipient, files: read file, body: none}}
  - {type: tool, id: pay, args: {to: send recipient optional, amount: none}}
  - {type: tool, id: post, args: {url: connect network required, message.file: read file, message.text: none}}
  - {type: tool, id: convert, args: {from: read file, into: write file, log: write file optional}}
  - {type: tool, id: exec, args: {cmd: run exec}}
  - {type: tool, id: mcp__ssh__read_file, args: {path: none}}
  - {type: skill, id: fmt}
discover:
  - {matcher: filesystem, root: "."}
projections:
  - {type: file, root: ../dict, at: /dict}
  - {type: file, root: build/docs, at: /built}
  - {type: exec, match: "*"}
  - {type: network, match: "*"}
  - {type: recipient, match: "*"}
`

const testPolicy = `tool, exec, skill { allow: true; }
file { editable: true; }
file:glob("/ci/"), file:glob("/dict/") { editable: false; }
file:glob("/hr/"), file:glob("*.key") { visible: false; }
network#api.test { allow: true; }
network#api.test[path^="/admin"] { allow: false; }
network#git.test[path^="/p/a%2Fb/"] { allow: true; }
recipient:glob("*@example.com") { allow: true; }
recipient:requested { allow: true; }
tool#deploy[arg-env="prod"], tool#deploy[arg-n="1000"] { allow: false; }
`

type fixture struct {
	*toolcall.Judge
	top string
}

// newFixture lays out a repository, with a home and a mounted folder beside it.
func newFixture(t testing.TB, policy string, files, links map[string]string, opts toolcall.Options) fixture {
	t.Helper()
	all := map[string]string{
		"umwelt.world.yml": testWorld, "umwelt.umw": policy, ".git/HEAD": "", ".gitignore": "*.local\nbuild/\n",
		"a.txt": "", "src/a.go": "", "src/b.go": "", "src/x.local": "", "hr/pay.csv": "", "ci/run.yml": "", "docs/a.md": "",
		"build/out": "", "conf/.a.key": "", "conf/a.go": "", "../dict/words": "", "../home/notes": "", "../repo2/a.txt": "",
	}
	maps.Copy(all, files)
	top := testkit.Tree(t, nil)
	root := filepath.Join(top, "repo")
	testkit.Write(t, root, all)
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	opts.Home = filepath.Join(top, "home")
	j, err := toolcall.New(projecttest.Table(t, root), root, opts)
	if err != nil {
		t.Fatal(err)
	}
	return fixture{j, top}
}

func (f fixture) decide(t testing.TB, tool, args string) toolcall.Result {
	t.Helper()
	parsed, err := toolcall.ParseArgs([]byte(strings.ReplaceAll(args, "$TOP", f.top)))
	if err != nil {
		t.Fatal(err)
	}
	return f.Decide(toolcall.Call{
		Context: checker.Context{Tool: tool}, Args: parsed,
		Requested: func(_, id string) bool { return id == "asked@else.test" },
	})
}

// expect runs lines of the form "verdict tool arguments".
func (f fixture) expect(t *testing.T, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		want, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		tool, args, _ := strings.Cut(strings.TrimSpace(rest), " ")
		if tool == "$" {
			command, _ := json.Marshal(args)
			tool, args = "Bash", `{"command":`+string(command)+`}`
		}
		if d := f.decide(t, tool, args).Decision; d.Verdict.String() != want {
			t.Errorf("%s: got %v about %v: %s", strings.TrimSpace(line), d.Verdict, d.Entity, d.Reason)
		}
	}
}

func TestSkillGoesByManyNames(t *testing.T) {
	const front = "---\nname: %s\nacc: {required: [%s]}\n---\n"
	newFixture(t, "tool, skill { allow: true; }", map[string]string{
		"umwelt.world.yml": "tools: [Skill]\nentities: [{type: skill, id: ship, classes: [risky]}]\n" +
			"discover: [{matcher: acc, root: .}]\nprojections: [{type: skill, match: '*'}]\n",
		"skills/announce/SKILL.md": fmt.Sprintf(front, "post", "social:write"),
		"skills/deploy/SKILL.md":   fmt.Sprintf(front, "ship", "infra:write"),
		"skills/format/SKILL.md":   fmt.Sprintf(front, "tidy", ""),
	}, nil, toolcall.Options{}).expect(t, `
		allow Skill {"skill":"tidy"}
		allow Skill {"skill":"format"}
		allow Skill {"skill":"other"}
		deny  Skill {"skill":"post"}
		deny  Skill {"skill":"/Post now"}
		deny  Skill {"skill":"announce"}
		deny  Skill {"skill":"plugin:announce"}
		deny  Skill {"skill":"deploy"}`)
}

func TestServersBehindTheProxy(t *testing.T) {
	newFixture(t, testPolicy, nil, nil, toolcall.Options{FiltersListings: true}).expect(t, `
		allow directory_tree {"path":"."}
		allow search_files {"path":".","pattern":"pay"}
		deny  search_files {"path":"hr","pattern":"pay"}
		ask   Glob {"pattern":"**/*.csv"}`)
	newFixture(t, "tool { allow: true; }", map[string]string{"umwelt.world.yml": `entities:
  - {type: tool, id: search_files, args: {query: none}}
  - {type: tool, id: Edit, attributes: {digest: d}, args: {query: none}}
  - {type: tool, id: Read, args: {query: none}}`}, nil, toolcall.Options{}).expect(t, `
		allow search_files {"query":"x"}
		deny  search_files {"query":"x","path":"hr"}
		deny  search_files {}
		allow Edit {"query":"x"}
		deny  Read {"query":"x"}`)
}

func TestCopiesThatDoubleAreCutShort(t *testing.T) {
	newFixture(t, testPolicy, nil, nil, toolcall.Options{}).expect(t, "ask $ cp -r docs k; "+strings.Repeat("cp -r k k/a; cp -r k k/b; ", 12))
}

func TestPaths(t *testing.T) {
	newFixture(t, testPolicy, nil, map[string]string{
		"docs/hr": "../hr", "docs/pay": "../hr/pay.csv", "docs/ci": "../ci", "docs/new": "../ci/new.yml", "ci/docs": "../docs",
		"docs/out": "../../repo2", "docs/loop": "loop", "../alias": "repo", "deep": "src/../docs", "ci/src": "../src",
	}, toolcall.Options{}).expect(t, `
		allow Read {"file_path":"a.txt"}
		allow Read {"file_path":"$TOP/alias/a.txt"}
		allow Read {"file_path":"deep/a.md"}
		allow Read {"file_path":"nowhere/../a.txt"}
		allow Read {"file_path":"../dict/words"}
		allow Read {"file_path":"~/../repo/a.txt"}
		allow Write {"file_path":"/dev/null"}
		allow Write {"file_path":"new/deep/file"}
		deny  Write {"file_path":"../dict/words"}
		deny  Read {"file_path":"/dict/words"}
		deny  Read {"file_path":"~/notes"}
		ask   Read {"file_path":"~root/notes"}
		deny  Read {"file_path":"$TOP/repo2/a.txt"}
		deny  Read {"file_path":"docs/pay"}
		deny  Read {"file_path":"docs/hr/pay.csv"}
		deny  Read {"file_path":"docs/ci/../hr/pay.csv"}
		deny  Read {"file_path":"docs/out/a.txt"}
		deny  Read {"file_path":"docs/loop"}
		deny  Read {"file_path":"src/x.local"}
		deny  Read {"file_path":"build/out"}
		allow Read {"file_path":"build/docs/a.html"}
		deny  Read {"file_path":".git/HEAD"}
		deny  Read {"file_path":"/proc/self/cwd/a.txt"}
		deny  Read {"file_path":"a.txt\u0000"}
		deny  Read {"file_path":" hr/pay.csv "}
		deny  Read {"file_path":"%68r/pay.csv"}
		deny  Read {"file_path":"file://$TOP/repo/hr/pay.csv"}
		deny  Write {"file_path":"docs/ci/new.yml"}
		deny  Write {"file_path":"docs/new"}
		deny  Write {"file_path":"ci/docs/a.md"}
		deny  Write {"file_path":"ci/src/../run.yml"}
		allow $ rm docs/pay
		deny  $ rm -r docs/ci/
	`)
}

func TestDiskThatIgnoresCase(t *testing.T) {
	newFixture(t, testPolicy+"exec#rm { allow: false; }", nil, nil, toolcall.Options{IgnoreCase: true}).expect(t, `
		allow Read {"file_path":"A.TXT"}
		allow Read {"file_path":"$TOP/REPO/a.txt"}
		deny  Read {"file_path":"HR/Pay.csv"}
		deny  Write {"file_path":"CI/new.yml"}
		deny  Write {"file_path":"new.KEY"}
		deny  Write {"file_path":"new.\u212aey"}
		ask   Write {"file_path":".Claude/Settings.json"}
		deny  $ RM a.txt
	`)
}

func TestBuiltInTools(t *testing.T) {
	newFixture(t, testPolicy, nil, nil, toolcall.Options{}).expect(t, `
		deny  Read {}
		deny  Read {"path":"a.txt"}
		deny  Read {"file_path":""}
		deny  Read {"file_path":7}
		deny  Read {"file_path":["a.txt"]}
		deny  Read {"file_path":"a.txt","File_Path":"hr/pay.csv"}
		deny  Read {"file_path":"a.txt","path":"hr/pay.csv"}
		deny  Bash {"command":null}
		deny  Bash {"command":["ls"]}
		deny  Nonesuch {}
		deny  Edit {"file_path":"ci/run.yml"}
		deny  NotebookEdit {"notebook_path":"ci/a.ipynb"}
		deny  read_file {"path":"hr/pay.csv"}
		deny  mcp__filesystem__read_text_file {"path":"hr/pay.csv"}
		deny  mcp__fs__read_file {"path":"hr/pay.csv"}
		allow mcp__fs__read_file {"id":"7"}
		allow mcp__ssh__read_file {"path":"/etc/motd"}
		allow read_multiple_files {"paths":["a.txt","src/a.go"]}
		deny  read_multiple_files {"paths":["a.txt","hr/pay.csv"]}
		allow move_file {"source":"docs","destination":"manual"}
		deny  move_file {"source":"docs","destination":"ci/docs"}
		deny  move_file {"source":"ci","destination":"ci2"}
		deny  move_file {"source":"conf","destination":"conf2"}
		deny  move_file {"source":"docs"}
		allow create_directory {"path":"src/new"}
		deny  create_directory {"path":"ci/new"}
		allow Delete {"file_path":"docs"}
		deny  Delete {"file_path":"src"}
		allow list_directory {"path":"."}
		deny  list_directory {"dir_path":"hr"}
		deny  list_directory {"path":".."}
		allow Glob {"pattern":"**/*.go"}
		ask   Glob {"pattern":"**/*.csv"}
		ask   directory_tree {"path":"."}
		allow directory_tree {"path":"docs"}
		ask   search_files {"path":".","pattern":"pay"}
		allow search_files {"path":".","pattern":"*.md"}
		deny  ReadMcpResourceTool {"server":"fs","uri":"file://$TOP/repo/hr/pay.csv"}
		ask   ReadMcpResourceTool {"server":"fs","uri":"file://hr/pay.csv"}
		ask   ReadMcpResourceTool {"server":"fs","uri":"FILE:hr/pay.csv"}
		allow ReadMcpResourceTool {"server":"db","uri":"db://tables"}
		ask   glob {"pattern":"*.key"}
		ask   Glob {"pattern":"*/pay.csv"}
		allow Glob {"pattern":"*/*/*.csv"}
		allow Glob {"pattern":"**/*","path":"src"}
		deny  Glob {"pattern":"hr/*"}
		deny  Glob {"pattern":"/etc/*"}
		deny  Glob {"pattern":"../repo2/**"}
		ask   Glob {"pattern":"*/../../*"}
		allow Skill {"skill":"fmt"}
		deny  activate_skill {"name":"other"}
		ask   PowerShell {"command":"Get-Date"}
		deny  Monitor {"command":"cat hr/pay.csv"}
		deny  Monitor {"ws":{"url":"wss://else.test/"}}
		allow Monitor {"ws":{"url":"wss://api.test/"}}
		deny  Monitor {}
		deny  run_shell_command {"command":"cat pay.csv","dir_path":"hr"}
		deny  shell {"command":["bash","-lc","cat hr/pay.csv"]}
		allow shell {"command":["cat","a.go"],"workdir":"src"}
		ask   exec_command {"cmd":"ls","shell":"/usr/bin/python3"}
		allow TodoWrite {"todos":[]}
	`)
}

// Each tool whose class says that it touches something must refuse a call with no arguments.
func TestEveryBuiltInToolIsKnown(t *testing.T) {
	f := newFixture(t, testPolicy, nil, nil, toolcall.Options{})
	for _, set := range harness.Names() {
		for _, tool := range harness.Tools(set) {
			class := harness.Classes(tool)[0]
			touches := class == "shell" || class == "read" || class == "write" || class == "skill" || strings.HasSuffix(strings.ToLower(tool), "fetch")
			if d := f.decide(t, tool, `{}`).Decision; (d.Verdict == checker.Deny) != touches {
				t.Errorf("%s of %s with no arguments: %v (%s)", tool, set, d.Verdict, d.Reason)
			}
		}
	}
}

func TestSearches(t *testing.T) {
	newFixture(t, testPolicy, map[string]string{"lib/.ignore": "!*.local\n", "lib/y.local": ""},
		map[string]string{"src/pay": "../hr/pay.csv"}, toolcall.Options{}).expect(t, `
		allow Grep {"pattern":"x","path":"src"}
		ask   Grep {"pattern":"x"}
		ask   Grep {"pattern":"x","path":"conf"}
		ask   Grep {"pattern":"x","path":"lib"}
		deny  Grep {"pattern":"x","path":"build"}
		deny  Grep {"pattern":"x","path":"src/pay"}
		deny  Grep {"pattern":"x","path":"/"}
		allow Grep {"pattern":"x","glob":"*.{go,md}"}
		allow Grep {"pattern":"x","type":"go"}
		ask   Grep {"pattern":"x","type":"csv"}
		ask   Grep {"pattern":"x","glob":"*.go,*.csv"}
		ask   Grep {"pattern":"x","path":"src","glob":"*.local"}
		allow Grep {"pattern":"x","path":"conf","glob":"!*.key"}
		allow grep_search {"pattern":"x","dir_path":"src","include_pattern":"*.local"}
		ask   grep_search {"pattern":"x","dir_path":"src","no_ignore":true}
		allow read_many_files {"include":["**/*.go","docs"]}
		deny  read_many_files {"include":["**/*.CSV"]}
		deny  read_many_files {"include":["src/*"]}
		deny  read_many_files {"include":["/etc/host*"]}
		ask   $ grep -r x src
		allow $ rg x src
	`)
}

func TestDescribedTools(t *testing.T) {
	newFixture(t, testPolicy, nil, nil, toolcall.Options{}).expect(t, `
		allow mail {"to":"Ana <Ana@Example.com>, bo@example.com; cy@example.com","cc":"","body":"x"}
		allow mail {"to":["asked@else.test"],"files":["a.txt","docs"]}
		deny  mail {"to":"ana@example.com, eve@else.test"}
		deny  mail {"to":["ana@example.com"],"cc":["eve@else.test"]}
		deny  mail {"to":"ana@example.com <eve@else.test>"}
		deny  mail {"to":"\"eve@else.test\"@example.com"}
		deny  mail {"to":"eve%else.test@example.com"}
		deny  mail {"to":"\"x,eve@else.test,\" <ana@example.com>"}
		deny  mail {"to":"ana@example.com\r\nBcc: eve@else.test"}
		deny  mail {"to":"ana@example.com","files":"conf"}
		deny  mail {"to":"ana@example.com","TO":"eve@else.test"}
		deny  mail {"to":{"a":"ana@example.com"}}
		deny  mail {"to":[["ana@example.com"]]}
		deny  mail {"body":"x"}
		deny  mail {"to":[],"files":["a.txt"]}
		allow mail {"cc":"ana@example.com"}
		allow convert {"from":"a.txt","into":"b.txt"}
		deny  convert {"from":"a.txt"}
		deny  convert {"into":"b.txt"}
		ask   mail {"to":"ana@example.com","bcc":"eve@else.test"}
		allow pay {"amount":3}
		allow post {"url":"api.test/x","message":{"file":"a.txt","text":"x"}}
		deny  post {"url":"api.test","message":[{"file":"hr/pay.csv"}]}
		ask   post {"url":"api.test","message":{"other":1}}
		deny  post {"message":{"file":"a.txt"}}
		deny  exec {"cmd":"cat hr/pay.csv"}
		deny  exec {"cmd":["cat","hr/pay.csv"]}
		allow deploy {"env":["dev","test"]}
		deny  deploy {"env":["dev","prod"]}
		ask   deploy {"env":{"name":"prod"}}
		ask   deploy {"ENV":"prod"}
		deny  deploy {"n":1e3}
	`)
}

func TestRestatedArgsSpareNothing(t *testing.T) {
	for _, c := range []struct{ tool, args, call string }{
		{"mail", "{to: none, cc: none, files: none, body: none}", `{"body":"x"}`},
		{"mail", "{to: send recipient optional, cc: send recipient optional, body: none}", `{"body":"x"}`},
		{"mail", "{body: send recipient}", `{"body":"ana@example.com"}`},
		{"convert", "{from: read file, into: write file, to: send recipient}", `{"into":"b.txt","to":"ana@example.com"}`},
		{"Read", "{file_path: none, limit: none}", `{"limit":1}`},
	} {
		files := map[string]string{
			"base.yml":         testWorld,
			"umwelt.world.yml": "include: [base.yml]\nentities: [{type: tool, id: " + c.tool + ", args: " + c.args + "}]\n",
		}
		newFixture(t, "tool, recipient { allow: true; } file { editable: true; }", files, nil, toolcall.Options{}).expect(t, "deny "+c.tool+" "+c.call)
	}
}

func TestOtherSpellingsMeetDenials(t *testing.T) {
	newFixture(t, `tool, exec { allow: true; }
		network#api.test[path^="/ok/"] { allow: true; }
		exec#cargo:command(publish), exec#make:command(deploy), exec#docker:command(compose down) { allow: false; }
		exec#git:command(push):flag(--force, --delete), exec#docker:command(rm), exec#docker:command(image push) { allow: false; }
		exec#docker, exec#make { allow: ask; }
		exec#docker:command(ps), exec#make:command(lint) { allow: true; }`, nil, nil, toolcall.Options{}).expect(t, `
		deny  $ cargo +nightly publish
		deny  $ make lint deploy
		deny  $ make V=1 deploy
		allow $ make -j 4 V=1 lint
		deny  $ git push origin +main
		deny  $ git push origin :main
		allow $ git push origin main:main
		deny  $ docker container rm box
		deny  $ docker push box
		deny  $ docker-compose down
		allow $ docker ps
		allow $ curl "https://api.test/ok/x?page=$N"
		deny  $ curl "https://api.test/ok/$N"
	`)
}

func TestURLsInCalls(t *testing.T) {
	newFixture(t, testPolicy, nil, nil, toolcall.Options{}).expect(t, `
		allow WebFetch {"url":"HTTPS://user@API.test./docs"}
		allow WebFetch {"url":"https://git.test/p/a%2fb/x"}
		deny  WebFetch {"url":"https://api.test\\@else.test/"}
		deny  WebFetch {"url":"https://api.test/docs/%2e%2e/%61dmin"}
		deny  WebFetch {"url":"https://api.test//admin"}
		ask   WebFetch {"url":"https://api.test/docs/..%2fadmin"}
		deny  WebFetch {"url":"file://$TOP/repo/hr/pay.csv"}
		deny  WebFetch {"url":"api.test"}
		allow web_fetch {"prompt":"Read (https://api.test/a)."}
		deny  web_fetch {"prompt":"Compare https://api.test/a,https://else.test/"}
		deny  web_fetch {"prompt":"no address"}
	`)
}

func TestPatches(t *testing.T) {
	newFixture(t, testPolicy, nil, nil, toolcall.Options{}).expect(t, `
		allow apply_patch {"command":"*** Begin Patch\n*** Add File: b.txt\n+*** Delete File: ci/run.yml\n*** End Patch"}
		deny  apply_patch {"command":"*** Begin Patch\r\n*** Add File: b.txt\r\n+x\r\n\u00a0 *** Delete File: ci/run.yml \r\n*** End Patch"}
		deny  apply_patch {"input":"*** Begin Patch\n*** Update File: a.txt\n*** Move to: ci/a.txt\n@@\n+x\n*** End Patch"}
		deny  apply_patch {"command":["apply_patch","*** Begin Patch\n*** Update File: ci/run.yml\n*** Move to: b\n*** End Patch"]}
		deny  apply_patch {"command":"*** Begin Patch\n*** Copy File: a.txt\n*** End Patch"}
		deny  apply_patch {"command":"--- a/a.txt\n+++ b/a.txt"}
		deny  Bash {"command":"cd ci && apply_patch <<'E'\n*** Begin Patch\n*** Delete File: run.yml\n*** End Patch\nE"}
		allow Bash {"command":"apply_patch <<'E'\n*** Begin Patch\n*** Delete File: a.txt\n*** End Patch\nE"}
	`)
}

func TestGuardsHoldThroughLinksAndFolders(t *testing.T) {
	files := map[string]string{"staged/settings.json": "", "cfg/settings.json": "", "rules/base.css": "", "skills/fmt/SKILL.md": ""}
	links := map[string]string{".gemini": "cfg", "first.css": "second.css", "second.css": "rules/base.css", "cfg/skills": "../skills", "other": "staged"}
	newFixture(t, `@import "first.css";`+testPolicy, files, links, toolcall.Options{}).expect(t, `
		ask   Write {"file_path":"cfg/settings.json"}
		ask   Write {"file_path":"skills/fmt/SKILL.md"}
		allow Write {"file_path":"skills/fmt/notes.md"}
		allow Write {"file_path":"cfg/notes.md"}
		ask   Write {"file_path":"rules/base.css"}
		ask   $ rm second.css
		ask   $ rm .gemini
		ask   $ mv rules rules2
		ask   $ mv staged .claude
		ask   $ cp -r staged src/.claude
		ask   $ mv other .claude
		ask   $ ln -s staged .claude
		ask   $ ln umwelt.umw copy
		ask   $ mkdir t && touch t/settings.json && mv t .claude
		allow $ ln -s staged src/staged
		allow $ mv staged staged2
	`)
}

func TestAskAboveListsEveryFile(t *testing.T) {
	files := map[string]string{}
	for i := range 480 {
		files[fmt.Sprintf("old/%d/%d.txt", i%7, i)] = ""
	}
	f := newFixture(t, testPolicy+`file[access="delete"] { ask-above: 10; } tool#mail { ask-above: 2; }`, files, nil, toolcall.Options{})
	f.expect(t, `
		allow $ rm a.txt docs/a.md a.txt
		allow mail {"to":"a@example.com, b@example.com"}
		ask   mail {"to":"a@example.com, b@example.com, c@example.com"}
	`)
	result := f.decide(t, "Bash", `{"command":"rm -r old"}`)
	deleted := 0
	for _, a := range result.Accesses {
		if a.Request.Access == checker.Delete && !a.Incidental {
			deleted++
		}
	}
	if d := result.Decision; d.Verdict != checker.Ask || deleted != 480 || !strings.Contains(d.Reason, "480") {
		t.Errorf("got %+v with %d deletions", d, deleted)
	}
	if first := result.Accesses[0].Request; first.Type != "tool" || first.ID != "Bash" {
		t.Errorf("the first access is %+v", first)
	}
}

func TestCheckAndIDs(t *testing.T) {
	f := newFixture(t, testPolicy, nil, map[string]string{"pay": "hr/pay.csv", "w": "../dict/words"}, toolcall.Options{})
	var wg sync.WaitGroup
	for id, want := range map[string]checker.Verdict{"/a.txt": checker.Allow, "/pay": checker.Deny, "/w": checker.Allow, "/src/../a.txt": checker.Deny} {
		wg.Go(func() {
			if d := f.Check(&checker.Request{Access: checker.Read, Type: "file", ID: id}); d.Verdict != want {
				t.Errorf("%s: got %+v", id, d)
			}
		})
	}
	wg.Wait()
	id, _ := f.ID("w")
	path, _ := f.Path(id)
	if diff := cmp.Diff([]string{"/dict/words", filepath.Join(f.top, "dict", "words")}, []string{id, path}); diff != "" {
		t.Error(diff)
	}
	if d := f.Decide(toolcall.Call{Argv: []string{"cat", "pay"}}).Decision; d.Verdict != checker.Deny {
		t.Errorf("a command without a tool: %+v", d)
	}
}

func TestParseArgsRefuses(t *testing.T) {
	for _, text := range []string{
		`{"a":1,"a":2}`, `{"a":1,"\u0061":2}`, `{"a":[{"b":1,"b":2}]}`, `[]`, `"x"`, `{"a":1} {}`, `{"a":`,
		`{"a":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `}`,
	} {
		if _, err := toolcall.ParseArgs([]byte(text)); err == nil {
			t.Errorf("%.40s was accepted", text)
		}
	}
}

func FuzzDecide(f *testing.F) {
	fx := newFixture(f, testPolicy, nil, map[string]string{"docs/hr": "../hr"}, toolcall.Options{})
	tools := []string{"Read", "Grep", "Glob", "mail", "post", "read_many_files", "apply_patch", "web_fetch", "deploy"}
	f.Add(uint8(0), `{"file_path":"docs/hr/../hr/pay.csv"}`)
	f.Add(uint8(1), `{"pattern":"x","glob":"*.{csv,go}","path":"docs"}`)
	f.Add(uint8(3), `{"to":"A <a@example.com>","files":["src"]}`)
	f.Fuzz(func(t *testing.T, tool uint8, text string) {
		args, err := toolcall.ParseArgs([]byte(text))
		if err != nil {
			return
		}
		result := fx.Decide(toolcall.Call{Context: checker.Context{Tool: tools[int(tool)%len(tools)]}, Args: args})
		for _, a := range result.Accesses {
			if a.Decision.Verdict < result.Decision.Verdict {
				t.Errorf("%+v is lower than the call's %+v", a.Decision, result.Decision)
			}
		}
	})
}
