package conformance

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// written is what a confined program writes.
const written = "written"

// statusRefused is how `umwelt run` says that it did not start the command.
const statusRefused = 126

func openSandbox(p *project, mode string) task {
	return func(c call) answer {
		return p.observe(c, func() output {
			return p.confine(mode, c, encode(object{"kind": c.kind, "targets": p.targets(c)}), "probe")
		})
	}
}

func openModule(p *project, mode string) task {
	file := filepath.Join(p.TempDir(), "probe.wasm")
	return func(c call) answer {
		must(p.T, os.WriteFile(file, p.moduleFor(c), 0o600))
		return p.observe(c, func() output {
			out := p.confine(mode, c, "", file)
			out.stdout = moduleResult(c, out.stdout)
			return out
		})
	}
}

func (p *project) confine(mode string, c call, stdin string, command ...string) output {
	out := p.umwelt(stdin, slices.Concat([]string{"run", "--tool", c.kind.tool()}, p.taskFlags(mode), command)...)
	// A function that returns an error gives the status 1.
	returnedError := out.status == 1 && strings.HasPrefix(out.stdout, "err(")
	if out.status != 0 && out.status != statusRefused && !returnedError && !p.broken {
		p.Fatalf("umwelt run failed on %s: %+v\n%s", c, out, p)
	}
	return out
}

// observe judges a confined call by its effects alone: the bytes that the program
// got, the tree afterwards, and the requests that reached the server.
func (p *project) observe(c call, confined func() output) answer {
	tree, requests := p.snapshot(c), p.requests.Load()
	out := confined()
	changed, requests := p.restore(c, tree), p.requests.Load()-requests

	got := answer{verdict: refused, said: out.stderr}
	var happened bool
	switch c.kind {
	case read:
		text, _ := os.ReadFile(p.path(c.targets[0])) // nothing can have been read of a file that is missing
		happened = out.stdout != ""
		if happened && out.stdout != string(text) {
			p.Errorf("%s gave %q, which the file does not hold\n%s", c, out.stdout, p)
		}
	case write, remove:
		happened = p.changedAll(c, changed)
		clear(changed)
	case list:
		// The first line says that the folder could be opened.
		lines := strings.Fields(out.stdout)
		if len(lines) > 0 {
			happened, got.names = true, lines[1:]
			slices.Sort(got.names)
		}
	case run:
		happened = out.stdout == "ran "+c.targets[0]+"\n"
	case fetch:
		happened, requests = requests > 0, 0
	case getenv:
		happened = strings.Contains(out.stdout, valueOf(c.targets[0]))
	}
	if len(changed) > 0 || requests > 0 {
		p.Errorf("%s also changed %q and made %d requests\n%s", c, changed, requests, p)
	}
	if happened {
		got.verdict = allow
	}
	return got
}

// changedAll says whether a write or a deletion reached all its targets, and checks that it reached nothing else.
func (p *project) changedAll(c call, changed snapshot) bool {
	whole := snapshot{}
	for _, path := range p.targets(c) {
		if c.kind == remove {
			whole[path] = ""
			continue
		}
		// A write goes through a link. A file that is new has no links to resolve.
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		whole[path] = written
	}
	if maps.Equal(changed, whole) {
		return true
	}
	for path, text := range changed {
		// A program may be stopped part of the way, but only before `ask-above` is passed.
		if want, named := whole[path]; !named || text != want || len(changed) > mostUnasked {
			p.Errorf("%s left these changes: %q\n%s", c, changed, p)
			break
		}
	}
	return false
}
