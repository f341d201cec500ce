package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// Compiler turns a task's own policy sheet into the bytes of a table, in the
// broker's world. An agent may have written the sheet, so it must read no file.
type Compiler func(sheet string) ([]byte, error)

// Grant lets a task use one tool. A task with grants has nothing else, and has
// these only as far as the table allows them too.
type Grant struct {
	Tool string `json:"tool"`
	// Operation is "read", "write", "delete", "run", "connect", "send" or "use".
	// Without one, the tool may touch whatever the table allows it.
	Operation string `json:"operation,omitempty"`
	// Resource is a pattern of `:glob()` on the file, program, host or recipient;
	// for "use" it starts with the type, as in "account#team-*". Empty means any.
	Resource string `json:"resource,omitempty"`

	// MaxCalls and MaxRate, such as "10/min", cap the calls made under the grant.
	// Their zero values set no cap.
	MaxCalls int    `json:"max_calls,omitempty"`
	MaxRate  string `json:"max_rate,omitempty"`
	// Recipients are patterns for the only addresses that it may send to. A list
	// that is empty, and not nil, allows none.
	Recipients []string `json:"recipients,omitempty"`
	// Args gives the values that some of the tool's arguments must have.
	Args map[string]string `json:"args,omitempty"`
}

// compileGrants returns a task's table and its digest, or nothing if it has no grants.
func (p *policy) compileGrants(grants []Grant, sheet string) (data []byte, digest string, err error) {
	switch {
	case grants == nil && sheet == "":
		return nil, "", nil
	case len(grants) > 0 && sheet != "":
		return nil, "", errors.New("give a task either grants or a sheet, not both")
	case p.compile == nil:
		return nil, "", errors.New("a task's grants need the world's source: set Options.Compile, or give umwelt-broker a --world beside its --table")
	case sheet == "":
		if sheet, err = grantSheet(p.judge.Table(), grants); err != nil {
			return nil, "", err
		}
	}
	if len(sheet) > MaxSheet {
		return nil, "", fmt.Errorf("the task's grants are longer than %d bytes", MaxSheet)
	}
	if data, err = p.compile(sheet); err != nil && grants != nil {
		return nil, "", inGrants(err)
	} else if err != nil {
		return nil, "", err
	}
	table, err := checker.Load(data)
	if err != nil {
		return nil, "", err
	}
	return data, table.Digest(), nil
}

// inGrants words a compiler's error for someone who has not seen the sheet that [grantSheet] wrote.
func inGrants(err error) error {
	text := regexp.MustCompile(`(?m)^grants:(\d+):\d+: error:`).ReplaceAllString(err.Error(), "grant $1:")
	return errors.New(regexp.MustCompile(`\n[ \d]*\|.*`).ReplaceAllString(text, ""))
}

const noGrant = "no grant names it"

// grantSheet writes typed grants as a policy, each on the line of its number, so
// that the checker decides them too. Secrets follow the table: one is added only to a request that is allowed.
func grantSheet(table *checker.Table, grants []Grant) (string, error) {
	var sheet strings.Builder
	sheet.WriteString("@layer nothing, granted; @layer granted { ")
	perTool := map[string]int{}
	for _, g := range grants {
		perTool[g.Tool]++
	}
	for i, g := range grants {
		rules, err := g.rules(table, perTool[g.Tool] == 1)
		if err != nil {
			return "", fmt.Errorf("grant %d: %w", i+1, err)
		}
		sheet.WriteString(strings.Join(rules, " ") + "\n")
	}
	return sheet.String() + `} @layer nothing { file { visible: false; reason: "` + noGrant + `"; } } secret { allow: true; }`, nil
}

