package live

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
}
