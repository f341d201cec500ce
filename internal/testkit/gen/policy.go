package gen

import (
	"fmt"
	"slices"
	"strings"
)

// Policy is a list of rules. Its layers are named in one order whatever the rules.
type Policy struct{ Rules []Rule }

// Rule is one rule, perhaps with one nested in it.
type Rule struct {
	// Layer is one of [Layers].
	Layer        string
	Selector     string
	Declarations []Declaration
	Nested       *Rule
}

// Declaration is one property and its value.
type Declaration struct {
	Property, Value string
	Important       bool
}

// Layers returns the places of a policy in order. The first and last are in no layer.
func Layers() []string { return []string{"(before)", "org", "team", "(after)"} }

const vocabulary = `@entity pipeline { context: false; }
@entity stage { context: true; }
@property retries { entity: pipeline; syntax: "<integer>"; restrictive-direction: min; }
@property reviewers { entity: pipeline; syntax: "<integer>"; restrictive-direction: max; initial-value: 1; }
@property frozen { entity: pipeline; syntax: "<boolean>"; restrictive-direction: true; initial-value: false; }
@property notify { entity: pipeline; syntax: "<list>"; initial-value: team; }
`

// String returns the policy's text, one rule a line.
func (p Policy) String() string {
	text := vocabulary
	for _, layer := range Layers() {
		rules := ""
		for _, r := range p.Rules {
			if r.Layer == layer {
				rules += r.String() + "\n"
			}
		}
		if layer[0] != '(' {
			rules = "@layer " + layer + " {\n" + rules + "}\n"
		}
		text += rules
	}
	return text
}

// With returns the policy with more rules.
func (p Policy) With(rules ...Rule) Policy { return Policy{slices.Concat(p.Rules, rules)} }

// String returns the rule on one line, without its layer.
func (r Rule) String() string {
	text := r.Selector + " {"
	for _, d := range r.Declarations {
		text += " " + d.Property + ": " + d.Value
		if d.Important {
			text += " !important"
		}
		text += ";"
	}
	if r.Nested != nil {
		text += " " + r.Nested.String()
	}
	return text + " }"
}

// Policy makes a policy of n rules, after broad grants that give denials something to do.
func (g *Gen) Policy(n int) Policy {
	var p Policy
	for _, entityType := range slices.Compact(append([]string{"tool"}, g.Types...)) {
		if !g.oneIn(4) {
			grant := Declaration{Property: Grants(entityType)[0], Value: "true"}
			p.Rules = append(p.Rules, Rule{Layer: g.pick(Layers()...), Selector: entityType, Declarations: []Declaration{grant}})
		}
	}
	for range n {
		p.Rules = append(p.Rules, g.Rule(g.pick(g.Types...)))
	}
	return p
}

// Rule makes a rule about a type.
func (g *Gen) Rule(entityType string) Rule {
	r := Rule{Layer: g.pick(Layers()...), Selector: g.Selector(entityType)}
	if g.oneIn(6) {
		r.Selector += ", " + g.Selector(entityType)
	}
	declare := func() Declaration {
		d := g.Declaration(entityType)
		d.Important = g.oneIn(8)
		return d
	}
	for range 1 + g.IntN(2) {
		r.Declarations = append(r.Declarations, declare())
	}
	if g.oneIn(8) && !strings.Contains(r.Selector, "dir") {
		r.Nested = &Rule{Selector: g.pick("&.red", "&:not(.blue)", "mode.red &"), Declarations: []Declaration{declare()}}
	}
	return r
}

// Grants returns the permissions that decide an access to a type.
func Grants(entityType string) []string {
	if entityType == "file" {
		return []string{"editable", "editable", "visible"}
	}
	return []string{"allow"}
}

// Properties returns the properties of a type that generated policies set.
func Properties(entityType string) []string {
	var all []string
	for _, d := range extras(entityType) {
		all = append(all, d[0])
	}
	return slices.Compact(append(all, Grants(entityType)...))
}

// extras holds a property and its values in each element.
func extras(entityType string) [][]string {
	all := [][]string{{"available", "true", "ask", "false"}, {"language", "go", "python", "text"}}
	switch entityType {
	case "network":
		all = append(all, []string{"deny", `"*.a.test"`, `"b.test"`}, []string{"taints", "dirty", "secret"})
	case "exec":
		all = append(all, []string{"unconfined", "true", "ask", "false"})
	case "resource":
		all = append(all, []string{"limit", "512MB", "1GB", "900MB"}, []string{"wall-time", "90s", "1m", "2h"})
	case "pipeline":
		all = append(all, []string{"retries", "0", "3", "10"}, []string{"reviewers", "0", "2", "3"},
			[]string{"frozen", "true", "false"}, []string{"notify", "ana", "ops"})
	case "tool":
		all = append(all, []string{"max-sum", "n 100", "n 500/d", "n 100/h"})
		fallthrough
	case "file":
		all = append(all, []string{"max-calls", "1", "5"}, []string{"max-rate", "10/min", "1/s"}, []string{"ask-above", "2", "10"}, []string{"taints", "dirty"})
	}
	return all
}

// Declaration makes a declaration that a type may have, most often a permission.
func (g *Gen) Declaration(entityType string) Declaration {
	if !g.Plain && (g.oneIn(4) || ((entityType == "resource" || entityType == "pipeline") && !g.oneIn(4))) {
		all := extras(entityType)
		chosen := all[g.IntN(len(all))]
		return Declaration{Property: chosen[0], Value: g.pick(chosen[1:]...)}
	}
	return Declaration{Property: g.pick(Grants(entityType)...), Value: g.pick("true", "true", "false", "false", "ask")}
}

