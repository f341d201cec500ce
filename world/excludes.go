package world

import (
	"path"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/pattern/spelling"
)

// excludedName is a pattern of a discovery that leaves out files of one name at
// any depth. In a .gitignore it would leave out such a folder too.
type excludedName struct {
	name  string
	scope *statedScope
	span  diag.Span
}

func (p *parser) noteExcludes(s *statedScope, patterns []string, n *yaml.Node) {
	for _, pattern := range patterns {
		// The patterns are checked, so they expand.
		choices, _ := glob.Expand(pattern)
		for _, choice := range choices {
			name, anyDepth := strings.CutPrefix(choice, "**/")
			if glob.Escape(name) == name && !strings.HasSuffix(name, "/") && (anyDepth || !strings.Contains(name, "/")) {
				p.l.excluded = append(p.l.excluded, excludedName{spelling.Composed(name), s, p.span(n)})
			}
		}
	}
}

// checkExcludes refuses a name that no file has and some folder does, whose files
// would stay in the world against the writer's wish.
func (l *loader) checkExcludes(w *World) {
	if l.excluded == nil || l.opts.NoWalk {
		return
	}
	byBase := map[string][]excludedName{}
	for _, e := range l.excluded {
		byBase[path.Base(e.name)] = append(byBase[path.Base(e.name)], e)
	}
	for id := range w.Folders() {
		composed := spelling.Composed(id)
		base := path.Base(composed)
		for _, e := range byBase[base] {
			if !strings.HasSuffix(composed, "/"+e.name) || e.scope.IDs == nil || !e.scope.IDs.Viable(id+"/") || id == e.scope.Pattern.Root {
				continue
			}
			if !w.HasName(path.Base(id), false) {
				l.diags.Errorf(e.span, "%s is a folder, and %q excludes only a file of that name", id, e.name).
					Helpf("write %q for all beneath it", "**/"+e.name+"/")
			}
			delete(byBase, base)
		}
	}
}
