package diff

import (
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/review/overview"
)

// This file compares what two outlines say that the agent may do.

func (r *Report) permissions(before, after *stored) {
	folders := slices.AppendSeq(slices.Collect(maps.Keys(before.folders)), maps.Keys(after.folders))
	for _, id := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		r.rights("dir#"+id, true, before.inherited(id), after.inherited(id))
	}
	for _, key := range entityKeys(before, after) {
		old, now := before.entity(key), after.entity(key)
		if old == nil || now == nil || old.May+now.May == "" {
			continue
		}
		was, is := old.Rights, now.Rights
		if was.May == "" {
			was = before.inherited(old.ID)
		}
		if is.May == "" {
			is = after.inherited(now.ID)
		}
		r.rights(key[0]+"#"+key[1], key[0] == "file", was, is)
	}
	for _, now := range after.scopes {
		if i := slices.IndexFunc(before.scopes, func(old storedScope) bool { return old.text == now.text }); i >= 0 {
			r.rights(now.text, now.Type == "file", before.scopes[i].Rights, now.Rights)
		}
	}
	r.storedRules(before.Rules, after.Rules)
	r.packs(before.Packs, after.Packs)
}

func (r *Report) rights(name string, isFile bool, was, is snapshot.Rights) {
	if was.May == "" || is.May == "" {
		return
	}
	change := func() *Change {
		return &Change{Verb: changed, Cause: name, Before: new(was.String()), After: new(is.String())}
	}
	if overview.Rises(isFile, was, is) {
		r.add(true, change())
	}
	if overview.Rises(isFile, is, was) {
		r.add(false, change())
	}
}

// storedRules takes a rule that came or went for a widening, unless its value alone rules that out.
func (r *Report) storedRules(before, after []snapshot.Rule) {
	lines := func(rules []snapshot.Rule) map[string][]string {
		all := map[string][]string{}
		for _, rule := range rules {
			text := rule.Match + " { " + rule.Sets + "; }"
			all[text] = append(all[text], rule.May)
		}
		return all
	}
	old, now := lines(before), lines(after)
	sets := func(text, value string) bool {
		return slices.ContainsFunc([]string{"allow", "visible", "editable", "available", "unconfined"}, func(property string) bool {
			return strings.HasSuffix(strings.Replace(text, " !important; }", "; }", 1), " { "+property+": "+value+"; }")
		})
	}
	for _, text := range slices.Sorted(maps.Keys(now)) {
		if old[text] == nil {
			r.add(!sets(text, "false"), presence(text, false, true))
			continue
		}
		was, is := strings.Join(old[text], " or "), strings.Join(now[text], " or ")
		isFile := strings.Contains(text, " { visible: ") || strings.Contains(text, " { editable: ")
		r.rights(text, isFile, snapshot.Rights{May: was}, snapshot.Rights{May: is})
	}
	for _, text := range slices.Sorted(maps.Keys(old)) {
		if now[text] == nil {
			r.add(!sets(text, "true"), presence(text, true, false))
		}
	}
}

// packs shows each pack that came, went or changed. An outline does not hold its rules, so that widens.
func (r *Report) packs(before, after []snapshot.Pack) {
	digests := map[string][2]string{}
	for i, packs := range [][]snapshot.Pack{before, after} {
		for _, pack := range packs {
			both := digests[pack.Name]
			both[i] = pack.SHA256
			digests[pack.Name] = both
		}
	}
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		if both := digests[name]; both[0] != both[1] {
			ch := presence("the pack "+name, both[0] != "", both[1] != "")
			ch.Note = "an outline does not hold its rules; `umwelt pack` prints them"
			r.add(true, ch)
		}
	}
}
