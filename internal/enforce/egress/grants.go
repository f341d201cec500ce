package egress

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
)

// Possible says whether any request at all could be allowed or approved.
func Possible(view *gate.View) bool {
	return MayAllow(view, checker.Request{Access: checker.Connect, Type: "network", Open: true})
}

// MayAllow says whether a request, however what it leaves open turns out, could be allowed or approved.
func MayAllow(view *gate.View, request checker.Request) bool {
	// Only the broker knows what the operator's request names.
	for _, request.Requested = range []bool{false, true} {
		if _, high := view.Bounds(request); high > checker.Deny {
			return true
		}
	}
	return false
}

// NamesLocalhost says that requests to localhost, or to a name beneath it, must be
// seen under that name: the world lists such a name, or has a secret for one.
func NamesLocalhost(view *gate.View) bool {
	secrets, _ := secret.All(view.Table()) // the broker has refused a table with faulty ones
	return slices.ContainsFunc(secrets, secret.Secret.IsForLocalhost) ||
		slices.ContainsFunc(view.Table().Entities("network"), func(e checker.Entity) bool { return strings.HasSuffix(e.ID, ".localhost") })
}

// Placeholders returns NAME=value for the variables that must hold the
// placeholder: those of the secrets that may be used.
func Placeholders(view *gate.View) []string {
	var pairs []string
	secrets, _ := secret.All(view.Table()) // the broker has refused a table with faulty ones
	for _, s := range secrets {
		if s.Env != "" && MayAllow(view, checker.Request{Access: checker.Use, Type: "secret", ID: s.ID}) {
			pairs = append(pairs, s.Env+"="+secret.Placeholder)
		}
	}
	slices.Sort(pairs)
	return slices.Compact(pairs)
}

// Hosts describes, one a line, the hosts that could be reached.
func Hosts(view *gate.View) (lines []string) {
	table := view.Table()
	for _, e := range table.Entities("network") {
		switch low, high := table.Bounds(&checker.Request{Context: view.Context, Access: checker.Connect, Type: "network", ID: e.ID}); {
		case low == checker.Allow:
			lines = append(lines, e.ID)
		case high == checker.Allow:
			lines = append(lines, e.ID+" (some requests)")
		case high == checker.Ask:
			lines = append(lines, e.ID+" (with approval)")
		}
	}
	if table.HasPatterns("network") && Possible(view) {
		lines = append(lines, "any allowed host that the world has by pattern")
	}
	return lines
}
