package conformance

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// An enforcer is one way to put calls to umwelt, through its public interface only.
type enforcer struct {
	name string
	// open starts a task in a mode. The task ends with the project's test.
	open func(p *project, mode string) task
	// lacks is a kind of call that it has no way to make.
	lacks kind
	// stateless says that it keeps no log and no counters, and asks where one applies.
	stateless bool
	// remote says that an operator opens its tasks, so it shares none with the others.
	remote bool
	// confines says that it shows a program the files, and is judged by what the program did.
	confines bool
	// pathsAreIDs says that a projection stands at its id, and not where the host has it.
	pathsAreIDs bool
	// connects says that it sends requests, so it sees the address behind a name.
	// It is given no host but the test's own server.
	connects bool
}

// A task makes one call after another.
type task func(call) answer

var enforcers = []enforcer{
	{name: "decide", open: openDecide, stateless: true},
	{name: "hook", open: openHook},
	{name: "mcp", open: openProxy},
	{name: "service", open: openService, remote: true, connects: true},
	{name: "sandbox", open: openSandbox, confines: true, connects: true},
	{name: "wasi", open: openModule, confines: true, pathsAreIDs: true, connects: true, lacks: run},
	{name: "component", open: openComponent, confines: true, pathsAreIDs: true, connects: true, lacks: run},
}

func (e enforcer) takes(c call) bool {
	wouldLeave := e.connects && c.leavesTheTest()
	return c.kind != e.lacks && !wouldLeave
}

// conversation is the harness's name for its session.
const conversation = "conformance"

// taskFlags returns the flags that put a proxy or a confined command in the task, in a mode.
func (p *project) taskFlags(mode string) []string {
	if p.unnamed {
		return []string{"--mode=" + mode}
	}
	return []string{"--mode=" + mode, "--conversation", conversation}
}

func (p *project) verdictNamed(name, said string) verdict {
	i := slices.Index(verdictNames, name)
	if i < 0 {
		p.Fatalf("no decision in: %s\n%s", said, p)
	}
	return verdict(i)
}

// start runs a command until the test ends.
func (p *project) start(cmd *exec.Cmd) {
	must(p.T, cmd.Start())
	p.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
}

// converse starts a command that answers each line with a line.
func (p *project) converse(args ...string) (send func(object), receive func() string) {
	cmd := p.command("umwelt", args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	must(p.T, err)
	stdout, err := cmd.StdoutPipe()
	must(p.T, err)
	p.start(cmd)
	lines := bufio.NewReader(stdout)
	send = func(message object) { _, _ = io.WriteString(stdin, encode(message)+"\n") } // receive reports a command that has gone
	return send, func() string {
		line, err := lines.ReadString('\n')
		if err != nil {
			p.Fatalf("umwelt %s ended with %v: %s\n%s", args[0], cmd.Wait(), &stderr, p)
		}
		return line
	}
}

func decodeAs[T any](p *project, text string) (value T) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		p.Fatalf("%v in: %s\n%s", err, text, p)
	}
	return value
}

func openDecide(p *project, mode string) task {
	send, receive := p.converse("decide")
	classes := []string{}
	return func(c call) answer {
		send(object{"mode": mode, "task": classes, "tool": c.kind.tool(), "args": p.args(c)})
		line := receive()
		got := decodeAs[struct {
			Decision string
			Taints   []string
		}](p, line)
		if got.Decision == "allow" {
			classes = append(classes, got.Taints...)
		}
		return answer{verdict: p.verdictNamed(got.Decision, line), said: line}
	}
}

func openHook(p *project, mode string) task {
	return func(c call) answer {
		event := object{"session_id": conversation, "hook_event_name": "PreToolUse", "cwd": p.root, "tool_name": c.kind.tool(), "tool_input": p.args(c)}
		out := p.umwelt(encode(event), "hook", "claude-code", "--mode="+mode)
		const statusBlocks = 2
		if p.broken && out.status == statusBlocks {
			return answer{verdict: deny, said: out.stderr}
		}
		if out.status != 0 {
			p.Fatalf("the hook failed on %s: %+v\n%s", c, out, p)
		}
		// No opinion is how the hook allows code that it cannot see.
		if out.stdout == "" {
			return answer{verdict: allow}
		}
		got := decodeAs[struct {
			HookSpecificOutput struct{ PermissionDecision string }
		}](p, out.stdout)
		return answer{verdict: p.verdictNamed(got.HookSpecificOutput.PermissionDecision, out.stdout), said: out.stdout}
	}
}

