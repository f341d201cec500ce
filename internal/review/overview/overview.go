// Package overview shows an agent's effective authority at a glance. Call [Write].
// Every cell is the checker's answer.
package overview

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// maxLabel is the widest that the first column gets. A longer label pushes its own row out.
const maxLabel = 48

// row has one cell for each context. A heading has none.
type row struct {
	label string
	cells []string
	// continues says that the label goes on with the list of the row before.
	continues bool
}

type overview struct {
	*project.Project
	judge    *toolcall.Judge
	contexts []checker.Context
	rows     []row
	legend   []string
}

// Write shows the authority in a context. If that names no mode, there is a
// column for each mode, and for none.
func Write(w io.Writer, p *project.Project, context checker.Context, colour bool) error {
	o, err := survey(p, context)
	if err == nil {
		_, err = io.WriteString(w, o.render(colour))
	}
	return err
}

func survey(p *project.Project, context checker.Context) (*overview, error) {
	for _, ref := range []checker.Ref{{Type: "principal", ID: context.Principal}, {Type: "mode", ID: context.Mode}, {Type: "tool", ID: context.Tool}} {
		if ref.ID != "" && !p.Table.Exists(ref.Type, ref.ID) {
			return nil, unknown(p.Table, ref)
		}
	}
	judge, err := toolcall.New(p.Table, p.World.Root, toolcall.Options{})
	if err != nil {
		return nil, err
	}
	// Caps and taints are shown beside a verdict, as the broker applies them.
	context.Enforces = checker.AllDuties
	o := &overview{Project: p, judge: judge, contexts: []checker.Context{context}}
	if context.Mode == "" {
		for _, mode := range p.Table.Entities("mode") {
			context.Mode = mode.ID
			o.contexts = append(o.contexts, context)
		}
	}
	o.files()
	o.entities()
	o.otherContexts()
	for _, c := range p.Sheet.Ceilings {
		o.explain("The ceiling " + diag.Printable(c.Path) + " applies.")
	}
	return o, nil
}

func unknown(t *checker.Table, ref checker.Ref) error {
	var ids []string
	for _, e := range t.Entities(ref.Type) {
		ids = append(ids, e.ID)
	}
	if guess, found := diag.Suggest(ref.ID, ids); found {
		return fmt.Errorf("the world has no %s %q; did you mean %q?", ref.Type, ref.ID, guess)
	}
	return fmt.Errorf("the world has no %s %q; `umwelt materialize --level=outline` lists what it has", ref.Type, ref.ID)
}

func (o *overview) explain(line string) {
	if !slices.Contains(o.legend, line) {
		o.legend = append(o.legend, line)
	}
}

// otherContexts says which rules the columns leave out.
func (o *overview) otherContexts() {
	given := o.contexts[0]
	for _, r := range o.Program.Rules {
		for _, d := range r.Shape.Dims {
			switch {
			case d.Of == "principal" && given.Principal == "", d.Of == "tool" && given.Tool == "":
				o.explain(fmt.Sprintf("Some rules depend on the %s; choose one with --%[1]s.", d.Of))
			case d.Of == "task" && given.Task == nil:
				o.explain("Some rules depend on the task's classes; give them with --task.")
			case !slices.Contains([]string{"", "principal", "mode", "tool", "task"}, d.Of):
				o.explain(fmt.Sprintf("Some rules depend on the %s; `umwelt explain` shows them.", d.Of))
			}
		}
	}
}

// columns returns the first of each set of contexts with the same cells, and a title for each.
func (o *overview) columns() (firsts []int, titles []string) {
	var names [][]string
	for i, c := range o.contexts {
		same := slices.IndexFunc(firsts, func(first int) bool {
			return !slices.ContainsFunc(o.rows, func(r row) bool { return r.cells != nil && r.cells[first] != r.cells[i] })
		})
		if same < 0 {
			same, firsts, names = len(firsts), append(firsts, i), append(names, nil)
		}
		if c.Mode == "" {
			c.Mode = "(no mode)"
		}
		names[same] = append(names[same], diag.Printable(c.Mode))
	}
	for _, list := range names {
		title := strings.Join(list, ", ")
		switch {
		case len(o.contexts) == 1 && o.contexts[0].Mode == "":
			title = ""
		case len(names) == 1 && len(list) > 1:
			title = "(every mode)"
		case len(list) > maxTitles:
			title = fmt.Sprintf("%s and %d more", list[0], len(list)-1)
			o.explain(title + ": " + strings.Join(list[1:], ", ") + ".")
		}
		titles = append(titles, title)
	}
	return firsts, titles
}

const maxTitles = 3

func (o *overview) render(colour bool) string {
	if len(o.rows) == 0 {
		return "The world holds nothing.\n"
	}
	firsts, titles := o.columns()
	table, widths := make([][]string, len(o.rows)), make([]int, 1+len(firsts))
	for i, r := range o.rows {
		table[i] = append([]string{diag.Printable(r.label)}, titles...)
		for j := 0; r.cells != nil && j < len(firsts); j++ {
			table[i][1+j] = r.cells[firsts[j]]
		}
		for j, text := range table[i] {
			widths[j] = max(widths[j], utf8.RuneCountInString(text))
		}
	}
	widths[0] = min(widths[0], maxLabel)
	var out strings.Builder
	for i, texts := range table {
		heading := o.rows[i].cells == nil
		if heading && i > 0 {
			out.WriteByte('\n')
		}
		line := ""
		for j, text := range texts {
			gap := strings.Repeat(" ", 2+max(widths[j]-utf8.RuneCountInString(text), 0))
			if code := style(text, heading); colour && text != "" && (heading || j > 0) {
				text = "\x1b[" + code + "m" + text + "\x1b[0m"
			}
			line += text + gap
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	if o.legend != nil {
		slices.Sort(o.legend)
		out.WriteString("\n" + strings.Join(o.legend, "\n") + "\n")
	}
	return out.String()
}

func style(cell string, heading bool) string {
	const bold, red, green, yellow, plain = "1", "31", "32", "33", "0"
	if heading {
		return bold
	}
	return map[string]string{"ask": yellow, "deny": red, "read": plain, "allow": green}[Tone(cell)]
}

// state returns what follows a verdict where the task's state has a say.
func (o *overview) state(requests ...*checker.Request) string {
	var capped, taints bool
	for _, req := range requests {
		capped, taints = capped || o.Table.Limits(req) != nil, taints || o.Table.Taints(req) != nil
	}
	var marks string
	if capped {
		marks += " capped"
		o.explain("capped: max-calls, max-rate, max-sum or ask-above applies.")
	}
	if taints {
		marks += " taints"
		o.explain("taints: the task gains a class, which other rules may restrict.")
	}
	return marks
}

// between spells the bounds of a verdict.
func (o *overview) between(low, high string) string {
	if low == high {
		return low
	}
	o.explain("a..b: it depends on the call, and stays between these.")
	return low + ".." + high
}
