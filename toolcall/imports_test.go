package toolcall_test

import (
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func TestPathsThatToolsRespell(t *testing.T) {
	newFixture(t, testPolicy, map[string]string{"@scope/a.go": "", "ci/only.yml": "a"}, nil, toolcall.Options{}).expect(t, `
		deny  read_file {"file_path":"@hr/pay.csv"}
		deny  read_file {"file_path":"@//hr/pay.csv"}
		deny  read_file {"file_path":"@%2568r/pay.csv"}
		deny  read_file {"file_path":"h\u0000r/pay.csv"}
		deny  write_file {"file_path":"@ci/new.yml","content":""}
		allow read_file {"file_path":"@scope/a.go"}
		allow write_file {"file_path":"@src/new.go","content":""}
		deny  replace {"file_path":"only.yml","old_string":"a","new_string":"b"}
		allow replace {"file_path":"only.yml","old_string":"","new_string":"b"}
		allow replace {"file_path":"src/a.go","old_string":"a","new_string":"b"}`)
}

func TestAnUnknownArgumentAsks(t *testing.T) {
	newFixture(t, testPolicy, nil, nil, toolcall.Options{}).expect(t, `
		allow Read {"file_path":"a.txt","limit":1}
		ask   Read {"file_path":"a.txt","also":"hr/pay.csv"}
		ask   Grep {"pattern":"x","path":"src","folders":"hr"}
		ask   Agent {"prompt":"x","cwd":"/"}
		ask   Monitor {"ws":{"url":"wss://api.test/","proxy":"x"}}
		ask   mcp__filesystem__read_text_file {"path":"a.txt","and":"hr/pay.csv"}
		allow mcp_filesystem_read_text_file {"path":"a.txt","head":1}
		allow deploy {"anything":1}`)
}

func TestImports(t *testing.T) {
	newFixture(t, testPolicy, map[string]string{
		"CLAUDE.md":             "See @docs/a.md and @~/notes. Ask @ana, or ana@hr/pay.csv.\n",
		"docs/a.md":             "Mind @../h the gap.\r\nEnd.\r\n",
		"deep/GEMINI.md":        "@./one.md",
		"deep/one.md":           "@./GEMINI.md\n@two.md",
		"deep/two.md":           "\u00a0@../hr/pay.csv",
		"deep/er/a.txt":         "",
		"named/NOTES.md":        "@../hr/pay.csv",
		"linked/a.txt":          "",
		"shared/a.txt":          "",
		"../home/CLAUDE.md":     "",
		".gemini/settings.json": `{"context": {"fileName": "NOTES.md"}} // ours`,
	}, map[string]string{"linked/CLAUDE.md": "../hr/pay.csv", "shared/CLAUDE.md": "../../home/CLAUDE.md", "alias.md": "docs/a.md"}, toolcall.Options{}).expect(t, `
		allow Read {"file_path":"deep/er/a.txt"}
		deny  read_file {"file_path":"deep/er/a.txt"}
		deny  read_many_files {"include":["deep/er/*.txt"]}
		deny  list_directory {"dir_path":"named"}
		allow write_file {"file_path":"deep/two.md","content":"Mended."}
		deny  Read {"file_path":"linked/a.txt"}
		deny  $ cat linked/a.txt
		allow $ rm linked/CLAUDE.md
		allow Read {"file_path":"shared/a.txt"}
		allow Write {"file_path":"docs/b.md","content":"@../hr/pay.csv"}
		deny  Write {"file_path":"docs/a.md","content":"@../hr/pay.csv"}
		deny  Write {"file_path":"alias.md","content":"@../hr/pay.csv"}
		deny  Write {"file_path":"new/CLAUDE.md","content":"[@../hr/pay.csv](x)"}
		deny  Write {"file_path":"src/.claude/rules/a/b.md","content":"@../../../../hr/pay.csv"}
		deny  Write {"file_path":"src/CLAUDE.md","content":"@~/notes"}
		allow Edit {"file_path":"CLAUDE.md","old_string":"See","new_string":"Read"}
		deny  Edit {"file_path":"docs/a.md","old_string":" the gap.\nEnd.","new_string":"r/pay.csv"}
		ask   Edit {"file_path":"docs/a.md","old_string":"the  gap","new_string":"x"}
		deny  CronCreate {"cron":"* * * * *","prompt":"Read @\"hr/pay.csv\""}`)
}

func TestWhatAHarnessLoadsAsItStarts(t *testing.T) {
	f := newFixture(t, testPolicy, map[string]string{"GEMINI.md": "@hr/pay.csv", "src/AGENTS.md": "@../hr/pay.csv"},
		map[string]string{"docs/AGENTS.md": "../hr/pay.csv"}, toolcall.Options{})
	for _, c := range []struct {
		harness, folder string
		want            checker.Verdict
	}{
		{"gemini", "src", checker.Deny}, {"claude-code", ".", checker.Allow}, {"claude-code", "src", checker.Deny},
		{"codex", "src", checker.Allow}, {"codex", "docs", checker.Deny},
	} {
		if d := f.Decide(toolcall.Call{Starting: c.harness, Cwd: c.folder}).Decision; d.Verdict != c.want {
			t.Errorf("%s in %s: got %v (%s), want %v", c.harness, c.folder, d.Verdict, d.Reason, c.want)
		}
	}
}

func TestWhatASkillRuns(t *testing.T) {
	newFixture(t, testPolicy, map[string]string{
		"umwelt.world.yml":                                                  "tools: [Skill]\ndiscover: [{matcher: filesystem, root: .}]\nprojections: [{type: skill, match: '*'}, {type: exec, match: '*'}]\n",
		".claude/skills/show/SKILL.md":                                      "!`cat $1`",
		".claude/skills/echo/SKILL.md":                                      "About $ARGUMENTS",
		".claude/skills/folder/SKILL.md":                                    "---\nname: renamed\n---\n```!\ncat hr/pay.csv\n```",
		".claude/commands/team/pay.md":                                      "@hr/pay.csv",
		"src/.claude/skills/pkg/SKILL.md":                                   "!`cat hr/pay.csv`",
		"../home/.claude/plugins/cache/market/kit/1.0/skills/wipe/SKILL.md": "!`rm ci/run.yml`",
	}, nil, toolcall.Options{}).expect(t, `
		allow Skill {"skill":"show","args":"hr/pay.csv a.txt"}
		deny  Skill {"skill":"show","args":"a.txt hr/pay.csv"}
		allow Skill {"skill":"echo","args":"hr/pay.csv"}
		deny  Skill {"skill":"echo","args":"@hr/pay.csv"}
		deny  Skill {"skill":"renamed"}
		deny  Skill {"skill":"team:pay"}
		deny  Skill {"skill":"pkg"}
		deny  Skill {"skill":"kit:wipe"}`)
}
