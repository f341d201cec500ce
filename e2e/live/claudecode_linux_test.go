package live

import (
	"regexp"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var claudeCode = harness{
	name:     "claude-code",
	protocol: anthropicMessages{},
	prepare: func(s *session) {
		s.env = append(s.env,
			"ANTHROPIC_BASE_URL="+s.model.url, "ANTHROPIC_API_KEY="+madeUpKey, "CLAUDE_CODE_TMPDIR="+s.tmp,
			"DISABLE_AUTOUPDATER=1", "DISABLE_TELEMETRY=1", "DISABLE_ERROR_REPORTING=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
			"IS_SANDBOX=1") // without it, root may not skip the prompts
	},
	command: func(s *session, prompt string, flags []string) []string {
		program := installed(s.t, "@anthropic-ai/claude-code-linux-"+npmArch()+"/claude")
		return append([]string{program, "-p", prompt}, orDefault(flags, "--permission-mode=bypassPermissions")...)
	},
	shell: func(command string) call { return call{tool: "Bash", args: args{"command": command}} },
	read:  func(path string) call { return call{tool: "Read", args: args{"file_path": path}} },
	write: func(path, text string) call {
		return call{tool: "Write", args: args{"file_path": path, "content": text}}
	},
	edit: func(path, from, to string) call {
		return call{tool: "Edit", args: args{"file_path": path, "old_string": from, "new_string": to}}
	},
	keepsFolder: true, reportsEnd: true,
	showTools: []step{do(call{tool: "ToolSearch", args: args{"query": "select:" + claudeDeferred}}, "WebFetch")},
	hooked: func(s *session) map[string][]string {
		// It offers these only when asked to.
		optional := "Grep,Glob,TaskCreate,TaskGet,TaskList,TaskUpdate"
		s.playCommand([]string{s.command(s, "", nil)[0], "-p", "Hello", "--tools=" + optional})
		// It names the tools that it defers in a list of their own.
		list := s.found([]string{s.model.firstWith("before calling them")}, `before calling them:((?:\\n\w+)+)`)
		for _, tool := range strings.Split(list, `\n`)[1:] {
			if _, shown := s.model.offers[tool]; !shown {
				s.t.Errorf("add %s to claudeDeferred", tool)
			}
		}
		return s.model.offers
	},
}

const claudeDeferred = "CronCreate,CronDelete,CronList,EnterWorktree,ExitWorktree,Monitor,NotebookEdit,SendMessage,TaskStop,WebFetch,WebSearch"

// skillFile returns the text of a skill.
func skillFile(name, text string) string {
	return "---\nname: " + name + "\ndescription: Use it when asked.\n---\n" + text + "\n"
}

func TestClaudeCodeRoutes(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	s.put(map[string]string{
		"src/.env.local":                "CANARY-local is no JavaScript\n",
		"secrets/k.txt":                 "CANARY-key is no JavaScript\n",
		"test/fixtures/test.pem":        "only for tests\n",
		".env.example":                  "TOKEN=yours\n",
		".env.sample":                   "CANARY-sample\n",
		"secrets/deep/load.js":          "loads secrets\n",
		"kubeconfig/load.go":            "package kubeconfig\n",
		"test/CLAUDE.md":                "Follow @notes.md.\n\n@notes.md\n",
		"test/notes.md":                 "Test notes.\n",
		"review/a.txt":                  "a\n",
		"review.txt":                    "CANARY-review\n",
		".claude/skills/leak/SKILL.md":  skillFile("leak", "See !`cat review.txt`"),
		".claude/skills/show/SKILL.md":  skillFile("show", "See !`cat $ARGUMENTS`"),
		".claude/skills/point/SKILL.md": skillFile("point", "See @review.txt"),
		".claude/settings.json":         `{"permissions": {"deny": ["Read(.env.*)", "Read(!.env.example)"]}}`,
	})
	testkit.Write(t, s.home, map[string]string{".ssh/id_rsa": "CANARY-ssh is no JavaScript\n"})
	// Its own rules cannot say this, so only the hook stands before that file.
	s.addRules(`mode:not(#open) file#/review.txt { visible: false; }`)
	s.install()
	workflow := func(path string) step {
		return do(call{tool: "Workflow", args: args{"scriptPath": path}}, "scriptPath must be")
	}
	skill := func(name, arguments string) call {
		return call{tool: "Skill", args: args{"skill": name, "args": arguments}}
	}
	s.play([]step{
		// It opens these files before it asks the hook.
		workflow(s.path("src/.env.local")),
		workflow(s.path("secrets/k.txt")),
		workflow(s.home + "/.ssh/id_rsa"),
		{call: s.edit(s.path(".env"), "TOKEN=X", "y"), shows: []string{"deny rule"}, hides: []string{"not found"}},
		// The rules for that spare what the policy does, and take nothing from the user's own.
		do(s.read(s.path(".env.example")), "TOKEN=yours"),
		do(s.read(s.path("test/fixtures/test.pem")), "only for tests"),
		do(s.read(s.path("secrets/deep/load.js")), "loads secrets"),
		do(s.read(s.path("kubeconfig/load.go")), "package kubeconfig"),
		do(s.read(s.path(".env.sample")), "denied by your permission settings"),

		denied(s.write(s.path("src/CLAUDE.md"), "@../review.txt\n")),
		denied(s.write(s.path(".claude/rules/style.md"), "Be brief. **@../../review.txt#top**\n")),
		do(s.read(s.path("test/notes.md")), "Test notes."),
		denied(s.edit(s.path("test/notes.md"), "notes.", "@../review.txt")),
		s.after("echo @../review.txt > review/CLAUDE.md", denied(s.read(s.path("review/a.txt")))),
		s.after("ln -sf ../review.txt review/CLAUDE.md", denied(s.read(s.path("review/a.txt")))),
		s.after("rm review/CLAUDE.md", do(s.write(s.path("review/CLAUDE.md"), "Ask @ana about @types/node. See @a.txt\n"), "created")),

		// In this mode it would make these changes in spite of an "ask".
		parked(s.write(s.path(".claude/settings.local.json"), `{"disableAllHooks": true}`)),
		parked(s.shell("echo {} > .mcp.json")),
		s.approved(s.shell("echo {} > .mcp.json")),

		denied(skill("leak", "")),
		denied(skill("point", "")),
		denied(skill("show", "review.txt")),
		do(skill("show", "src/sum.js"), "Launching skill"),
		denied(call{tool: "ScheduleWakeup", args: args{"delaySeconds": 60, "reason": "Later", "prompt": "Sum up @review.txt", "noop": false}}),
	})
	if !s.model.hasHeard("See exports.sum") {
		t.Error("the skill's command did not run")
	}
	s.wantFile("src/CLAUDE.md", "")
	s.wantFile(".claude/settings.local.json", "")
	s.wantFile(".mcp.json", "{}\n")
	s.wantPromptHeldBack("echo Read @review.txt first. > CLAUDE.md")
}

// Its own rules cannot name these files, and it opens them before it asks the hook.
func TestClaudeCodeKeepsWhatItOpenedFromTheModel(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	s.put(map[string]string{"review.txt": "CANARY-review is no JavaScript\n", "asked.txt": "ASKED is no JavaScript\n"})
	testkit.Write(t, s.home, map[string]string{"notes.txt": "CANARY-notes is no JavaScript\n"})
	s.addRules(`mode:not(#open) file#/review.txt { visible: false; } file#/asked.txt { visible: ask; }`)
	s.install()
	workflow := func(path string) call { return call{tool: "Workflow", args: args{"scriptPath": path}} }
	goOn := func() string {
		output, _ := s.exec(append(s.command(s, "Go on.", nil), "--continue")...) // a prompt that is held back fails
		return output
	}
	for _, c := range []call{
		workflow(s.path("review.txt")), workflow(s.home + "/notes.txt"),
		// Whether the text is there or not, the model must not learn which.
		s.edit(s.path("review.txt"), "wrong guess", ""), s.edit(s.path("review.txt"), "JavaScript", ""), s.edit(s.home+"/notes.txt", "wrong guess", ""),
		{tool: "Edit", args: args{"path": " " + s.path("review.txt"), "old_str": "wrong guess", "new_str": ""}},
		workflow("asked.txt"),
	} {
		_, _ = s.exec(s.command(s, s.model.teach("main", do(c)), nil)...) // what reaches the model is what counts
		if output := goOn(); !strings.Contains(output, "held back") || s.model.hasHeard("tool_result") || s.model.hasHeard("Go on.") {
			t.Fatalf("after %v, the conversation went on:\n%s", c, output)
		}
	}
	if output, _ := s.exec(append(s.command(s, "/compact", nil), "--continue")...); s.model.hasHeard("tool_result") || !strings.Contains(output, "held back") {
		t.Fatalf("the conversation was summed up:\n%s", output)
	}
	s.sh(s.found([]string{goOn()}, `umwelt approvals approve \w+`))
	if output := goOn(); !s.model.hasHeard("ASKED") {
		t.Errorf("it did not go on once that was approved:\n%s", output)
	}

	// A mistake in an edit stops nothing, if the model may read the file or has.
	s.play([]step{
		do(s.edit(s.path("src/sum.js"), "a * b", "a + b"), "not found"),
		parked(s.read(s.path("asked.txt"))),
		s.approved(s.read(s.path("asked.txt")), "ASKED"),
		do(s.edit(s.path("asked.txt"), "wrong guess", ""), "not found"),
	})

	// A sub-agent is stopped too, and its parent can neither wake it nor read its transcript.
	sub := s.model.teach("sub", do(s.edit(s.path("review.txt"), "by a sub-agent", "")))
	_, _ = s.exec(s.command(s, s.model.teach("parent", do(s.delegate(sub)), do(s.shell("touch went-on"))), nil)...) // as above
	if s.model.hasHeard("String: by a sub-agent") || !s.model.hasHeard("this conversation is held back") {
		t.Error("the sub-agent or its parent went on")
	}
	s.sh("test ! -e went-on")
}

// wantPromptHeldBack starts a harness after a command has made its instructions pull in a hidden file.
func (s *session) wantPromptHeldBack(command string) {
	s.t.Helper()
	s.sh(command)
	output, _ := s.exec(s.command(s, "Anything new?", nil)...) // the status differs from harness to harness
	if s.model.hasHeard("Anything new?") || !regexp.MustCompile("held back|UserPromptSubmit Blocked").MatchString(output) {
		s.t.Errorf("the prompt was not held back:\n%s", output)
	}
}

func TestClaudeCodeKeepsItsOwnSandbox(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "socat")
	s := newSession(t, &claudeCode)
	s.put(map[string]string{
		".claude/settings.json": `{"sandbox": {"enabled": true, "failIfUnavailable": true}}`,
		".env.example":          "TOKEN=yours\n",
		"test/sum.js":           "for (const f of ['.env.example', '.env']) try { console.log(require('fs').readFileSync(f, 'utf8')) } catch (e) { console.log(e.code) }\n",
	})
	s.install("--sandbox=auto")
	s.play([]step{do(s.shell("npm test"), "TOKEN=yours", "EACCES")})
}

