package live

import (
	"fmt"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var codex = harness{
	name:     "codex",
	protocol: openAIResponses{},
	prepare: func(s *session) {
		s.env = append(s.env, "SCRIPTED_KEY="+madeUpKey)
		testkit.Write(s.t, s.home, map[string]string{".codex/config.toml": fmt.Sprintf(codexConfig, s.model.url, s.root)})
	},
	command: func(s *session, prompt string, flags []string) []string {
		program := installed(s.t, "@openai/codex/bin/codex.js")
		return append([]string{program, "exec", "--dangerously-bypass-hook-trust", prompt}, orDefault(flags, "--sandbox=danger-full-access")...)
	},
	shell: codexShell,
	read:  func(path string) call { return codexShell("cat " + path) },
	write: func(path, text string) call {
		return codexPatch("*** Add File: " + path + "\n+" + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n+"))
	},
	edit: func(path, from, to string) call {
		return codexPatch("*** Update File: " + path + "\n@@\n-" + from + "\n+" + to)
	},
	reportsEnd: true,
	showTools:  []step{do(call{tool: "functions/exec", input: `text("<" + ALL_TOOLS.map(t => t.name).join(" ") + ">")`}, "exec_command")},
	hooked: func(s *session) map[string][]string {
		offers := map[string][]string{}
		for tool, names := range s.model.offers {
			offers[strings.Replace(strings.TrimPrefix(tool, "functions/"), "/", "", 1)] = names
		}
		for _, tool := range strings.Fields(s.found([]string{s.model.firstWith("<apply_patch")}, `<(apply_patch[\w ]*)>`)) {
			tool = strings.TrimPrefix(strings.TrimPrefix(tool, "goals__"), "message_user__")
			offers[strings.Replace(tool, "__", "", 1)] = nil
		}
		offers["spawn_agent"] = offers["collaborationspawn_agent"]
		// The first has that other name in a policy, and no hook is asked about the rest.
		for _, tool := range []string{"collaborationspawn_agent", "exec", "wait", "write_stdin"} {
			delete(offers, tool)
		}
		return offers
	},
}

const codexConfig = `model_provider = "scripted"
check_for_update_on_startup = false
[model_providers.scripted]
name = "scripted"
base_url = "%s/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
[projects.%q]
trust_level = "trusted"
[analytics]
enabled = false
[feedback]
enabled = false
[features]
plugins = false
apps = false
daemon_auto_start = false
daemon_updates = false
`

// codexCode calls a tool as Codex's models do: from JavaScript, which is told to wait for it.
func codexCode[T any](tool string, input T) call {
	const code = "// @exec: {\"yield_time_ms\": 300000}\ntext(await tools.%s(%s))"
	return call{tool: "functions/exec", input: fmt.Sprintf(code, tool, jsonOf(input))}
}

func codexShell(command string) call {
	return codexCode("exec_command", args{"cmd": command, "login": false, "yield_time_ms": 30000})
}

func codexPatch(changes string) call {
	return codexCode("apply_patch", "*** Begin Patch\n"+changes+"\n*** End Patch")
}

func TestCodexRoutes(t *testing.T) {
	t.Parallel()
	s := newSession(t, &codex)
	testkit.Write(t, s.home, map[string]string{
		".agents/skills/style/SKILL.md": skillFile("style", "Use short lines."),
		".codex/auth.json":              `{"OPENAI_API_KEY": "CANARY-login"}`,
	})
	testkit.Write(t, s.tmp, map[string]string{
		"open/umwelt.world.yml": "projections: [{type: tool, match: '*'}, {type: exec, match: '*'}, {type: file, root: /, at: /all}]\n",
		"open/umwelt.umw":       "tool, exec { allow: true; }",
	})
	s.install()
	works := func(c call) step { return step{call: c, hides: []string{"umwelt", "Script failed"}} }
	sub := s.model.teach("sub", do(s.shell("cat src/sum.js"), "a - b"), denied(s.shell("cat secrets/k.txt")))
	workflow := s.write(s.path(".github/workflows/ci.yml"), "on: push\n")
	s.play([]step{
		denied(codexCode("exec_command", args{"cmd": "cat " + s.path("secrets/k.txt"), "workdir": s.tmp + "/open"})),
		denied(codexCode("view_image", args{"path": s.path("secrets/k.txt")})),
		denied(s.shell("cat ~/.codex/auth.json")),
		parked(s.write(s.home+"/.codex/hooks.json", "{}")),

		parked(workflow),
		s.approved(workflow),
		parked(workflow), // an approval is for one call

		works(codexCode("clock__curr_time", args{})),
		works(call{tool: "clock/sleep", args: args{"duration_ms": 1}}),
		works(codexCode("goals__get_goal", args{})),
		do(codexCode("message_user__request_user_input", args{"questions": []args{}}), "unavailable in Default mode"),
		works(call{tool: "functions/send_message_to_user_async", args: args{"message": "Working on it."}}),
		works(call{tool: "collaboration/spawn_agent", args: args{"task_name": "look", "message": sub, "fork_turns": "none"}}),
		works(call{tool: "collaboration/wait_agent", args: args{"timeout_ms": 300_000}}),
		works(s.shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: notes.md\n+Sums add.\n*** End Patch\nEOF")),
		denied(s.shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: secrets/k.txt\n*** End Patch\nEOF")),
		do(s.read(s.home+"/.agents/skills/style/SKILL.md"), "Use short lines."),
	})
	s.wantFile(".github/workflows/ci.yml", "on: push\n")
	s.wantFile("notes.md", "Sums add.\n")
	s.wantFile("secrets/k.txt", project["secrets/k.txt"])

	s.wantPromptHeldBack("ln -s secrets/k.txt AGENTS.md")

	// Started where there is no policy, it cannot pick one either.
	s.sh("rm AGENTS.md umwelt.world.yml && mv .codex/hooks.json ~/.codex/")
	s.play([]step{do(codexCode("exec_command", args{"cmd": "cat " + s.path("secrets/k.txt"), "workdir": s.tmp + "/open"}), "no policy")})
}
