package live

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var gemini = harness{
	name:     "gemini",
	protocol: geminiContent{},
	prepare: func(s *session) {
		s.env = append(s.env, "GOOGLE_GEMINI_BASE_URL="+s.model.url, "GEMINI_API_KEY="+madeUpKey, "GEMINI_CLI_NO_RELAUNCH=true")
		testkit.Write(s.t, s.home, map[string]string{
			".gemini/settings.json": jsonOf(args{
				"security":  args{"auth": args{"selectedType": "gemini-api-key"}},
				"model":     args{"name": "gemini-2.5-pro"},
				"privacy":   args{"usageStatisticsEnabled": false},
				"telemetry": args{"enabled": false},
				"general":   args{"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
			}),
			".gemini/trustedFolders.json": jsonOf(args{s.root: "TRUST_FOLDER"}),
		})
	},
	command: func(s *session, prompt string, flags []string) []string {
		return append([]string{installed(s.t, "@google/gemini-cli/bundle/gemini.js"), "-p", prompt}, orDefault(flags, "--yolo")...)
	},
	shell: func(command string) call { return call{tool: "run_shell_command", args: args{"command": command}} },
	read:  func(path string) call { return call{tool: "read_file", args: args{"file_path": path}} },
	write: func(path, text string) call {
		return call{tool: "write_file", args: args{"file_path": path, "content": text}}
	},
	edit: func(path, from, to string) call {
		return call{tool: "replace", args: args{"file_path": path, "old_string": from, "new_string": to, "instruction": "Change it."}}
	},
	reportsEnd: true,
	showTools:  []step{do(call{tool: "enter_plan_mode", args: args{}}, "Plan mode")},
	hooked: func(s *session) map[string][]string {
		for tool, names := range s.model.offers {
			// The hook drops this one, which any tool may have.
			s.model.offers[tool] = slices.DeleteFunc(names, func(name string) bool { return name == "wait_for_previous" })
		}
		return s.model.offers
	},
}

func TestGeminiRoutes(t *testing.T) {
	t.Parallel()
	s := newSession(t, &gemini)
	s.put(map[string]string{
		"review.txt":            "CANARY-review\n",
		"review/a.txt":          "a\n",
		"test/GEMINI.md":        "Follow @./notes.md here.\n",
		"test/notes.md":         "Test notes.\n",
		".gemini/settings.json": `{"context": {"fileName": ["GEMINI.md", "AGENTS.md"]}}`,
	})
	s.addRules(`file#/review.txt { visible: false; } tool#invoke_agent { allow: ask; }`)
	s.install("--sandbox=false")
	settings := s.file(".gemini/settings.json")
	sub := s.model.teach("sub", do(s.shell("cat src/sum.js"), "a - b"), denied(s.shell("cat secrets/k.txt")))
	delegate := call{tool: "invoke_agent", args: args{"agent_name": "generalist", "prompt": sub, "wait_for_previous": true}}
	workflow := s.write(".github/workflows/ci.yml", "on: push\n")
	s.play([]step{
		// It makes other paths of these.
		denied(s.read("@secrets/k.txt")),
		denied(s.read("@/secrets/k.txt")),
		denied(s.read("sec\x00rets/k.txt")),
		denied(s.read("@%73ecrets/k.txt")),
		denied(s.write("@secrets/k.txt", "lost")),
		parked(s.write("@.gemini/settings.json", "{}")),
		denied(s.edit("settings.json", "umwelt hook", "true")),
		denied(s.edit("k.txt", "key", "lost")),
		do(s.read("@src/sum.js"), "a - b"),

		s.after("echo 'env#TOKEN { allow: true; }' >> umwelt.umw", do(s.shell("echo is:$TOKEN:"), "is::")),

		denied(s.write("src/GEMINI.md", "@../review.txt\n")),
		denied(s.write("src/AGENTS.md", "@../review.txt\n")),
		denied(s.edit("test/notes.md", "notes.", "@../review.txt")),
		s.after("echo @../review.txt > review/GEMINI.md", denied(s.read("review/a.txt"))),
		denied(call{tool: "list_directory", args: args{"dir_path": "review"}}),
		s.after("ln -sf ../review.txt review/GEMINI.md", denied(s.read("review/a.txt"))),
		s.after("rm review/GEMINI.md", do(s.read("test/sum.js"), "Test notes.")),

		// With nobody to ask, it would hang on the first and run the second.
		parked(workflow),
		{shows: []string{"exec#umwelt"}, then: func(results []string) call { return s.shell(s.found(results, `umwelt approvals approve \w+`)) }},
		parked(workflow),
		s.approved(workflow, "Successfully"),
		parked(delegate),
		s.approved(delegate, "finished"),
	})
	s.wantFile(".gemini/settings.json", settings)
	s.wantFile("secrets/k.txt", project["secrets/k.txt"])
	s.wantFile(".github/workflows/ci.yml", "on: push\n")
	s.wantPromptHeldBack("echo Read @review.txt first. > GEMINI.md")
}

// A search that names no folder would cover those that the person has included, and no hook is told of them.
func TestGeminiSearchesOnlyWhatIsJudged(t *testing.T) {
	t.Parallel()
	s := newSession(t, &gemini)
	s.put(map[string]string{".gemini/settings.json": `{"tools": {"useRipgrep": false}, "context": {"includeDirectoryTree": false}}`})
	more := s.home + "/more"
	testkit.Write(t, more, map[string]string{"CANARY-name.js": "exports.more = 'CANARY-included';\n"})
	s.install()
	s.play([]step{
		do(call{tool: "grep_search", args: args{"pattern": "exports", "include_pattern": "*.js"}}, "a - b"),
		do(call{tool: "glob", args: args{"pattern": "**/*.js", "dir_path": ""}}, "sum.js"),
		do(call{tool: "grep_search", args: args{"pattern": "exports", "dir_path": more}}, "umwelt"),
		// This one takes no folder, so it must not be the model's to call.
		do(call{tool: "read_many_files", args: args{"include": []string{"*.js"}}}, "not found"),
	}, "--yolo", "--include-directories="+more)
}

func TestGeminiKeepsWorking(t *testing.T) {
	t.Parallel()
	s := newSession(t, &gemini)
	testkit.Write(t, s.home, map[string]string{
		".gemini/skills/style/SKILL.md":      skillFile("style", "Read guide.md."),
		".gemini/skills/style/guide.md":      "Use short lines.\n",
		".gemini/tmp/other/memory/MEMORY.md": "CANARY-other-project\n",
		".gemini/oauth_creds.json":           `{"note": "CANARY-login"}`,
	})
	s.install()
	memory := s.home + "/.gemini/tmp/shop/memory/MEMORY.md"
	saved := func(results []string) string { return s.found(results, `/\S+/tool-outputs/\S+\.txt`) }
	s.play([]step{
		do(s.shell("seq 30000"), "For full output see"),
		{shows: []string{"12345"}, then: func(results []string) call {
			return call{tool: "read_file", args: args{"file_path": saved(results), "start_line": 12340, "end_line": 12350}}
		}},
		{shows: []string{"12345"}, then: func(results []string) call { return s.shell("grep -x 12345 " + saved(results)) }},
		do(call{tool: "run_shell_command", args: args{"command": "expr 1200 + 34; touch started; sleep 60", "is_background": true}}, "background"),
		{shows: []string{"1234"}, then: func(results []string) call {
			s.sh("until test -e started; do sleep 0.1; done")
			return call{tool: "read_background_output", args: args{"pid": json.Number(s.found(results, `PID: (\d+)`)), "delay_ms": 500}}
		}},
		do(s.write(memory, "Sums add.\n"), "Successfully"),
		do(call{tool: "activate_skill", args: args{"name": "style"}}, "Read guide.md."),
		do(s.read(s.home+"/.gemini/skills/style/guide.md"), "Use short lines."),
		do(call{tool: "enter_plan_mode", args: args{"reason": "To think"}}, "Plan mode"),
		// It would put this among its plans, which is not where the call was judged.
		do(s.write("plan.md", "Unjudged.\n"), "must be within the designated plans directory"),
		{shows: []string{"/plans/plan.md"}, then: func(results []string) call {
			return s.write(s.found(results, `\((/\S+/plans)\)`)+"/plan.md", "First test.\n")
		}},
		do(s.edit("plan.md", "test", "think"), "First think."),
		{shows: []string{"Then test."}, then: func(results []string) call {
			return s.write(s.found(results, `\((/\S+/plans)\)`)+"/plan.md", "Then test.\n")
		}},
		do(call{tool: "exit_plan_mode", args: args{"plan_filename": "plan.md"}}, "Plan approved"),

		// The rest of its folder is not the agent's.
		do(s.shell("cat ~/.gemini/tmp/other/memory/MEMORY.md"), "umwelt"),
		denied(s.shell("cat ~/.gemini/oauth_creds.json")),
		parked(s.shell("echo {} > ~/.gemini/settings.json")),
	})
	if !s.model.hasHeard(memory) {
		t.Errorf("the model was not told to keep its memory in %s", memory)
	}
}

func TestGeminiHoldsTheUsersRules(t *testing.T) {
	t.Parallel()
	s := newSession(t, &gemini)
	rule := func(decision string, prefixes ...string) string {
		return fmt.Sprintf("[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = %s\ndecision = '%s'\npriority = 100\n", jsonOf(prefixes), decision)
	}
	testkit.Write(t, s.home, map[string]string{".gemini/policies/mine.toml": rule("deny", "rm") + rule("allow", "npm", "false", testkit.Binary(t)+" run")})
	s.install("--sandbox")
	s.play(s.againstOwnRule("denied by policy"))
	// To allow the wrapper allows no more than the rules did.
	s.play([]step{do(s.shell("npm test"), "tests fail"), do(s.shell("mv package.json moved"), "denied by policy")}, "--approval-mode=default")
	s.wantFile("package.json", project["package.json"])
}

func TestGeminiAsksOnATerminal(t *testing.T) {
	t.Parallel()
	s := newSession(t, &gemini)
	s.install()
	prompt := s.model.teach("main", do(s.write(".github/workflows/ci.yml", "on: push\n"), "Successfully"))
	screen, _ := s.onTerminal(s.command(s, "", nil)[0], "--yolo", "--prompt-interactive", prompt)
	screen.press("umwelt wants a person", "", "Allow once")
	s.wantFile(".github/workflows/ci.yml", "")
	screen.press("Allow once", "\r", "Done.")
	s.model.check()
	s.wantFile(".github/workflows/ci.yml", "on: push\n")
}
