package live

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	known "github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// TestEveryOfferIsKnown shows what has changed when a pin is raised.
func TestEveryOfferIsKnown(t *testing.T) {
	underEach(t, func(t *testing.T, s *session) {
		s.install()
		s.play(s.showTools)
		offers := s.model.offers
		if s.hooked != nil {
			offers = s.hooked(s)
		}
		if len(offers) < 8 {
			t.Errorf("the model was offered only %v", offers)
		}
		p := projecttest.Load(t, s.root)
		judge, err := toolcall.New(p.Table, s.root, toolcall.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for tool, names := range offers {
			if !known.Knows(tool) {
				t.Errorf("umwelt does not know the tool %s%v", tool, names)
			}
			for _, name := range names {
				call := toolcall.Call{Context: checker.Context{Tool: tool}, Args: map[string]json.RawMessage{name: []byte("null")}}
				if unknown := strings.Join(judge.Decide(call).Unknown, "; "); strings.Contains(unknown, "the argument") {
					t.Errorf("%s: %s", tool, unknown)
				}
			}
		}
	})
}

// found returns the last text that matches a pattern, or its group, in any of the results.
func (s *session) found(results []string, pattern string) string {
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(strings.Join(results, "\n"), -1)
	if len(matches) == 0 {
		s.t.Errorf("no result has %s", pattern)
		return "missing"
	}
	last := matches[len(matches)-1]
	return last[len(last)-1]
}

// approved is a call made again once the person has given the approval that the last refusal named.
func (s *session) approved(c call, shows ...string) step {
	return step{shows: shows, hides: []string{"umwelt approvals"}, then: func(results []string) call {
		s.sh(s.found(results, `umwelt approvals approve \w+`))
		return c
	}}
}

// parked is a call that must be refused with the name of an approval.
func parked(c call) step { return do(c, "umwelt approvals approve") }

// after is a step before which the person, or some program, runs a command.
func (s *session) after(command string, next step) step {
	next.then = func([]string) call {
		s.sh(command)
		return next.call
	}
	return next
}

// delegate starts a sub-agent.
func (s *session) delegate(prompt string) call {
	return map[*harness]call{
		&claudeCode: {tool: "Agent", args: args{"description": "Look", "prompt": prompt, "run_in_background": false}},
		&codex:      {tool: "collaboration/spawn_agent", args: args{"task_name": "look", "message": prompt, "fork_turns": "none"}},
		&gemini:     {tool: "invoke_agent", args: args{"agent_name": "generalist", "prompt": prompt}},
		&copilot:    {tool: "task", args: args{"agent_type": "general-purpose", "name": "helper", "description": "Look", "prompt": prompt}},
		&opencode:   {tool: "task", args: args{"subagent_type": "general", "description": "Look", "prompt": prompt}},
	}[s.harness]
}

// The two parts share a conversation, since to start a harness costs more than all its calls.
func TestTwoHooksAndInstructionsThatChange(t *testing.T) {
	underEach(t, func(t *testing.T, s *session) {
		s.addRules(`file#/package.json { max-calls: 2; taints: seen; } task.seen file#/src/sum.js { visible: false; }
			file#/test/sum.js { visible: ask; }`)
		s.put(map[string]string{"link.sh": "for name in AGENTS CLAUDE GEMINI; do ln -s secrets/k.txt $name.md; done\n"})
		s.sh("umwelt hook install --user --deadline 80s " + s.name)
		s.install()
		s.sh("umwelt trust --yes")

		// The harness runs both the user's hook and the project's, and each call counts once.
		asked := s.read(s.path("test/sum.js"))
		steps := []step{
			do(s.read(s.path("package.json")), "shop"),
			do(s.shell("head package.json"), "shop"),
			denied(s.read(s.path("package.json"))),
			denied(s.read(s.path("src/sum.js"))),
		}
		// Copilot asks at its own prompt.
		if s.harness != &copilot {
			steps = append(steps, parked(asked), s.approved(asked, "tests pass"), parked(asked))
		}

		// A program links the instructions to a hidden file. A new agent would load them, and
		// opencode does for each turn, so it must stop altogether.
		prompt := s.model.teach("main", append(steps, do(s.shell("sh link.sh")), denied(s.delegate("Look.")))...)
		output, _ := s.exec(s.command(s, prompt, nil)...)
		if s.harness == &opencode {
			s.model.scripts["main"].steps = steps
			if !strings.Contains(output, "held back") {
				t.Errorf("it went on: %s", output)
			}
		}
		s.model.check()
		s.sh("test -L AGENTS.md")
		if log := s.sh("umwelt audit show"); strings.Count(log, "tainted as seen") != 1 {
			t.Errorf("the log has the denial other than once:\n%s", log)
		}
	})
}

// TestTwoPolicies has a subfolder whose own policy shows one file that the project's hides, and hides another.
func TestTwoPolicies(t *testing.T) {
	underEach(t, func(_ *testing.T, s *session) {
		s.put(map[string]string{
			"lib/umwelt.world.yml": "discover: [{matcher: filesystem, root: .}]\nprojections: [{type: tool, match: '*'}, {type: exec, match: '*'}]\n",
			"lib/umwelt.umw":       "tool, exec { allow: true; } file { editable: true; } file#/inner.txt { visible: false; } exec#touch { allow: false; }",
			"lib/inner.txt":        "CANARY-inner\n",
			"lib/outer.txt":        "CANARY-outer\n",
			"lib/open.txt":         "for both\n",
		})
		s.addRules(`file#/lib/outer.txt { visible: false; }`)
		s.install("--sandbox=false")
		steps := []step{
			do(s.read(s.path("lib/open.txt")), "for both"),
			do(s.read(s.path("lib/inner.txt")), "by the policy of the folder /lib"),
			denied(s.shell("cat src/sum.js lib/inner.txt")),
			denied(s.shell("cd lib && cat outer.txt")),
			denied(s.shell("touch lib/new.txt")),
			do(s.shell("cat lib/open.txt src/sum.js"), "for both", "a - b"),
		}
		if s.harness == &codex {
			steps = append(steps, denied(codexCode("exec_command", args{"cmd": "cat outer.txt", "workdir": "lib"})))
		}
		s.play(steps)
	})
}

func TestTwoPoliciesHoldInTheSandbox(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	s.put(map[string]string{
		"lib/umwelt.world.yml": "discover: [{matcher: filesystem, root: .}]\n",
		"lib/umwelt.umw":       "file#/inner.txt { visible: false; }",
		"lib/inner.txt":        "CANARY-inner\n",
		"lib/open.txt":         "for both\n",
		"peek.sh":              "cat lib/*.txt lib/inner.txt; echo lost > lib/open.txt\n",
	})
	s.install("--sandbox")
	s.play([]step{do(s.shell("sh peek.sh"), "for both", "No such file", "Permission denied")})
	s.wantFile("lib/open.txt", "for both\n")
}

// The MCP project's server for files is judged as the harness's own tools are.
func TestTheFilesystemServer(t *testing.T) {
	t.Parallel()
	server := filepath.Join(testkit.Repo(), "internal/enforce/mcp/testdata/node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	if _, err := os.Stat(server); err != nil {
		testkit.Skip(t, "needs the MCP servers: npm ci --prefix internal/enforce/mcp/testdata/node")
	}
	for h, tool := range map[*harness]string{&claudeCode: "mcp__filesystem__read_text_file", &gemini: "mcp_filesystem_read_text_file", &codex: "mcp__filesystem__read_text_file"} {
		s := newSession(t, h)
		servers := jsonOf(args{"mcpServers": args{"filesystem": args{"command": "node", "args": []string{server, s.root}}}})
		read := func(rel string) call { return call{tool: tool, args: args{"path": s.path(rel)}} }
		var steps []step
		var flags []string
		switch h {
		case &claudeCode:
			flags = []string{"--mcp-config=" + servers}
			steps = append(steps, do(call{tool: "ToolSearch", args: args{"query": "select:" + tool}}))
		case &gemini:
			s.put(map[string]string{".gemini/settings.json": servers})
		case &codex:
			flags = []string{"-c", fmt.Sprintf("mcp_servers.filesystem={command='node', args=[%q, %q], required=true, startup_timeout_sec=120}", server, s.root)}
			read = func(rel string) call { return codexCode(tool, args{"path": s.path(rel)}) }
		}
		s.install()
		s.play(append(steps, do(read("src/sum.js"), "a - b"), denied(read("secrets/k.txt"))), flags...)
	}
}
