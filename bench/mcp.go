package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// serverArgument, with a number of tools, makes this program an MCP server.
const serverArgument = "mcp-server"

// serveMCP answers on standard output. Each of its tools returns a text of the size that it is asked for.
func serveMCP(tools string) error {
	count, err := strconv.Atoi(tools)
	if err != nil {
		return err
	}
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf(`{"name":"tool%d","description":%q,"inputSchema":{"type":"object","properties":{`+
			`"size":{"type":"integer","description":"How many bytes to return."},"note":{"type":"string","description":"Why it is called."}},"required":["size"]}}`,
			i, strings.Repeat("It looks a record up, and returns it. ", 8))
	}
	listed := `{"tools":[` + strings.Join(list, ",") + "]}"
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Arguments struct{ Size int } }
		}
		if err := json.Unmarshal(lines.Bytes(), &request); err != nil {
			return err
		}
		result := listed
		switch request.Method {
		case "initialize":
			result = `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}`
		case "tools/call":
			const line = `A line of text.\n`
			result = `{"content":[{"type":"text","text":"` + strings.Repeat(line, request.Params.Arguments.Size/len(line)) + `"}]}`
		}
		if request.ID != nil {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, result)
		}
	}
	return nil
}

// proxy is `umwelt mcp` before that server, whose tools are all pinned.
type proxy struct {
	cmd   *exec.Cmd
	in    io.WriteCloser
	out   *bufio.Reader
	calls int
}

func startProxy(dir, umwelt string, tools int) (*proxy, error) {
	self, errSelf := os.Executable()
	root, err := folder(dir, map[string]string{"umwelt.world.yml": "discover: [{matcher: filesystem, root: .}]\n", "umwelt.umw": "tool { allow: true; }\n"})
	if err := errors.Join(errSelf, err); err != nil {
		return nil, err
	}
	command := func(words ...string) *exec.Cmd {
		cmd := exec.Command(umwelt, append(words, "--", self, serverArgument, strconv.Itoa(tools))...)
		cmd.Dir, cmd.Env, cmd.Stderr = root, append(os.Environ(), "UMWELT_STATE="+root+".state", "GOGC="), os.Stderr
		return cmd
	}
	if err := command("mcp", "pin").Run(); err != nil {
		return nil, err
	}
	p := &proxy{cmd: command("mcp")}
	in, errIn := p.cmd.StdinPipe()
	out, errOut := p.cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, p.cmd.Start()); err != nil {
		return nil, err
	}
	p.in, p.out = in, bufio.NewReader(out)
	return p, p.ask("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`, 0)
}

// ask makes a request, whose result must have at least a size.
func (p *proxy) ask(method, params string, size int) error {
	p.calls++
	fmt.Fprintf(p.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", p.calls, method, params)
	answer, err := p.out.ReadBytes('\n')
	if err != nil || len(answer) < size || !bytes.Contains(answer, []byte(`"result"`)) || bytes.Contains(answer, []byte(`"isError"`)) {
		return fmt.Errorf("%s gave %.300s (%w)", method, answer, err)
	}
	return nil
}

func (p *proxy) call(size int) error {
	return p.ask("tools/call", fmt.Sprintf(`{"name":"tool0","arguments":{"size":%d,"note":"for the benchmark"}}`, size), size)
}

func (p *proxy) stop() error { return errors.Join(p.in.Close(), p.cmd.Wait()) }

// processorTime returns the nanoseconds for which the proxy's own threads have run. Linux counts them exactly.
func (p *proxy) processorTime() (ns float64, err error) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.cmd.Process.Pid))
	for _, path := range threads {
		var ran float64
		text, errRead := os.ReadFile(path)
		_, errScan := fmt.Sscan(string(text), &ran)
		ns, err = ns+ran, errors.Join(err, errRead, errScan)
	}
	return ns, err
}

// peakMB returns the most memory that the proxy has had.
func (p *proxy) peakMB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	var kB float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kB)
	return kB * 1024 / 1e6, err
}

// perCall returns the median, over some rounds, of the processor time that one small call takes.
func (p *proxy) perCall() (float64, error) {
	const rounds, calls = 7, 200
	var samples []float64
	for range rounds {
		before, err := p.processorTime()
		for i := 0; i < calls && err == nil; i++ {
			err = p.call(200)
		}
		after, errAfter := p.processorTime()
		if err := errors.Join(err, errAfter); err != nil {
			return 0, err
		}
		samples = append(samples, (after-before)/calls)
	}
	slices.Sort(samples)
	return samples[rounds/2], nil
}

func benchMCP(dir string) error {
	umwelt, err := build(dir, umweltCommand)
	if err != nil {
		return err
	}
	for _, tools := range []int{1, 300, 3000} {
		p, err := startProxy(dir, umwelt, tools)
		if err != nil {
			return err
		}
		ns, err := p.perCall()
		if err := errors.Join(err, p.stop()); err != nil {
			return err
		}
		atMost(fmt.Sprintf("ms of processor time a call, %d pinned", tools), ns/1e6, 1)
	}
	p, err := startProxy(dir, umwelt, 1)
	if err != nil {
		return err
	}
	const size = 50e6
	idle, errIdle := p.peakMB()
	errCall := p.call(size)
	peak, errPeak := p.peakMB()
	ns, errTime := p.processorTime()
	if err := errors.Join(errIdle, errCall, errPeak, errTime, p.stop()); err != nil {
		return err
	}
	fmt.Printf("  %-44s %7.0f MB, from %.0f; %s\n", "the proxy, over a result of 50 MB", peak, idle, duration(ns))
	atMost("the memory that it gains / the result", (peak-idle)*1e6/size, 1.5)
	return nil
}
