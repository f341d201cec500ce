package overview

import (
	"os"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/wording"
)

// Of a folder's children with its commonest authority, more than this many
// files, or folders, become one line.
const (
	maxAlikeFiles   = 1
	maxAlikeFolders = 12
)

// node is a file, or a folder if its name ends in a slash.
type node struct {
	name     string
	files    int
	children []*node
	// cells is shared by all nodes with the same. A folder whose files differ has none.
	cells *[]string
}

func (n *node) isFolder() bool { return strings.HasSuffix(n.name, "/") }

// word names what may be done with a file.
func word(read, write, remove checker.Verdict) string {
	if read == checker.Deny {
		return "hidden"
	}
	text := [...]string{"read", "ask to edit", "edit"}[write]
	if read == checker.Ask {
		text = [...]string{"ask to read", "ask to read or edit", "edit, ask to read"}[write]
	}
	if remove != write {
		text += [...]string{", no delete", ", ask to delete", ", delete"}[remove]
	}
	return text
}

// fileCell is the cell for a file, or for all that starts with an open id.
func (o *overview) fileCell(context checker.Context, id string, open, isLink bool) string {
	var low, high [3]checker.Verdict
	var requests [3]checker.Request
	var used []*checker.Request
	for i, access := range [...]checker.Access{checker.Read, checker.Write, checker.Delete} {
		req := &requests[i]
		*req = checker.Request{Context: context, Access: access, Type: "file", ID: id, Open: open}
		switch {
		case open:
			low[i], high[i] = o.Table.Bounds(req)
		case isLink:
			low[i] = o.judge.Check(req).Verdict
		default:
			low[i] = o.Table.Check(req).Verdict
		}
		high[i] = max(high[i], low[i])
		if high[i] != checker.Deny {
			used = append(used, req)
		}
	}
	return o.between(word(low[0], low[1], low[2]), word(high[0], high[1], high[2])) + o.state(used...)
}

func (o *overview) files() {
	root := &node{name: "/"}
	shared := map[string]*[]string{}
	cells := make([]string, len(o.contexts))
	for f := range o.World.Files() {
		for i, context := range o.contexts {
			cells[i] = o.fileCell(context, f.ID, false, f.Link != "")
		}
		key := strings.Join(cells, "\n")
		if shared[key] == nil {
			shared[key] = new(slices.Clone(cells))
		}
		root.add(f.ID[1:], shared[key])
	}
	start := len(o.rows)
	if root.files > 0 {
		o.tree(root, "")
	}
	for _, scope := range o.World.Scopes {
		if scope.Type != "file" || scope.Enumerated {
			continue
		}
		id := scope.IDs.Prefix()
		_, single := scope.IDs.Single()
		// A projected path is taken for a folder unless it is a file today.
		if path, _ := o.judge.Path(id); !strings.HasSuffix(id, "/") && scope.IDs.Covers(id+"/") && !isFile(path) {
			id += "/"
		}
		open := !single && (strings.HasSuffix(id, "/") || !scope.IDs.Matches(id))
		r := row{label: "  " + id + " (projected)"}
		for _, context := range o.contexts {
			r.cells = append(r.cells, o.fileCell(context, id, open, false))
		}
		if !slices.ContainsFunc(o.rows[start:], func(other row) bool { return other.label == r.label }) {
			o.rows = append(o.rows, r)
		}
	}
	if len(o.rows) > start {
		o.rows = slices.Insert(o.rows, start, row{label: "files"})
	}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// add takes files in order of id, so a folder is the last child while it fills.
func (n *node) add(path string, cells *[]string) {
	n.files++
	if n.files == 1 {
		n.cells = cells
	} else if n.cells != cells {
		n.cells = nil
	}
	if path == "" {
		return
	}
	name := path
	if slash := strings.IndexByte(path, '/'); slash >= 0 {
		name = path[:slash+1]
	}
	if len(n.children) == 0 || n.children[len(n.children)-1].name != name {
		// A finished folder that is uniform will be one line.
		if last := len(n.children) - 1; last >= 0 && n.children[last].cells != nil {
			n.children[last].children = nil
		}
		n.children = append(n.children, &node{name: name})
	}
	n.children[len(n.children)-1].add(path[len(name):], cells)
}

func (o *overview) tree(n *node, indent string) {
	indent += "  "
	label := indent + n.name
	for n.cells == nil && len(n.children) == 1 {
		n = n.children[0]
		label += n.name
	}
	if n.cells != nil {
		if n.isFolder() {
			label += " (" + wording.Count(n.files, "file") + ")"
		}
		o.rows = append(o.rows, row{label: label, cells: *n.cells})
		return
	}
	o.rows = append(o.rows, row{label: label, cells: make([]string, len(o.contexts))})
	for _, folders := range []bool{true, false} {
		noun, most := "file", maxAlikeFiles
		if folders {
			noun, most = "folder", maxAlikeFolders
		}
		children := slices.DeleteFunc(slices.Clone(n.children), func(child *node) bool { return child.isFolder() != folders })
		usual, alike := commonest(children)
		for _, child := range children {
			if alike <= most || child.cells != usual {
				o.tree(child, indent)
			}
		}
		if alike > most {
			if alike < len(children) {
				noun = "other " + noun
			}
			o.rows = append(o.rows, row{label: indent + "  (" + wording.Count(alike, noun) + ")", cells: *usual})
		}
	}
}

func commonest(nodes []*node) (cells *[]string, most int) {
	counts := map[*[]string]int{}
	for _, n := range nodes {
		counts[n.cells]++
		if n.cells != nil && counts[n.cells] > most {
			cells, most = n.cells, counts[n.cells]
		}
	}
	return cells, most
}