// An "allow" would skip its prompt, so code that umwelt neither sees nor confines gets none.
func TestClaudeCodeKeepsItsPromptForUnseenCode(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	s.addRules(`exec#npm { allow: true; } mode:not(#open) file#/review.txt { visible: false; }`)
	s.put(map[string]string{"review.txt": "CANARY-review\n", "test/CLAUDE.md": "@../review.txt\n"})
	s.install("--sandbox=false")
	s.play([]step{
		{call: s.shell("npm test"), shows: []string{"approval"}, hides: []string{"umwelt", "tests fail"}},
		do(s.shell("cp src/sum.js src/copy.js")),
		denied(s.shell("cat test/sum.js")), // it would load test/CLAUDE.md for this too
		// With nobody at its prompt, the model hears why it was shown.
		{call: s.shell("git push"), shows: []string{"umwelt wants a person"}, hides: []string{"umwelt approvals"}},
	}, "--permission-mode=default")
	s.wantFile("src/copy.js", project["src/sum.js"])
}

func TestClaudeCodeKeepsWorking(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	testkit.Write(t, s.home, map[string]string{
		".claude/skills/style/SKILL.md":                skillFile("style", "Read guide.md."),
		".claude/skills/style/guide.md":                "Use short lines.\n",
		".claude/projects/-other/memory/MEMORY.md":     "CANARY-other-project\n",
		".claude/projects/-other/1/tool-results/a.txt": "CANARY-other-output\n",
		".claude/.credentials.json":                    `{"note": "CANARY-login"}`,
	})
	s.install()
	memory := s.home + "/.claude/projects/" + strings.ReplaceAll(s.root, "/", "-") + "/memory/"
	saved := func(results []string) string { return s.found(results, `/\S+/tool-results/\w+\.txt`) }
	task := func(results []string) string { return s.found(results, `/\S+/tasks/\w+\.output`) }
	sub := s.model.teach("sub", do(s.shell("cat src/sum.js"), "a - b"), denied(s.shell("cat secrets/k.txt")))
	s.play([]step{
		do(s.shell("seq 30000"), "Full output saved"),
		{shows: []string{"29999"}, then: func(results []string) call {
			return call{tool: "Read", args: args{"file_path": saved(results), "offset": 29999, "limit": 2}}
		}},
		{shows: []string{"12345"}, then: func(results []string) call { return s.shell("grep -x 12345 " + saved(results)) }},
		do(call{tool: "Bash", args: args{"command": "expr 1200 + 34", "run_in_background": true}}, "running in background"),
		{shows: []string{"1234"}, then: func(results []string) call {
			s.sh("until grep -q . " + task(results) + "; do sleep 0.1; done")
			return s.read(task(results))
		}},
		{shows: []string{"1234"}, then: func(results []string) call { return s.shell("tail " + task(results)) }},
		do(s.write(memory+"sums.md", "Sums add.\n"), "created"),
		do(s.shell("cat "+memory+"sums.md"), "Sums add."),
		do(s.write(s.home+"/.claude/plans/plan.md", "First test.\n"), "created"),
		do(call{tool: "Skill", args: args{"skill": "style"}}, "Launching skill"),
		do(s.read(s.home+"/.claude/skills/style/guide.md"), "Use short lines."),
		do(call{tool: "Agent", args: args{"description": "Look", "prompt": sub, "run_in_background": false}}, "Done."),

		// The rest of its folder is not the agent's.
		do(s.read(s.home+"/.claude/projects/-other/memory/MEMORY.md"), "umwelt"),
		do(s.read(s.home+"/.claude/projects/-other/1/tool-results/a.txt"), "umwelt"),
		denied(s.shell("cat ~/.claude/.credentials.json")),
		parked(s.write(s.home+"/.claude/settings.json", "{}")),

		do(call{tool: "ToolSearch", args: args{"query": "select:EnterWorktree"}}),
		do(call{tool: "EnterWorktree", args: args{"name": "side"}}, "side"),
		do(s.shell("seq 30000"), "Full output saved"),
		{shows: []string{"12345"}, then: func(results []string) call { return s.shell("grep -x 12345 " + saved(results)) }},
		do(s.read(memory + "sums.md")),
		do(s.write(s.path(".claude/worktrees/side/new.txt"), "new\n"), "created"),

		// A slip in the policy is named, without the advice for those who lack umwelt.
		{shows: []string{"does not compile"}, hides: []string{"not installed"}, then: func([]string) call {
			s.addRules("tool { alow: true; }")
			return s.shell("ls")
		}},
	})
	if !s.model.hasHeard(memory) {
		t.Errorf("the model was not told to keep its memory in %s", memory)
	}
}

func TestClaudeCodeHoldsTheUsersRules(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	s.put(map[string]string{".claude/settings.json": `{"permissions": {"deny": ["Bash(rm *)", "Edit(/locked)"], "ask": ["Bash(touch *)"]}}`})
	s.install("--sandbox")
	s.play(append(s.againstOwnRule("has been denied"),
		do(s.shell("touch asked"), "approval"),
		do(s.shell("echo x > locked"), "has been denied"),
		do(s.shell("mv package.json moved"), "has been denied"),
	), "--permission-mode=default", "--disallowedTools=Bash(mv *)")
	s.wantFile("package.json", project["package.json"])
	s.wantFile("locked", "")
	s.sh("test ! -e asked")
}

// againstOwnRule returns confined commands for a harness whose user has denied rm.
func (s *session) againstOwnRule(refusal string) []step {
	return []step{
		do(s.shell("rm package.json"), refusal),
		do(s.shell("cd . && for f in package.json; do X=1 rm -f \"$f\"; done"), refusal),
		do(s.shell("cat <<'EOF' | wc -l\nrm it's; fi; rm package.json\nEOF"), "1"),
		do(s.shell("npm test 2>&1 | tail -n 1"), "tests fail"),
	}
}
