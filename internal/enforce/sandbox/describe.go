//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/inside"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

func consulted(opts *Options, run *gate.Run) (*box, error) {
	b, err := newBox(opts)
	if err != nil {
		return nil, err
	}
	return b, b.consult(run)
}

// walk visits what the sandbox would hold at and beneath a path, in order of
// name. It enters the folders for which visit returns true.
func (b *box) walk(name string, visit func(id string, item stage.Item) bool) {
	item, ok := b.Find(name)
	if id, _ := b.id(name); !ok || !visit(id, item) || item.Kind != stage.Folder {
		return
	}
	for _, base := range slices.Sorted(slices.Values(stage.Names(name))) {
		b.walk(path.Join(name, base), visit)
	}
}

// walkWorld walks every area once.
func (b *box) walkWorld(visit func(id string, item stage.Item) bool) {
	var paths []string
	for _, a := range b.areas {
		paths = append(paths, a.path)
	}
	for _, name := range outermost(paths) {
		b.walk(name, visit)
	}
}

// startable returns the paths of the programs in the program folders that can start, and of the rest.
func (b *box) startable() (present, absent []string) {
	for _, dir := range b.layout.programs {
		for _, base := range slices.Sorted(slices.Values(stage.Names(dir))) {
			name := path.Join(dir, base)
			if item, ok := b.Find(name); ok && item.Kind != stage.Folder && b.programs.may(name) {
				present = append(present, name)
			} else if !b.programs.may(name) {
				absent = append(absent, name)
			}
		}
	}
	return present, absent
}

// Describe writes all that a command would get, and runs nothing. Of the
// environment it gives only the names.
func Describe(to io.Writer, opts Options, run *gate.Run) error {
	b, err := consulted(&opts, run)
	if err != nil {
		return err
	}
	limits, err := b.caps()
	if err != nil {
		return err
	}
	w := bufio.NewWriter(to)
	line := func(label, text string) { fmt.Fprintf(w, "  %-12s%s\n", label, diag.Printable(text)) }

	fmt.Fprintln(w, "Files")
	b.walkWorld(func(id string, item stage.Item) bool {
		if item.Kind != stage.Folder {
			d, _ := b.judgeChange(checker.Write, item.Host, item.Kind)
			line([...]string{checker.Deny: "read", checker.Ask: "read, ask", checker.Allow: "read, write"}[d.Verdict], id)
		} else if _, best := b.rules.bounds(beneathRequest(checker.Write, id)); best == checker.Allow {
			line("may create", strings.TrimSuffix(id, "/")+"/ (the names that the policy allows)")
		}
		return true
	})
	fmt.Fprintln(w, "Folders")
	for _, a := range b.areas {
		line("world", a.path+" is "+a.id)
	}
	line("working", b.dir)
	line("private", strings.Join([]string{b.home, b.tmp, "/dev/shm"}, " "))
	line("read-only", strings.Join(slices.Concat(b.system, b.readOnly, []string{"/proc", "/dev"}), " "))
	line("of /etc", strings.Join(strings.Fields(etcFiles), " "))

	fmt.Fprintln(w, "Programs")
	present, _ := b.startable()
	for i, name := range present {
		present[i] = path.Base(name)
	}
	slices.Sort(present)
	for names := range slices.Chunk(slices.Compact(present), 8) {
		fmt.Fprintf(w, "  %s\n", diag.Printable(strings.Join(names, " ")))
	}
	if b.programs.granted(path.Join(b.tmp, anyProgram)) {
		fmt.Fprintln(w, "  and those that the command builds")
	}

	fmt.Fprintln(w, "Environment")
	for _, pair := range b.environment() {
		name, _, _ := strings.Cut(pair, "=")
		fmt.Fprintf(w, "  %s\n", diag.Printable(name))
	}

	fmt.Fprintln(w, "Network")
	hosts := []string{"none"}
	if b.proxy != nil {
		hosts = egress.Hosts(b.rules.view)
	}
	for _, host := range hosts {
		fmt.Fprintf(w, "  %s\n", diag.Printable(host))
	}

	fmt.Fprintln(w, "Caps")
	for _, c := range limits.List() {
		line(c.Name, c.Text+" ("+c.Source+")")
	}
	if !limits.Any() {
		fmt.Fprintln(w, "  none")
	}
	fmt.Fprintln(w, "Landlock")
	if abi := inside.LandlockABI(); abi > 0 {
		fmt.Fprintf(w, "  version %d\n", abi)
	} else {
		fmt.Fprintln(w, "  not in this kernel")
	}
	return w.Flush()
}
