package cascade

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// This file refuses the selectors that narrowly miss something real: an id in
// the wrong case, and a file selector that names a folder.

// bareName is a name, in any folder, that the root folder does not settle.
type bareName struct {
	name, entityType string
	at               diag.Span
	// pattern says that it comes from a glob, which may be in any case.
	pattern bool
}

// speaksOfThisTree says that a selector's paths were written for the files beneath the root.
func (r *resolver) speaksOfThisTree() bool {
	return r.frame.Up == "" && !r.frame.Apart && r.ceiling == 0
}

// checkReal judges an exact id.
func (r *resolver) checkReal(entityType string, c *Cond) {
	if entityType != "file" && entityType != "dir" {
		if ids := r.real.ids[[2]string{entityType, strings.ToLower(c.Value)}]; len(ids) > 0 && !slices.Contains(ids, c.Value) {
			r.wrongCase(c.Span, c.Value, entityType, ids[0])
		}
		return
	}
	if !r.speaksOfThisTree() || c.Value == "/" {
		return
	}
	id, isDir, bare := r.frame.Down+"/"+strings.TrimPrefix(c.Value, "/"), entityType == "dir", c.Name == "name"
	switch spelt, folder := r.real.find(id); {
	case spelt == id && folder == isDir:
	case bare && (spelt == "" || (folder != isDir && (isDir || spelt != id))):
		r.bareNames = append(r.bareNames, bareName{name: c.Value, entityType: entityType, at: c.Span})
	case spelt == "", spelt == id && isDir:
	case bare && r.real.anywhere(c.Value, isDir):
	case spelt == id:
		r.namesFolder(c.Span, strings.TrimPrefix(id, r.frame.Down))
	case bare:
		r.wrongCase(c.Span, c.Value, entityType, path.Base(spelt))
	default:
		r.wrongCase(c.Span, c.Value, entityType, strings.TrimPrefix(spelt, r.frame.Down))
	}
}

// checkLiterals judges those members of a file glob that have no wildcard. A
// list of names to hide may well hold one that is a folder's here, such as
// ".env", so in braces a bare name is refused only if all the members are.
func (r *resolver) checkLiterals(patterns []string, at diag.Span) {
	if !r.speaksOfThisTree() {
		return
	}
	var folders []string
	for _, pattern := range patterns {
		literal := strings.TrimPrefix(pattern, "**/")
		bare := !strings.Contains(literal, "/")
		if strings.ContainsAny(literal, `*?[\`) || strings.HasSuffix(pattern, "/") {
			continue
		}
		id := path.Join("/", literal)
		spelt, folder := r.real.find(r.frame.Down + id)
		switch there := spelt == r.frame.Down+id; {
		case there && folder && !bare:
			r.namesFolder(at, id)
		case there && folder:
			folders = append(folders, id)
		case !there && bare && len(patterns) == 1:
			r.bareNames = append(r.bareNames, bareName{name: literal, entityType: "file", at: at, pattern: true})
		}
	}
	if len(folders) > 0 && len(folders) == len(patterns) && !r.real.anywhere(folders[0][1:], false) {
		r.namesFolder(at, folders[0])
	}
}

// checkBareNames looks for all of them in one pass over the tree.
func (l *loader) checkBareNames() {
	if len(l.bareNames) == 0 {
		return
	}
	// Each holds, by a wanted name in lower case, one id for each spelling of it.
	files, folders := map[string][]string{}, map[string][]string{}
	for _, n := range l.bareNames {
		files[strings.ToLower(n.name)], folders[strings.ToLower(n.name)] = nil, nil
	}
	spelt := func(ids []string, name string) int {
		return slices.IndexFunc(ids, func(id string) bool { return path.Base(id) == name })
	}
	note := func(in map[string][]string, id string) {
		name := path.Base(id)
		key := strings.ToLower(name)
		if ids, wanted := in[key]; wanted && spelt(ids, name) < 0 {
			in[key] = append(ids, id)
		}
	}
	for f := range l.world.Files() {
		note(files, f.ID)
	}
	for id := range l.world.Folders() {
		note(folders, id)
	}
	for _, n := range l.bareNames {
		key, isDir := strings.ToLower(n.name), n.entityType == "dir"
		own, folder := files[key], spelt(folders[key], n.name)
		if isDir {
			own = folders[key]
		}
		switch {
		case spelt(own, n.name) >= 0, folder < 0 && (len(own) == 0 || n.pattern), l.sheet.reported[n.at]:
		case ignoresName(l.world, n.name, isDir), l.real.anywhere(n.name, isDir):
		case folder >= 0:
			l.namesFolder(n.at, folders[key][folder])
		default:
			l.wrongCase(n.at, n.name, n.entityType, path.Base(own[0]))
		}
	}
}

// dottedID doubts `tool#a.b` where "a.b" is a tool and "a" is none.
func (r *resolver) dottedID(entityType string, p *cssparse.Part, id string) {
	listed := func(id string) bool {
		return slices.Contains(r.real.ids[[2]string{entityType, strings.ToLower(id)}], id)
	}
	if id != p.Name && listed(p.Name) && !listed(id) {
		r.doubt(p.Span, "after the id of a %s, a dot starts a class, so this does not name the %[1]s %q", entityType, p.Name).
			Helpf("write %s[id=%s]", entityType, cssparse.Quote(p.Name))
	}
}

func (l *loader) wrongCase(at diag.Span, written, entityType, spelt string) {
	l.sheet.reported[at] = true
	// Another repository may have just that spelling.
	if l.ceiling != 0 {
		l.sheet.doubts.Warnf(MatchesNothing, at, "%q does not match the %s %q", written, entityType, spelt).Helpf("ids are case-sensitive")
		return
	}
	l.diags.Errorf(at, "%q differs only by case from the %s %q", written, entityType, spelt).Helpf("ids are case-sensitive; did you mean %q?", spelt).
		Respell(written, spelt, true)
}

func (l *loader) namesFolder(at diag.Span, id string) {
	l.sheet.reported[at] = true
	l.diags.Errorf(at, "%s is a folder, and this selector matches only a file of that name", id).
		Helpf("for the files beneath it, write dir#%s or file:glob(%s)", id, cssparse.Quote(glob.Escape(id)+"/"))
}
