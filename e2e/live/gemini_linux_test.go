package live

import "github.com/umwelt-policy/umwelt/internal/testkit"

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
}
