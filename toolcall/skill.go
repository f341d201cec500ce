package toolcall

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
)

func (t *tracker) skills(names []string) {
	for _, name := range names {
		t.skill(strings.TrimPrefix(strings.TrimSpace(name), "/"))
	}
}

// skill judges each skill that a harness may take a name for. A world knows a
// skill by its front matter, but a harness also by its folder, in any case, and
// behind the name of a plugin.
func (t *tracker) skill(name string) {
	word, _, _ := strings.Cut(name, " ")
	bare := word[strings.LastIndexByte(word, ':')+1:]
	means := func(id string) bool {
		return strings.EqualFold(id, name) || strings.EqualFold(id, word) || strings.EqualFold(id, bare)
	}
	inFolder := func(source string) bool {
		folder, _, found := strings.Cut(source, "/SKILL.md")
		return found && means(path.Base(folder))
	}
	use := checker.Request{Context: t.contexts[0], Access: checker.Use, Type: "skill"}
	var ids []string
	exact := false
	for _, e := range t.table.Entities("skill") {
		// Where the world lists the skill too, only a clamp still points at its file.
		use.ID = e.ID
		if means(e.ID) || inFolder(e.Source) || inFolder(t.table.Check(&use).Source) {
			plugin, _, _ := strings.Cut(word, ":")
			inPlugin := strings.Contains("/"+e.Source, "/"+plugin+"/skills/"+bare+"/SKILL.md") && word == name
			ids, exact = append(ids, e.ID), exact || e.ID == name || (inFolder(e.Source) && bare == name) || inPlugin
		}
	}
	if len(ids) == 0 && slices.ContainsFunc(t.table.Inputs(), func(in checker.Input) bool { return inFolder(in.Path) }) {
		t.unknown(fmt.Sprintf("the skill in the folder %.80q has another name; call it by that", bare))
	}
	// The name may also be that of a skill which the world does not list.
	if !exact {
		ids = append(ids, name)
	}
	for _, use.ID = range ids {
		t.add(use, counted)
	}
}
