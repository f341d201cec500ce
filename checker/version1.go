package checker

import (
	"path"
	"slices"
	"strings"
)

// migrateVersion1 adds, as the table is loaded, what version 1 left to the
// broker: which rules name an address, and the guards on the sources of secrets.
func (t *Table) migrateVersion1() {
	if network := t.entityType("network"); network != nil {
		for i := range network.atoms {
			markAddressRules(&network.atoms[i].rules, network.atoms[i].ids)
		}
	}
	for _, secret := range t.Entities("secret") {
		source, _ := secret.Attribute("source")
		kind, place, _ := strings.Cut(source, ":")
		place = strings.TrimSpace(place)
		// Where any other path leads is known only on the machine, and the broker guards it there.
		isFromRoot := !path.IsAbs(place) && !strings.HasPrefix(place, "~/") && !strings.HasPrefix(path.Clean(place), "../")
		switch {
		case kind == "env":
			t.guards = append(t.guards, guard{"env", place, Deny})
		case kind == "file" && isFromRoot:
			t.guards = append(t.guards, guard{"file", path.Join("/", place), Deny})
		}
	}
}

// markAddressRules marks the rules whose text spells all the hosts that they
// match: the one address, or its first numbers and a star, as in "10.1.*".
func markAddressRules(b *bucket, hosts *language) {
	isOneHost := !slices.ContainsFunc([]byte("0123456789abcdef.:"), func(next byte) bool {
		return hosts.step(hosts.start, next) != dead
	})
	spellsHosts := func(word string) bool {
		if !strings.Contains(hosts.prefix, ":") {
			word, _, _ = strings.Cut(word, ":") // a pseudo-class may follow
		}
		if start, starred := strings.CutSuffix(word, "*"); starred {
			return strings.ContainsAny(start, ".:") && strings.HasPrefix(hosts.prefix, start)
		}
		return isOneHost && word == hosts.prefix
	}
	for _, r := range b.rules {
		selector, _, _ := strings.Cut(strings.ToLower(r.text), " { ")
		words := strings.FieldsFunc(selector, func(c rune) bool { return strings.ContainsRune("#\"'=[](){}, \t\n", c) })
		r.namesAddress = slices.ContainsFunc(words, spellsHosts)
	}
	for _, br := range b.branches {
		for _, child := range br.byValue {
			markAddressRules(child, hosts)
		}
	}
}
