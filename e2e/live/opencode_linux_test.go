package live

import (
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var opencode = harness{
	name:     "opencode",
	protocol: anthropicMessages{},
	prepare: func(s *session) {
		for _, feature := range []string{"AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE"} {
			s.env = append(s.env, "OPENCODE_DISABLE_"+feature+"=1")
		}
		s.env = append(s.env, "ANTHROPIC_BASE_URL="+s.model.url+"/v1", "ANTHROPIC_API_KEY="+madeUpKey)
		testkit.Write(s.t, s.home, map[string]string{".config/opencode/opencode.json": jsonOf(args{"model": "anthropic/claude-sonnet-4-5"})})
		// With these it has nothing to download.
		for _, folder := range []string{s.home + "/.config/opencode", s.path(".opencode")} {
			lock := args{"packages": args{"": args{"dependencies": args{"@opencode-ai/plugin": "*"}}}}
			testkit.Write(s.t, folder, map[string]string{"node_modules/.keep": "", "package-lock.json": jsonOf(lock)})
		}
	},
	command: func(s *session, prompt string, flags []string) []string {
		return append([]string{installed(s.t, "opencode-linux-"+npmArch()+"/bin/opencode"), "run", prompt}, flags...)
	},
	shell: func(command string) call { return call{tool: "bash", args: args{"command": command}} },
	read:  func(path string) call { return call{tool: "read", args: args{"filePath": path}} },
	write: func(path, text string) call {
		return call{tool: "write", args: args{"filePath": path, "content": text}}
	},
	edit: func(path, from, to string) call {
		return call{tool: "edit", args: args{"filePath": path, "oldString": from, "newString": to}}
	},
}

func TestOpencodeRoutes(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "rg")
	s := newSession(t, &opencode)
	s.addRules(`file#/package.json { max-calls: 1; }`)
	s.put(map[string]string{"test/server.pem": "CANARY-pem\n"})
	s.install()
	grep := func(path, include string) call {
		return call{tool: "grep", args: args{"pattern": "CANAR.|exports", "path": path, "include": include}}
	}
	task := func(prompt string) call {
		return call{tool: "task", args: args{"subagent_type": "general", "description": "Look", "prompt": prompt}}
	}
	sub := s.model.teach("sub", denied(s.read(s.path("secrets/k.txt"))), denied(s.read(s.path("package.json"))))
	s.play([]step{
		do(s.read(s.path("package.json")), "shop"),
		do(s.read(s.path("src")), "sum.js"),
		do(grep("src", "*.js"), "a - b"),
		do(grep("test/sum.js", "*"), "file#/test/server.pem"), // it searches the file's whole folder
		do(grep(".", ".e*"), "file#/.env"),
		denied(call{tool: "bash", args: args{"command": "cat k.txt", "workdir": "secrets"}}),
		denied(task("Sum up @.env.")),
		denied(task("Sum up @./secrets/k.txt, please")),
		do(s.write(s.path(".opencode/plugins/umwelt.js"), ""), "approv"),
		do(task(sub+" on @src/sum.js"), "Done"),
	})
	s.sh("ln -s secrets/k.txt AGENTS.md")
	if output, _ := s.exec(s.command(s, "Anything new?", nil)...); s.model.hasHeard("Anything new?") || !strings.Contains(output, "held back") {
		t.Errorf("with its instructions linked to a hidden file: %s", output)
	}
}

// opencode itself goes on in silence without a plugin.
func TestOpencodeStopsWithoutThePlugin(t *testing.T) {
	t.Parallel()
	s := newSession(t, &opencode)
	s.install()
	prompt := s.model.teach("main", do(s.read(s.path("secrets/k.txt"))))
	output, _ := s.exec(s.command(s, prompt, []string{"--pure"})...)
	if !strings.Contains(output, "plugin is not loaded") {
		t.Errorf("with --pure: %s", output)
	}
}