// Selector makes a selector with a target of a type, and perhaps a context.
func (g *Gen) Selector(entityType string) string {
	var compounds []string
	contexts := []string{"mode", "mode", "principal", "tool", "task", "skill", "stage"}
	if g.Plain {
		contexts = contexts[:1]
	}
	used := []string{entityType}
	for g.oneIn(3) {
		if context := g.pick(contexts...); !slices.Contains(used, context) {
			used = append(used, context)
			compounds = append(compounds, g.Compound(context))
		}
	}
	switch ids := IDs(entityType); {
	case g.oneIn(12):
		compounds = append(compounds, fmt.Sprintf(`use[of="%s#%s"]`, entityType, g.pick(ids[:min(len(ids), 5)]...)))
	case entityType == "file" && g.oneIn(12):
		compounds = append(compounds, fmt.Sprintf(`use[of-like="file#%s"]`, g.pick("/src/**/*.py", "/**", "*.md")))
	case entityType == "file" && g.oneIn(5):
		folder := g.pick("dir#/src", "dir#/src/gen", "dir#gen", "dir#/", "dir", `dir:glob("/s*")`, "dir#/src > dir", "dir#/docs dir#gen",
			`dir[name^="g"]`, "dir:not(#gen)", `dir[path^="src/"]`, "dir#/ > dir")
		compounds = append(compounds, folder+g.pick("", " "+g.Compound("file"), " > "+g.Compound("file")))
	default:
		compounds = append(compounds, g.Compound(entityType))
	}
	return strings.Join(compounds, " ")
}

// Compound makes a type with up to three conditions, at most one of each kind.
func (g *Gen) Compound(entityType string) string {
	if entityType == "task" {
		return "task" + g.pick(".dirty", ".secret", ":not(.dirty)", ".dirty.secret", ".confined")
	}
	text := entityType
	if g.oneIn(4) {
		text += g.vary(func() string { return g.pick(".red", ".blue") })
	}
	if !g.oneIn(4) {
		text += g.vary(func() string { return g.onID(entityType) })
	}
	if others := otherConditions(entityType); !g.Plain && len(others) > 0 && g.oneIn(3) {
		text += g.vary(func() string { return g.pick(others...) })
	}
	return text
}

// vary makes a simple selector, its negation, or a choice of two.
func (g *Gen) vary(simple func() string) string {
	switch g.IntN(12) {
	case 0:
		return ":not(" + simple() + ")"
	case 1:
		return ":not(" + simple() + ", " + simple() + ")"
	case 2:
		return ":is(" + simple() + ", " + simple() + ")"
	}
	return simple()
}

func (g *Gen) onID(entityType string) string {
	if g.oneIn(3) || (entityType != "file" && g.oneIn(2)) {
		return "#" + strings.ReplaceAll(g.pick(IDs(entityType)...), " ", `\ `)
	}
	switch entityType {
	case "file":
		return g.pick("#a.py", "#.env", `[name^=".env"]`, `[name$=".py"]`, `[name*="a"]`, `[name~="b.py"]`, `[name="A.PY" i]`, `[path^="SRC/" i]`, "[ext=py]", "[ext=md]", `[ext^="l"]`, "[ext]",
			`[path^="src/"]`, `[path^="./src/gen/"]`, `[path^="src"]`, `[path$="/a.py"]`, `[path*="/gen/"]`, `[path="a.py"]`,
			`:glob("/src/")`, `:glob("src/**")`, `:glob("src/gen/")`, `:glob("**/gen/")`, `:glob("*.py")`, `:glob("src/*.py")`, `:glob("src/**/*.py")`,
			`:glob(".env*")`, `:glob("*.{py,md}")`, `:glob("/{src,docs}/")`, `:glob("[a-b].*")`, `:glob("?.md")`, `:glob("**")`, `:glob("/*")`, `:glob("/s**.py")`)
	case "network":
		return g.pick(`:glob("*.a.test")`, `:glob("*")`, `:glob("?.test")`, `[id$=".test"]`, `[name^="api."]`)
	case "recipient":
		return g.pick(`:glob("*@a.test")`, `[id$="b.test"]`, `[id^="ANA"]`)
	}
	return g.pick(`:glob("*o*")`, `:glob("*")`, `:glob("[a-r]*")`, `[id^="r"]`, `[name*="e"]`, "[id]")
}

func otherConditions(entityType string) []string {
	switch entityType {
	case "file":
		return []string{"[access=delete]", "[access=write]", "[access=read]", ":own", ":ignored"}
	case "tool":
		return []string{"[vendor]", "[vendor=acme]", "[vendor~=labs]", "[vendor^=acme]", "[arg-env=prod]", "[arg-env]", "[arg-env^=p]", "[arg-env=PROD i]", "[vendor*=Cm i]",
			"[arg-n<=100]", "[arg-n>100]", "[arg-n<0.5]", "[arg-n>=-2]", "[arg-n=100]"}
	case "exec":
		return []string{":command(push)", ":command(stash)", ":command(stash drop)", ":flag(-f)", ":flag(-f, --force)", ":flag(-r)", `:args("*--force*")`, `:args("push *")`}
	case "network":
		return []string{"[method=GET]", "[method^=P]", "[scheme=https]", "[port=443]", `[path^="/repos/"]`, `[path^="/repos/acme/"]`, ":requested"}
	case "recipient", "pipeline":
		return []string{":requested"}
	}
	return nil
}
