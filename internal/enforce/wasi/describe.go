package wasi

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// The start of the name of each preview 1 import, and the name of umwelt's own.
const preview1, httpFunction = "wasi_snapshot_preview1.", "umwelt.http_request"

// Describe writes the binary's imports beside what each would get, and runs
// nothing. With listFiles it names each file. Of the environment it gives only the names.
func (r *Runtime) Describe(ctx context.Context, to io.Writer, opts Options, listFiles bool) error {
	g, err := r.newGuest(ctx, &opts)
	if err != nil {
		return err
	}
	defer g.stop(nil)
	var s survey
	if g.reach.files {
		g.walk("/", &s)
	}
	for _, pair := range g.environment() {
		name, _, _ := strings.Cut(pair, "=")
		if slices.Contains(egress.Placeholders(g.first), pair) {
			name += " (a placeholder)"
		}
		s.variables = append(s.variables, name)
	}
	if g.reach.network {
		s.hosts = egress.Hosts(g.first)
	}

	var imports, exports, limits []string
	for _, item := range r.World.Imports {
		imports = append(imports, diag.Printable(item.Name)+"\t"+diag.Printable(s.gives(item)))
	}
	slices.Sort(imports)
	for _, f := range r.World.Exports {
		if f.Unusable != "" {
			f.Signature += " (cannot be called: " + f.Unusable + ")"
		}
		exports = append(exports, f.Name+": "+f.Signature)
	}
	if r.World.IsCommand && r.isComponent {
		exports = append(exports, "wasi:cli/run (it is a command)")
	}
	for _, c := range g.limits.List() {
		limits = append(limits, c.Name+"\t"+diag.Printable(c.Text+" ("+c.Source+")"))
	}
	w := bufio.NewWriter(to)
	section(w, "Imports", slices.Compact(imports))
	if r.isComponent {
		section(w, "Exports", printable(exports))
	}
	if listFiles {
		section(w, "Files", s.files)
	}
	section(w, "Environment", printable(s.variables))
	section(w, "Network", printable(s.hosts))
	section(w, "Caps", limits)
	return w.Flush()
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

// survey is what the world would give a guest.
type survey struct {
	files, variables, hosts     []string
	readable, writable, folders int
	// vast are the projections whose files are not counted.
	vast []string
}

// isVast says whether a folder is a projection of the home folder or of the whole disk, which would take minutes to list.
func (g *guest) isVast(id string) bool {
	judge := g.rules.judge()
	_, rest, mounted := worldpath.MountOf(judge.Table().Mounts(), id)
	if !mounted || rest != "" || id == "/" {
		return false
	}
	host, _ := judge.Path(id)
	home, err := os.UserHomeDir()
	return worldpath.Within("/usr", host) || (err == nil && worldpath.Within(home, host))
}

func (g *guest) walk(id string, s *survey) {
	if g.isVast(id) {
		s.vast = append(s.vast, id)
		s.files = append(s.files, "some of\t"+diag.Printable(id)+"/ (the files that the policy allows)")
		return
	}
	if g.first.Possible(gate.File(checker.Write, id), gate.Folder) {
		s.folders++
		s.files = append(s.files, "may create\t"+diag.Printable(strings.TrimSuffix(id, "/"))+"/ (the names that the policy allows)")
	}
	entries, _ := g.files.list(id) // the guest could not list it either
	for _, entry := range entries {
		child, k := path.Join(id, entry.Name), gate.KindOf(entry.Type)
		if k == gate.Folder {
			g.walk(child, s)
			continue
		}
		verdict := g.rules.run.Check(need(checker.Write, k, child)).Verdict
		s.readable++
		if verdict == checker.Allow {
			s.writable++
		}
		s.files = append(s.files, [...]string{checker.Deny: "read", checker.Ask: "read, ask", checker.Allow: "read, write"}[verdict]+"\t"+diag.Printable(child))
	}
}

// gives says what an import would reach.
func (s *survey) gives(item wire.Import) string {
	name, _, _ := strings.Cut(item.Name, "@")
	function, isPreview1 := strings.CutPrefix(name, preview1)
	switch {
	case item.Missing == item.Name:
		return "NOT PROVIDED, so it cannot start"
	case item.Missing != "":
		return "NOT PROVIDED, so it cannot start: " + strings.TrimPrefix(item.Missing, item.Name+"#")
	case item.TypesOnly:
		return "only types"
	case name == httpFunction || name == "wasi:http/outgoing-handler":
		return cmp.Or(strings.Join(s.hosts, ", "), "no host")
	case isPreview1:
		return s.functionGives(function)
	}
	return s.interfaceGives(name)
}

func (s *survey) uses() string {
	text := "read " + wording.Count(s.readable, "file") + ", " + s.changes()
	if len(s.vast) > 0 {
		text += ", and what the policy allows of " + strings.Join(s.vast, " and ")
	}
	return text
}

func (s *survey) changes() string {
	return "change " + wording.Count(s.writable, "file") + ", create in " + wording.Count(s.folders, "folder")
}

func (s *survey) interfaceGives(name string) string {
	group, member, _ := strings.Cut(strings.TrimPrefix(name, "wasi:"), "/")
	switch {
	case member == "preopens":
		return "the world, at /: " + s.uses()
	case group == "filesystem":
		return "the folders and files that it has opened"
	case member == "environment":
		return wording.Count(len(s.variables), "variable") + ", and its command line"
	case slices.Contains([]string{"stdin", "stdout", "stderr"}, member):
		return "its standard " + map[string]string{"stdin": "input", "stdout": "output", "stderr": "error"}[member]
	case group == "clocks":
		return "the time"
	case group == "random":
		return "random bytes"
	case group == "sockets":
		return "nothing: there are no sockets"
	}
	return "nothing outside itself"
}

func (s *survey) functionGives(function string) string {
	among := func(names string) bool { return slices.Contains(strings.Fields(names), function) }
	group, _, _ := strings.Cut(function, "_")
	switch {
	case function == "path_open":
		return s.uses()
	case among("path_filestat_get path_readlink fd_readdir"):
		return "see " + wording.Count(s.readable, "file")
	case group == "path" || function == "fd_filestat_set_times":
		return s.changes()
	case among("fd_prestat_get fd_prestat_dir_name"):
		return "the world, at /"
	case group == "fd":
		return "standard input and output, and the files that it has opened"
	case group == "environ":
		return wording.Count(len(s.variables), "variable")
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