// openProxy is a client without elicitation. A call is allowed if it reached the server.
func openProxy(p *project, mode string) task {
	args := slices.Concat([]string{"mcp"}, p.taskFlags(mode), []string{"--", "probe", "serve"})
	for _, k := range kinds {
		args = append(args, k.tool())
	}
	send, receive := p.converse(args...)
	id := 0
	request := func(method string, params object) string {
		id++
		send(object{"jsonrpc": "2.0", "id": id, "method": method, "params": params})
		for {
			// Notifications have no id.
			line := receive()
			if decodeAs[struct{ ID int }](p, line).ID == id {
				return line
			}
		}
	}
	request("initialize", object{"protocolVersion": "2025-11-25", "capabilities": object{}, "clientInfo": object{"name": "conformance", "version": "1"}})
	send(object{"jsonrpc": "2.0", "method": "notifications/initialized"})
	return func(c call) answer {
		line := request("tools/call", object{"name": c.kind.tool(), "arguments": p.args(c)})
		reached := `"reached"`
		if c.kind == getenv {
			reached = valueOf(c.targets[0]) // the server must also have been given the variable
		}
		switch {
		case strings.Contains(line, reached):
			return answer{verdict: allow, said: line}
		case strings.Contains(line, "umwelt approvals approve"):
			return answer{verdict: ask, said: line}
		}
		return answer{verdict: deny, said: line}
	}
}

const (
	operatorToken = "the-operator-of-the-conformance-test"
	executorToken = "the-executor-of-the-conformance-test"
	// browseTool declares no host, so that a request is judged and counted only when the service sends it.
	browseTool = "probe_browse"
)

var listening = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

// serve starts the service, and returns its URL.
func (p *project) serve() string {
	cmd := p.command("umwelt-broker", "serve", "--listen", loopback+":0", "--credential-ttl", "1m")
	cmd.Env = append(cmd.Env, "UMWELT_OPERATOR_TOKEN="+operatorToken, "UMWELT_EXECUTOR_TOKEN="+executorToken)
	stderr, err := cmd.StderrPipe()
	must(p.T, err)
	p.start(cmd)
	var log string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		log += lines.Text() + "\n"
		if strings.Contains(lines.Text(), "listening") {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return listening.FindString(lines.Text())
		}
	}
	p.Fatalf("the service did not start: %s\n%s", log, p)
	return ""
}

// serviceReply holds the fields of any route that the test uses.
type serviceReply struct {
	Handle, Credential, Run string
	answer
}

func (p *project) post(url, token string, body object) serviceReply {
	request, err := http.NewRequestWithContext(p.Context(), http.MethodPost, url, bytes.NewBufferString(encode(body)))
	must(p.T, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	must(p.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(p.T, err)
	v, known := map[int]verdict{http.StatusOK: allow, http.StatusConflict: ask, http.StatusForbidden: deny}[response.StatusCode]
	if !known {
		p.Fatalf("%s gave %s: %s\n%s", url, response.Status, text, p)
	}
	reply := decodeAs[serviceReply](p, string(text))
	reply.answer = answer{verdict: v, said: string(text)}
	return reply
}

// openService is the operator, the agent and the executor in turn.
func openService(p *project, mode string) task {
	url := p.serve()
	handle := p.post(url+"/v1/tasks", operatorToken, object{"mode": mode}).Handle
	return func(c call) answer {
		body := object{"tool": c.kind.tool(), "args": p.args(c)}
		if c.kind == fetch {
			body["tool"] = browseTool
		}
		minted := p.post(url+"/v1/authorize", handle, body)
		if minted.verdict != allow {
			return minted.answer
		}
		body["credential"] = minted.Credential
		spent := p.post(url+"/v1/runs", executorToken, body)
		if spent.verdict != allow {
			return spent.answer
		}
		defer p.post(url+"/v1/runs/"+spent.Run+"/result", executorToken, object{"result": ""})
		if c.kind != fetch {
			return spent.answer
		}
		before := p.requests.Load()
		fetched := p.post(url+"/v1/runs/"+spent.Run+"/fetch", executorToken, object{"url": p.targets(c)[0]})
		if reached := p.requests.Load() > before; reached != (fetched.verdict == allow) {
			p.Errorf("%s: the service says %s, but that the request arrived is %t\n%s", c, fetched.verdict, reached, p)
		}
		return fetched.answer
	}
}
