package wasi

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tetratelabs/wazero"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Describe writes the module's imports beside what each would get, and runs
// nothing. It says whether every import is provided. With listFiles it names
// each file. Of the environment it gives only the names.
func (m *Module) Describe(ctx context.Context, to io.Writer, opts Options, listFiles bool) (complete bool, err error) {
	g, err := newGuest(ctx, &opts)
	if err != nil {
		return false, err
	}
	defer g.stop(nil)
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter())
	defer runtime.Close(ctx)
	if err := g.provide(runtime); err != nil {
		return false, err
	}
	var s survey
	g.walk("/", &s)
	for _, pair := range g.environment() {
		name, _, _ := strings.Cut(pair, "=")
		if slices.Contains(egress.Placeholders(g.first), pair) {
			name += " (a placeholder)"
		}
		s.variables = append(s.variables, name)
	}
	s.hosts = egress.Hosts(g.first)

	complete = true
	var imports, limits []string
	for _, item := range m.imports {
		gets := s.gives(item.name)
		if !provided(runtime, item) {
			gets, complete = "NOT PROVIDED: the module cannot start", false
		}
		imports = append(imports, diag.Printable(item.module+"."+item.name)+"\t"+diag.Printable(gets))
	}
	slices.Sort(imports)
	for _, c := range g.limits.List() {
		limits = append(limits, c.Name+"\t"+diag.Printable(c.Text+" ("+c.Source+")"))
	}
	w := bufio.NewWriter(to)
	section(w, "Imports", slices.Compact(imports))
	if listFiles {
		section(w, "Files", s.files)
	}
	section(w, "Environment", printable(s.variables))
	section(w, "Network", printable(s.hosts))
	section(w, "Caps", limits)
	return complete, w.Flush()
}

func printable(lines []string) (safe []string) {
	for _, line := range lines {
		safe = append(safe, diag.Printable(line))
	}
	return safe
}

func section(w *bufio.Writer, title string, lines []string) {
	fmt.Fprintln(w, title)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  "+cmp.Or(strings.Join(lines, "\n  "), "none"))
	_ = table.Flush() // w keeps the error
}

// survey is what the world would give a module.
type survey struct {
	files, variables, hosts     []string
	readable, writable, folders int
}

func (g *guest) walk(id string, s *survey) {
	if g.first.Possible(gate.File(checker.Write, id), gate.Folder) {
		s.folders++
		s.files = append(s.files, "may create\t"+diag.Printable(strings.TrimSuffix(id, "/"))+"/ (the names that the policy allows)")
	}
	entries, _ := g.files.list(id) // the module could not list it either
	for _, entry := range entries {
		child, k := path.Join(id, entry.Name), gate.KindOf(entry.Type)
		if k == gate.Folder {
			g.walk(child, s)
			continue
		}
		verdict := g.rules.run.Check(need(checker.Write, k, child)).Verdict
		if s.readable++; verdict == checker.Allow {
			s.writable++
		}
		s.files = append(s.files, [...]string{checker.Deny: "read", checker.Ask: "read, ask", checker.Allow: "read, write"}[verdict]+"\t"+diag.Printable(child))
	}
}

// gives says what a function that is provided would reach.
func (s *survey) gives(function string) string {
	among := func(names string) bool { return slices.Contains(strings.Fields(names), function) }
	reads := "read " + count(s.readable, "file")
	changes := "change " + count(s.writable, "file") + ", create in " + count(s.folders, "folder")
	switch group, _, _ := strings.Cut(function, "_"); {
	case function == hostFunction:
		return cmp.Or(strings.Join(s.hosts, ", "), "no host")
	case function == "path_open":
		return reads + ", " + changes
	case among("path_filestat_get path_readlink fd_readdir"):
		return "see " + count(s.readable, "file")
	case group == "path" || function == "fd_filestat_set_times":
		return changes
	case among("fd_prestat_get fd_prestat_dir_name"):
		return "the world, at /"
	case group == "fd":
		return "standard input and output, and the files that it has opened"
	case group == "environ":
		return count(len(s.variables), "variable")
	case group == "args":
		return "its command line"
	case group == "clock" || function == "poll_oneoff":
		return "the time"
	case group == "random":
		return "random bytes"
	case group == "sock":
		return "nothing: there are no sockets"
	}
	return "nothing outside itself"
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
