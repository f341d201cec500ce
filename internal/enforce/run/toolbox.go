package run

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi"
)

const (
	// commandTool is the tool that runs a component which is a command.
	commandTool   = "run"
	commandSchema = `{"type":"object","properties":{"args":{"type":"array","items":{"type":"string"}},"stdin":{"type":"string"}},"additionalProperties":false}`
	// maxOutput is how much of each of a command's outputs a result can hold.
	maxOutput = 8 << 20
)

// Toolbox offers a component's functions as MCP tools. Each call gets a new instance in a
// new process, so nothing that one call has learnt or broken reaches the next.
type Toolbox struct {
	gate   *gate.Gate
	argv   []string
	dir    string
	stderr io.Writer
	binary *wasi.Binary
	tools  []*mcp.Tool
	// runsCommand says that commandTool is not one of the component's own functions.
	runsCommand bool

	// spare gets a runtime that is compiled and sealed ahead of the next call. It has had no input.
	spare chan prepared
	ctx   context.Context
	stop  context.CancelFunc
}

type prepared struct {
	runtime *wasi.Runtime
	err     error
}

// OpenToolbox reads the component that argv names. It must be closed. What the component
// prints goes to stderr, which must be safe for concurrent use.
func OpenToolbox(ctx context.Context, g *gate.Gate, argv []string, stderr io.Writer) (_ *Toolbox, err error) {
	t := &Toolbox{gate: g, argv: argv, stderr: stderr, spare: make(chan prepared, 1)}
	if t.dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	if t.binary, err = wasi.Load(argv[0]); err != nil {
		return nil, err
	}
	if !t.binary.IsComponent() {
		return nil, fmt.Errorf("%s is a preview 1 module, whose functions have no types to make tools of; build it as a component", argv[0])
	}
	runtime, err := startRuntime(ctx, g, t.binary, true)
	if err != nil {
		return nil, notStartable(argv[0], err)
	}
	if err := cmp.Or(runtime.Lacking(), t.list(runtime)); err != nil {
		runtime.Close()
		return nil, notStartable(argv[0], err)
	}
	t.ctx, t.stop = context.WithCancel(ctx)
	go func() { t.spare <- t.compile(runtime) }()
	return t, nil
}

func (t *Toolbox) list(runtime *wasi.Runtime) error {
	for _, f := range runtime.World.Exports {
		if f.Unusable != "" {
			fmt.Fprintf(t.stderr, "umwelt: the function %q is left out: %s\n", f.Name, f.Unusable)
			continue
		}
		tool := &mcp.Tool{Name: f.Name, Description: f.Name + ": " + f.Signature, InputSchema: f.Input}
		if f.Output != nil {
			tool.OutputSchema = f.Output
		}
		t.tools = append(t.tools, tool)
	}
	nameTaken := slices.ContainsFunc(t.tools, func(tool *mcp.Tool) bool { return tool.Name == commandTool })
	t.runsCommand = runtime.World.IsCommand && !nameTaken
	if t.runsCommand {
		t.tools = append(t.tools, &mcp.Tool{
			Name: commandTool, Description: "Run the command " + filepath.Base(t.argv[0]) + ", and return its output.", InputSchema: json.RawMessage(commandSchema),
		})
	}
	if len(t.tools) == 0 {
		return errors.New("it exports no function that can be a tool; see `umwelt inspect`")
	}
	return nil
}

func (t *Toolbox) compile(runtime *wasi.Runtime) prepared {
	if err := runtime.Compile(t.ctx); err != nil {
		runtime.Close()
		return prepared{err: err}
	}
	return prepared{runtime: runtime}
}

func (t *Toolbox) prepare() {
	runtime, err := startRuntime(t.ctx, t.gate, t.binary, true)
	if err != nil {
		t.spare <- prepared{err: err}
		return
	}
	t.spare <- t.compile(runtime)
}

// Close ends the spare runtime.
func (t *Toolbox) Close() {
	t.stop()
	spare := <-t.spare
	if spare.err == nil {
		spare.runtime.Close()
	}
}

