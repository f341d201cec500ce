package live

import (
	"fmt"
	"strings"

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
