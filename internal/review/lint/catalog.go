package lint

import (
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/world"
)

// Page is the manual's page on findings. Each id is one of its headings.
const Page = "docs/lint.md"

// Kind is one kind of warning.
type Kind struct{ ID, Summary string }

// The ids of the warnings that this package makes itself.
const (
	deadGrant          = "dead-grant"
	liftedDenial       = "lifted-denial"
	exceptedDenial     = "excepted-denial"
	misspelt           = "misspelt-name"
	noEffect           = "no-effect"
	clamped            = "clamped"
	partialName        = "partial-name"
	emptyDiscovery     = "empty-discovery"
	visibleSecret      = "visible-secret"
	grantedInterpreter = "granted-interpreter"
	generatedWorld     = "generated-world"
	neverMatches       = "never-matches"
	unreachableClamp   = "unreachable-clamp"
	undescribedTool    = "undescribed-tool"
	skillContext       = "skill-context"
	unusedPolicy       = "unused-policy"
	badIgnore          = "bad-ignore"
)

// Kinds returns every kind of warning that `umwelt check` can give.
func Kinds() []Kind {
	return []Kind{
		{deadGrant, "A grant never takes effect, because a denial ties with it"},
		{"stale-harness-rules", "A harness's own rules no longer say what the policy hides"},
		{liftedDenial, "A layer, !important or a use rule lifts a denial"},
		{exceptedDenial, "A grant in another file is an exception to a denial"},
		{misspelt, "A subcommand, a flag, a program or a tool looks misspelt"},
		{noEffect, "A rule changes nothing"},
		{clamped, "A clamp defeats a rule"},
		{partialName, "A prefix or suffix ends in the middle of a name"},
		{emptyDiscovery, "A discovery finds nothing"},
		{visibleSecret, "A likely secret is visible"},
		{grantedInterpreter, "An interpreter or a shell is granted"},
		{generatedWorld, "A world file looks generated from a template"},
		{cascade.MatchesNothing, "An id or a class matches nothing in this world"},
		{neverMatches, "No call can match a selector as it is written"},
		{unreachableClamp, "An included clamp lies outside this world's root"},
		{undescribedTool, "Nothing says what a tool's arguments touch"},
		{skillContext, "A rule needs a skill as its context, which no harness gives"},
		{prove.Vacuous, "An assertion can match nothing in this world"},
		{unusedPolicy, "No world reads a policy file"},
		{"shadowed-path", "A projection hides a path in the tree"},
		{"unreadable-folder", "A folder cannot be listed"},
		{"broken-link", "A link cannot be followed"},
		{"invalid-name", "A file's name is not valid UTF-8"},
		{"no-roles", "An RBAC.md defines no roles"},
		{world.NoEffect, "Part of a role file does not do what it seems to"},
		{"parent-holds-nothing", "A parent agent has no capability to hand on"},
		{world.CheckoutName, "An id comes from the name of the checkout's folder"},
		{badIgnore, "An umwelt-ignore comment names no known warning"},
	}
}

func known(id string) bool {
	return slices.ContainsFunc(Kinds(), func(k Kind) bool { return k.ID == id })
}

// Link returns the section of the manual about an id, or "" if it has none.
func Link(id string) string {
	if !known(id) {
		return ""
	}
	return Page + "#" + id
}
