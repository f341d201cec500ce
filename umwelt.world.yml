# What exists for an agent that works on umwelt. umwelt.umw says what it may do.
harnesses: [claude-code, codex, gemini, cursor, copilot, opencode, mcp-filesystem]   # their built-in tools
modes: [build, review]

discover:
  - {matcher: filesystem, root: "."}

projections:
  # Any of these exists. The policy asks about those that it does not name.
  - {type: tool, match: "*"}
  - {type: skill, match: "*"}
  - {type: exec, match: "*"}
  - {type: network, match: "*"}
  - {type: env, match: "*"}
  # Git's own folder, and what git ignores.
  - {type: file, root: "."}
  # The packs make exceptions for these classes. A key in a dependency is no secret.
  - {type: file, match: "**/{node_modules,vendor,site-packages}/", classes: [dependency]}
  - {type: file, match: "**/{testdata,fixtures}/", classes: [fixture]}
  - {type: file, match: "*.{go,py,pyc,js,ts,tsx,rs,java,kt,class,rb}", classes: [code]}
  # The rest of the disk. The packs know it by these names.
  - {type: file, root: "/tmp", at: /.temporary, classes: [temporary]}
  - {type: file, root: "~", at: /.home}
  - {type: file, root: "/", at: /.outside}
  # Claude Code's plans, and its memory, saved output and background tasks for this project.
  - {type: file, root: "~/.claude/plans", at: /.plans}
  - {type: file, root: "~claude-code-memory", at: /.harness/claude-memory}
  - {type: file, root: "~claude-code-sessions", at: /.harness/claude-sessions, match: "/*/{tool-results,subagents,workflows}/"}
  - {type: file, root: "~claude-code-temporary", at: /.harness/claude-temporary, match: "/*/{tasks,scratchpad}/"}
  # Gemini CLI's saved output, memory and plans for this project.
  - {type: file, root: "~gemini", at: /.harness/gemini, match: "/{tool-outputs,memory,plans,*/plans}/"}

fixed:
  "exec#sudo": {allow: false}
