package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
	"github.com/umwelt-policy/umwelt/internal/project"
)

const (
	refundWorld  = "principals: [agent]\nentities: [{type: tool, id: refund, args: {amount: none}}]\n"
	refundPolicy = "tool#refund[arg-amount<=100] { allow: true; }\n"
)

// worker is a Node or Python process that, for each line "JOB N", does that job N times and prints "done".
type worker struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func startWorker(env []string, argv ...string) (*worker, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &worker{cmd, in, bufio.NewReader(out)}, cmd.Start()
}

func (w *worker) contender(name, job string) contender {
	return contender{name: name, run: func(n int) error {
		fmt.Fprintln(w.in, job, n)
		_, err := w.out.ReadString('\n')
		return err
	}}
}

func (w *worker) stop() {
	_ = w.in.Close()
	_ = w.cmd.Wait() // a failure has shown in its contenders
}

func inFolder(dir string, argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv, err, out)
	}
	return nil
}

func benchPackages(dir string) error {
	for _, step := range [][]string{
		{"../packages/npm", "npm", "ci", "--ignore-scripts"},
		{"../packages/npm", "npm", "run", "build"},
		{"packages", "npm", "ci", "--ignore-scripts"},
		{"..", "go", "build", "-o", dir + string(filepath.Separator), umweltCommand, "./cmd/umwelt-broker"},
	} {
		if err := inFolder(step[0], step[1:]...); err != nil {
			return err
		}
	}
	refunds, err := folder(dir, map[string]string{project.WorldName: refundWorld, project.PolicyName: refundPolicy})
	if err != nil {
		return err
	}
	if err := benchNodeCheck(dir, refunds); err != nil {
		return err
	}
	return benchGuardedCall(dir, refunds)
}

// nodeWorkload is what packages/check.js reads. It checks each engine's answers before any is timed.
type nodeWorkload struct {
	Table    string        `json:"table"`
	Cedar    string        `json:"cedar"`
	Requests []nodeRequest `json:"requests"`
}

type nodeRequest struct {
	Mode    string `json:"mode"`
	Path    string `json:"path"`
	Allowed bool   `json:"allowed"`
}

func benchNodeCheck(dir, refunds string) error {
	compiled := func(root string) (string, error) {
		return filepath.Join(root, "policy.umwt"), inFolder(root, filepath.Join(dir, "umwelt"), "compile", "-o", "policy.umwt")
	}
	workloads := map[int]nodeWorkload{}
	for _, size := range []int{10, 1000} {
		rules, requests := workload(size, false)
		root, err := projectFolder(dir, policyText(rules))
		if err != nil {
			return err
		}
		w := nodeWorkload{Cedar: cedarText(rules)}
		if w.Table, err = compiled(root); err != nil {
			return err
		}
		for _, q := range requests {
			w.Requests = append(w.Requests, nodeRequest{q.mode, q.path, allowed(rules, q)})
		}
		workloads[size] = w
	}
	table, err := compiled(refunds)
	if err != nil {
		return err
	}
	text, err := json.Marshal(workloads)
	file := filepath.Join(dir, "workloads.json")
	if err = errors.Join(err, os.WriteFile(file, text, 0o644)); err != nil {
		return err
	}
	node, err := startWorker(nil, "node", "packages/check.js", file, table)
	if err != nil {
		return err
	}
	defer node.stop()
	var all []contender
	for _, job := range strings.Fields("check/10 cedar/10 check/1000 decide/1000 cedar/1000 decide/refund cedar/refund load/1000") {
		all = append(all, node.contender(job, job))
	}
	// The first job waits for the process to start, and must not be taken for a slow one.
	if err := all[0].run(1); err != nil {
		return err
	}
	t, err := race(15, 100*time.Millisecond, all...)
	if err != nil {
		return err
	}
	atLeast("cedar-wasm / check, 10 rules", t["cedar/10"]/t["check/10"], 1)
	atLeast("cedar-wasm / check, 1,000 rules", t["cedar/1000"]/t["check/1000"], 10)
	atLeast("cedar-wasm / decide, on disk, 1,000 rules", t["cedar/1000"]/t["decide/1000"], 1)
	atLeast("cedar-wasm / decide, a refund", t["cedar/refund"]/t["decide/refund"], 1)
	return nil
}

// benchGuardedCall has as its floor the same call in Go, and two requests that do nothing.
func benchGuardedCall(dir, root string) (err error) {
	opts, err := grants.Load(grants.Files{Dir: root})
	if err != nil {
		return err
	}
	opts.State = filepath.Join(dir, "guarded")
	b, err := broker.Open(opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	ctx := context.Background()
	_, handle, err := b.OpenTask(ctx, broker.TaskSpec{})
	if err != nil {
		return err
	}
	all := []contender{each("Go", func() error {
		call := broker.Call{Tool: "refund", Args: []byte(`{"amount":5}`)}
		_, err := b.Call(ctx, handle, call, func(context.Context, *broker.Run) ([]byte, error) { return []byte("refunded"), nil })
		return err
	})}
	env := []string{"UMWELT_BROKER_PROGRAM=" + filepath.Join(dir, "umwelt-broker"), "PYTHONPATH=../packages/python/src", "PYTHONDONTWRITEBYTECODE=1"}
	for _, language := range []struct{ name, program, script, jobs string }{
		{"Node", "node", "packages/call.js", "call empty"},
		{"Python", "python3", "packages/call.py", "call async empty"},
	} {
		w, err := startWorker(env, language.program, language.script, root, filepath.Join(dir, language.name))
		if err != nil {
			return err
		}
		defer w.stop()
		for job := range strings.FieldsSeq(language.jobs) {
			c := w.contender(language.name+", "+job, job)
			if err := c.run(500); err != nil { // to warm it up
				return err
			}
			all = append(all, c)
		}
	}
	t, err := race(15, 100*time.Millisecond, all...)
	if err != nil {
		return err
	}
	atMost("Node / Go and two empty requests", t["Node, call"]/(t["Go"]+t["Node, empty"]), 2)
	atMost("Python / Go and two empty requests", t["Python, call"]/(t["Go"]+t["Python, empty"]), 2)
	atMost("Python, async / the same", t["Python, async"]/(t["Go"]+t["Python, empty"]), 2)
	return nil
}