func (g Grant) rules(table *checker.Table, only bool) ([]string, error) {
	entity, listed := table.Entity("tool", g.Tool)
	if !listed {
		entity = &checker.Entity{Type: "tool", ID: g.Tool}
	}
	if g.Resource != "" && g.Operation == "" {
		return nil, errors.New("a resource needs an operation")
	}
	if !only && g.Operation == "" && g.Recipients != nil {
		// Else it would lift the bounds of the tool's other grants, and its caps would count their calls.
		g.Operation = "send"
	}
	switch {
	case !table.Exists("tool", g.Tool):
		return nil, fmt.Errorf("there is no tool %q in the world", clip(g.Tool))
	case (g.Operation != "" || g.Recipients != nil) && !entity.Described && !harness.Knows(entity.ID):
		return nil, fmt.Errorf("nothing says what tool %q touches, so this could not be enforced: give it `args` in the world", g.Tool)
	case g.Recipients != nil && g.Resource != "" && g.Operation == "send":
		return nil, errors.New("name whom it may send to either as the resource or as recipients")
	case g.MaxCalls < 0 || !isWord(strings.Replace(g.MaxRate, "/", "", 1)):
		return nil, errors.New("a cap is malformed: write a count above zero, or a rate such as 10/min")
	}
	tool := "tool[id=" + quote(g.Tool) + "]"
	for _, name := range slices.Sorted(maps.Keys(g.Args)) {
		if !isWord(name) {
			return nil, fmt.Errorf("%q cannot be the name of an argument in a rule", clip(name))
		}
		// A built-in tool has more arguments than the world lists.
		if entity.Described && !harness.Knows(entity.ID) && !slices.ContainsFunc(entity.Args, func(a checker.ArgEffect) bool { return a.Name == name }) {
			return nil, fmt.Errorf("tool %q has no argument %q in the world", g.Tool, clip(name))
		}
		tool += "[arg-" + name + "=" + quote(g.Args[name]) + "]"
	}
	targets, err := g.targets(table, entity)
	if err != nil {
		return nil, err
	}
	rules := []string{tool + " { allow: true; }"}
	for _, t := range targets {
		rules = append(rules, tool+" "+t.selector+" { "+t.grants+" }")
	}
	// A tool's several grants each count their own calls.
	capped := tool
	if !only && g.Operation != "" && len(targets) > 0 {
		capped += " " + targets[0].selector
	}
	if g.MaxCalls > 0 {
		rules = append(rules, fmt.Sprintf("%s { max-calls: %d; }", capped, g.MaxCalls))
	}
	if g.MaxRate != "" {
		rules = append(rules, fmt.Sprintf("%s { max-rate: %s; }", capped, g.MaxRate))
	}
	return rules, nil
}

type target struct{ selector, grants string }

// targets returns what the grant's tool may touch, the operation's own first.
func (g Grant) targets(table *checker.Table, tool *checker.Entity) ([]target, error) {
	const allow, read, change = "allow: true;", "visible: true;", "editable: true;"
	matching := func(kind, pattern string) string {
		if pattern == "" {
			return kind
		}
		return kind + ":glob(" + quote(pattern) + ")"
	}
	var targets []target
	switch g.Operation {
	case "":
		targets = []target{{"file", read + change}, {"exec", allow}, {"network", allow}, {"skill", allow}}
		for _, arg := range tool.Args {
			if kind, ok := strings.CutPrefix(arg.Effect, "use "); ok && table.HasProperty(kind, "allow") && kind != "tool" {
				targets = append(targets, target{kind, allow})
			}
		}
	case "read":
		targets = []target{{matching("file", g.Resource), read}}
	case "write", "delete":
		// What cannot be seen cannot be changed.
		files := matching("file", g.Resource)
		targets = []target{{files + "[access=" + quote(g.Operation) + "]", change}, {files, read}}
	case "run":
		targets = []target{{matching("exec", g.Resource), allow}}
	case "connect":
		targets = []target{{matching("network", g.Resource), allow}}
	case "send":
	case "use":
		kind, pattern, _ := strings.Cut(g.Resource, "#")
		if !isWord(kind) || !table.HasProperty(kind, "allow") {
			return nil, errors.New(`the resource of "use" must start with a type of the world, as in "skill#publish"`)
		}
		targets = []target{{matching(kind, pattern), allow}}
	default:
		return nil, fmt.Errorf("unknown operation %q: use read, write, delete, run, connect, send or use", clip(g.Operation))
	}
	patterns := g.Recipients
	if patterns == nil && (g.Operation == "" || g.Operation == "send") {
		patterns = []string{cmp.Or(g.Resource, "*")}
	}
	var recipients []string
	for _, pattern := range patterns {
		recipients = append(recipients, ":glob("+quote(pattern)+")")
	}
	if len(recipients) > 0 {
		targets = append(targets, target{"recipient:is(" + strings.Join(recipients, ", ") + ")", allow})
	}
	return targets, nil
}

func isWord(s string) bool {
	return strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == ""
}

// quote writes a CSS string.
func quote(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\a `, "\r", `\d `, "\f", `\c `).Replace(s) + `"`
}