// Tools returns the tools.
func (t *Toolbox) Tools() []*mcp.Tool { return t.tools }

// Call runs a tool as a call that the gate has let through. Whatever goes wrong with it is a result for the model to see.
func (t *Toolbox) Call(ctx context.Context, run *gate.Run, name string, args json.RawMessage) *mcp.CallToolResult {
	answer := &mcp.CallToolResult{Content: []mcp.Content{}}
	var spare prepared
	select {
	case spare = <-t.spare:
		go t.prepare()
	case <-ctx.Done():
		spare.err = context.Cause(ctx)
	}
	if spare.err == nil {
		spare.err = t.call(ctx, spare.runtime, run, name, args, answer)
		go spare.runtime.Close()
	}
	if spare.err != nil {
		answer.IsError = true
		say(answer, spare.err.Error())
	}
	return answer
}

func say(answer *mcp.CallToolResult, text string) {
	if text != "" {
		answer.Content = append(answer.Content, &mcp.TextContent{Text: text})
	}
}

func (t *Toolbox) call(ctx context.Context, runtime *wasi.Runtime, run *gate.Run, name string, args json.RawMessage, answer *mcp.CallToolResult) (err error) {
	network, log := egress.New(run), t.gate.Scrubber().Writer(t.stderr)
	defer log.Close()
	opts := wasi.Options{Run: run, Network: network, Argv: t.argv, Dir: t.dir, Stdout: log, Stderr: log}
	var stdout, stderr captured
	isCommand := t.runsCommand && name == commandTool
	if isCommand {
		opts.Stdout, opts.Stderr = &stdout, &stderr
		err = readCommand(args, &opts)
	} else {
		_, err = runtime.Choose(ctx, name, args)
	}
	if err != nil {
		return fmt.Errorf("the arguments do not fit: %w", err)
	}
	result, err := runtime.Run(ctx, opts)
	if err != nil {
		return err
	}
	answer.IsError = result.Status != 0
	say(answer, string(stdout))
	say(answer, string(stderr))
	c := result.Exceeded
	switch {
	case c.Set():
		say(answer, fmt.Sprintf("the tool was killed: it passed its %s of %s (%s)", c.Name, c.Text, c.Source))
	case result.Failure != "":
		say(answer, "the tool failed: "+result.Failure)
	case len(result.Value) > 0:
		err = sayValue(answer, result.Value)
	case answer.IsError:
		say(answer, fmt.Sprint("the tool failed, with status ", result.Status))
	case t.hasOutput(name):
		err = errors.New("the tool exited without a result")
	}
	say(answer, strings.TrimSpace(gate.Report(run.Refusals())+network.Report()))
	return err
}

func (t *Toolbox) hasOutput(name string) bool {
	return slices.ContainsFunc(t.tools, func(tool *mcp.Tool) bool { return tool.Name == name && tool.OutputSchema != nil })
}

// sayValue gives a string as it is, and any other value as JSON.
func sayValue(answer *mcp.CallToolResult, value json.RawMessage) error {
	if !json.Valid(value) {
		return errors.New("the tool's result is not JSON")
	}
	text := string(value)
	_ = json.Unmarshal(value, &text) // it changes text only for a string
	say(answer, text)
	if !answer.IsError {
		answer.StructuredContent = map[string]json.RawMessage{"result": value}
	}
	return nil
}

func readCommand(args json.RawMessage, opts *wasi.Options) error {
	var given struct {
		Args  []string `json:"args"`
		Stdin string   `json:"stdin"`
	}
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&given)
	opts.Argv, opts.Stdin = slices.Concat(opts.Argv, given.Args), strings.NewReader(given.Stdin)
	return err
}

// captured is an output that fails once it is too long for a result.
type captured []byte

func (c *captured) Write(data []byte) (int, error) {
	if len(*c)+len(data) > maxOutput {
		return 0, fmt.Errorf("it is over %d MiB", maxOutput>>20)
	}
	*c = append(*c, data...)
	return len(data), nil
}
