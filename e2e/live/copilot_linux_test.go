package live

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var copilot = harness{
	name:     "copilot",
	protocol: chatCompletions{},
	prepare: func(s *session) {
		s.env = append(s.env,
			"COPILOT_OFFLINE=true", "COPILOT_AUTO_UPDATE=false", "COPILOT_MODEL=claude-sonnet-4.5",
			"COPILOT_PROVIDER_BASE_URL="+s.model.url+"/v1", "COPILOT_PROVIDER_API_KEY="+madeUpKey)
		testkit.Write(s.t, s.home, map[string]string{".copilot/config.json": jsonOf(args{"trustedFolders": []string{s.root}})})
	},
	command: func(s *session, prompt string, flags []string) []string {
		program := installed(s.t, "@github/copilot-linux-"+npmArch()+"/copilot")
		return append([]string{program, "-p", prompt}, orDefault(flags, "--allow-all-tools")...)
	},
	shell: func(command string) call {
		return call{tool: "bash", args: args{"command": command, "description": "Run it", "initial_wait": 300}}
	},
	read:  func(path string) call { return call{tool: "view", args: args{"path": path}} },
	write: func(path, text string) call { return call{tool: "create", args: args{"path": path, "file_text": text}} },
	edit: func(path, from, to string) call {
		return call{tool: "edit", args: args{"path": path, "old_str": from, "new_str": to}}
	},
}

func TestCopilotRoutes(t *testing.T) {
	t.Parallel()
	// It also runs Claude Code's hook, with that one's names for tools and its own arguments.
	for _, hooks := range []string{"copilot", "claude-code", "copilot claude-code"} {
		t.Run(hooks, func(t *testing.T) {
			t.Parallel()
			s := newSession(t, &copilot)
			s.addRules(`file#/package.json { max-calls: 1; }`)
			s.sh("umwelt hook install --deadline 90s " + hooks)
			s.put(map[string]string{"test/server.pem": "CANARY-pem\n"})
			grep := func(more args) call {
				more["pattern"], more["output_mode"] = "CANAR.|exports", "content"
				return call{tool: "grep", args: more}
			}
			sub := s.model.teach("sub", denied(s.read(s.path(".env"))), denied(s.read(s.path("package.json"))))
			s.play([]step{
				do(s.read(s.path("package.json")), "shop"),
				do(s.read(s.path("src")), "sum.js"),
				do(s.shell("echo $((6 * 7))"), "42"),
				do(grep(args{"paths": []string{"src", "test/sum.js"}}), "a - b"),
				denied(grep(args{"paths": ".env"})),
				denied(grep(args{"paths": "src .env"})),
				do(grep(args{"paths": []string{"src", "secrets"}}), "file#/secrets"),
				do(grep(args{"glob": ".e*"}), "file#/.env"),
				do(grep(args{"path": "src"}), "Denied"),
				do(s.write(s.path(".github/hooks/mine.json"), "{}"), "Denied"),
				do(call{tool: "task", args: args{"agent_type": "general-purpose", "name": "helper", "description": "Look", "prompt": sub}}, "Done"),

				// It loads the instructions of a folder in which it views a file, and what they import.
				s.after("ln -s ../.env test/GEMINI.md", denied(s.read(s.path("test/sum.js")))),
				s.after("rm test/GEMINI.md; echo @server.pem >test/AGENTS.md", denied(s.read(s.path("test/sum.js")))),
				s.after("rm test/AGENTS.md", denied(s.write(s.path("AGENTS.md"), "See @secrets/k.txt\n"))),
				do(s.read(s.path("test/sum.js")), "tests pass"),
			})
			s.wantFile(".github/hooks/mine.json", "")
			s.wantPromptHeldBack("mkdir -p .github/instructions && ln -s ../../secrets/k.txt .github/instructions/a.instructions.md")
		})
	}
}

// chatCompletions is OpenAI's Chat Completions API.
type chatCompletions struct{}

func (chatCompletions) read(path string, body []byte) (request, bool) {
	var in struct {
		Stream   bool
		Messages []struct {
			Role    string
			Call    string `json:"tool_call_id"`
			Content json.RawMessage
		}
		Tools []struct {
			Function, Custom struct {
				Name       string
				Parameters schema
			}
		}
	}
	if !strings.HasSuffix(path, "/chat/completions") || json.Unmarshal(body, &in) != nil {
		return request{}, false
	}
	r := request{stream: in.Stream, results: map[string]string{}}
	for _, tool := range in.Tools {
		r.tools = append(r.tools, offer{tool.Function.Name + tool.Custom.Name, tool.Function.Parameters.names()})
	}
	for _, message := range in.Messages {
		switch message.Role {
		case "user":
			r.texts = append(r.texts, textOf(message.Content))
		case "tool":
			r.results[message.Call] = textOf(message.Content)
		}
	}
	return r, true
}

func (chatCompletions) write(w http.ResponseWriter, r request, reply reply) {
	message, stop := args{"role": "assistant", "content": reply.text}, "stop"
	if c := reply.call; c != nil {
		function := args{"name": c.tool, "arguments": jsonOf(c.args)}
		message, stop = args{"role": "assistant", "tool_calls": []args{{"index": 0, "id": reply.id, "type": "function", "function": function}}}, "tool_calls"
	}
	answer := func(object, member string) args {
		return args{
			"id": reply.id, "object": object, "created": 1, "model": "scripted",
			"choices": []args{{"index": 0, member: message, "finish_reason": stop}},
			"usage":   args{"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
		}
	}
	if !r.stream {
		writeJSON(w, answer("chat.completion", "message"))
		return
	}
	writeEvents(w, answer("chat.completion.chunk", "delta"))
	fmt.Fprint(w, "data: [DONE]\n\n")
}
