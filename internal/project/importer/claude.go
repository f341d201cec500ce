// Package importer translates another product's permission rules into a policy.
package importer

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
)

// Target describes the project and the policy for which rules are imported.
type Target struct {
	// Root and Home are the real paths of the project and of the home folder.
	Root, Home string
	// HasBase says that the policy imports umwelt:base, which then decides where no rule matches.
	HasBase bool
	// Personal says that the settings are not shared. Their allowed commands, in
	// which tokens often stand, are then kept out of a policy that will be.
	Personal bool
	// OnlyRestrictions leaves out the allowed calls and the additional folders.
	OnlyRestrictions bool
	// Mounts are the additional folders of the settings that were imported before.
	Mounts []packs.Mount
}

// TargetAt returns the target for the project in a folder.
func TargetAt(dir string) (Target, error) {
	root, err := filepath.Abs(dir)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	home, _ := os.UserHomeDir() // without one, no path under "~" is carried over
	if realPath, err := filepath.EvalSymlinks(home); err == nil && home != "" {
		home = realPath
	}
	return Target{Root: root, Home: home}, err
}

// Imported is what a settings file comes to.
type Imported struct {
	Policy string
	// Mounts are the additional folders, which the world must project.
	Mounts []packs.Mount
}

// World returns a world that holds all that Claude Code can reach, for the policy to govern.
func (i Imported) World() string {
	world := `# What Claude Code can reach from this project. The policy says what it may do.
harnesses: [claude-code]

discover:
  - {matcher: filesystem, root: ".", gitignore: false}

projections:
  - {type: tool, match: "*"}
  - {type: skill, match: "*"}
  - {type: exec, match: "*"}
  - {type: network, match: "*"}
`
	for _, mount := range append(packs.Outside(), i.Mounts...) {
		world += "  - " + mount.String() + "\n"
	}
	return world
}

// A list is one of the three lists of rules. Each is a layer, and a later one wins.
type list string

const (
	allow list = "allow"
	ask   list = "ask"
	deny  list = "deny"
)

// value is the permission that a list gives. A denial is important, so that no
// rule added later makes an exception to it.
func (l list) value() string {
	switch l {
	case allow:
		return "true"
	case ask:
		return "ask"
	}
	return "false !important"
}

// A rule is the translation of one of Claude Code's, or of a part of it.
type rule struct {
	selectors []string
	property  string
}

func allowRule(selectors ...string) []rule { return []rule{{selectors, "allow"}} }

type importer struct {
	source *diag.Source
	notes  diag.List
	out    strings.Builder
	target Target
	mounts []packs.Mount
}

// ClaudeSettings returns the policy that decides as the `permissions` of a
// Claude Code settings file do. The warnings name each rule that was malformed,
// left out or changed. An error among them means that there is no policy.
func ClaudeSettings(source *diag.Source, target Target) (Imported, diag.List) {
	im := &importer{source: source, target: target, mounts: slices.Clone(target.Mounts)}
	root, err := jsonc.Parse(source.Text)
	if err != nil {
		line, column := 1, 1
		_, _ = fmt.Sscanf(err.Error(), "line %d, column %d", &line, &column) // other errors have no place
		im.notes.Errorf(source.At(line, column, 1), "not a settings file: %v", err).
			Helpf("repair the JSON, with straight quotes, and import it again")
		return Imported{}, im.notes
	}
	permissions := root.Find("/permissions")
	if permissions == nil || permissions.Value.Kind() != '{' {
		im.notes.Errorf(source.At(1, 1, 1), `there is no "permissions" object to import`).
			Helpf("give a file such as .claude/settings.json or .claude/settings.local.json")
		return Imported{}, im.notes
	}
	im.otherKeys(permissions.Value.(*hujson.Object))
	if !target.HasBase {
		im.defaults(permissions.Find("/defaultMode"))
	}
	lists := []list{ask, deny}
	if !target.OnlyRestrictions {
		im.additionalFolders(permissions.Find("/additionalDirectories"))
		lists = []list{allow, ask, deny}
	}
	for _, l := range lists {
		im.layer(l, permissions.Find("/"+string(l)))
	}
	if im.notes.HasErrors() {
		return Imported{}, im.notes
	}
	// Format returns a policy with errors as it is, and compiling then reports them.
	policy, _ := cssparse.Format(&diag.Source{Text: im.out.String()})
	return Imported{Policy: policy, Mounts: im.mounts}, im.notes
}

func (im *importer) span(v *hujson.Value) diag.Span {
	return diag.Span{Source: im.source, Start: v.StartOffset, End: v.EndOffset}
}

func text(v *hujson.Value) (string, bool) {
	var s string
	literal, ok := v.Value.(hujson.Literal)
	ok = ok && literal.Kind() == '"' && json.Unmarshal(literal, &s) == nil
	return s, ok
}

func (im *importer) otherKeys(permissions *hujson.Object) {
	for i := range permissions.Members {
		name := &permissions.Members[i].Name
		switch key, _ := text(name); key {
		case "allow", "ask", "deny", "defaultMode", "additionalDirectories":
		default:
			im.notes.Warnf("not-carried", im.span(name), "not carried over: the setting %q has no counterpart in a policy", key)
		}
	}
}

// defaults writes what Claude Code does where no rule matches.
func (im *importer) defaults(mode *hujson.Value) {
	rest, edits := "ask", "ask"
	if mode != nil {
		switch name, _ := text(mode); name {
		case "default", "manual":
		case "acceptEdits":
			edits = "true"
		case "plan":
			edits = "false"
		case "dontAsk":
			rest, edits = "false", "false"
		case "bypassPermissions":
			rest, edits = "true", "true"
		default:
			im.notes.Warnf("not-carried", im.span(mode), "not carried over: defaultMode %q; where no rule matches, the policy asks", name)
		}
	}
	fmt.Fprintf(&im.out, `/* Imported from Claude Code's settings. There deny beats ask and ask beats allow,
   however specific a rule is; here the order of the layers does the same.

   Rules here are about effects, so some calls get a stricter answer: a command
   also needs permission for the files that it reads and changes, and a denial
   holds however the command is spelt. */
@layer defaults, allow, ask, deny;

/* What Claude Code does where no rule matches. */
@layer defaults {
  tool, skill, exec, network { allow: %s; }
  file { editable: %s; }
  file:glob("/.{temporary,home,outside}/") { visible: %[1]s; }
`, rest, edits)
	if rest != "true" {
		im.out.WriteString(`
  /* These tools are judged by what they touch. */
  tool#Read, tool#Glob, tool#Grep, tool#LSP, tool#Edit, tool#MultiEdit, tool#Write, tool#NotebookEdit,
  tool#Bash, tool#Monitor, tool#WebFetch, tool#Skill, tool#Agent, tool#Task, tool.bookkeeping { allow: true; }

  exec#ls, exec#cat, exec#echo, exec#pwd, exec#head, exec#tail, exec#grep, exec#find, exec#wc,
  exec#which, exec#diff, exec#stat, exec#du, exec#cd { allow: true; }
  exec#git:is(:command(status), :command(log), :command(diff), :command(show), :command(blame)) { allow: true; }

  /* A command that may run needs no second permission for its hosts. */
  tool#Bash network:is([scheme="https"], [scheme="http"], [scheme="ssh"], [scheme="git"]) { allow: true; }
`)
	}
	im.out.WriteString("}\n")
}

func (im *importer) layer(l list, rules *hujson.Value) {
	if rules == nil {
		return
	}
	array, ok := rules.Value.(*hujson.Array)
	if !ok {
		im.notes.Errorf(im.span(rules), "%q must be a list of rules", l).Helpf(`write it as ["Bash(git push *)"]`)
		return
	}
	elements := withoutOwnBlock(array.Elements)
	if len(elements) == 0 {
		return
	}
	// Such lists grow by a click at a time, and are full of repeats and of names from the past.
	fmt.Fprintf(&im.out, "\n/* umwelt-ignore: no-effect, dead-grant, lifted-denial, clamped, matches-nothing (imported) */\n@layer %s {\n", l)
	written := map[string]bool{}
	for i := range elements {
		element := &elements[i]
		original, ok := text(element)
		if !ok {
			im.notes.Warnf("malformed", im.span(element), "malformed %s rule: it is not a string", l)
			continue
		}
		if l == allow && im.target.Personal && strings.HasPrefix(original, "Bash") {
			continue
		}
		translated, err := im.translate(l, original)
		var changed remark
		switch {
		case errors.As(err, &changed):
			im.notes.Warnf("changed", im.span(element), "changed: %s %s: %v", l, original, err)
		case errors.Is(err, errMalformed):
			im.notes.Warnf("malformed", im.span(element), "malformed %s rule, left out: %s", l, original).Helpf("%v", err)
		case err != nil:
			im.notes.Warnf("not-carried", im.span(element), "not carried over: %s %s", l, original).Helpf("%v", err)
		}
		if translated == nil {
			fmt.Fprintf(&im.out, "  /* Left out: %s */\n", comment(original))
		}
		for _, r := range translated {
			if line := fmt.Sprintf("  %s { %s: %s; }\n", strings.Join(r.selectors, ", "), r.property, l.value()); !written[line] {
				written[line] = true
				im.out.WriteString(line)
			}
		}
	}
	im.out.WriteString("}\n")
}

// withoutOwnBlock leaves out the rules that `hook install` made from an earlier policy.
// As denials of the last layer, they would lose their exceptions.
func withoutOwnBlock(elements []hujson.Value) []hujson.Value {
	rules := make([]string, len(elements))
	for i := range elements {
		rules[i], _ = text(&elements[i])
	}
	if start, _, end, found := harness.FindBlock(rules); found {
		return slices.Concat(elements[:start], elements[end+1:])
	}
	return elements
}

// comment makes any text safe between /* and */.
func comment(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(cssparse.Quote(s), "*/", `*\/`), "/*", `/\*`)
}

// named returns the selector of one entity.
func named(entityType, id string) string {
	if id != "" && strings.Trim(id, letters+"0123456789_-") == "" && strings.Contains(letters, id[:1]) {
		return entityType + "#" + id
	}
	return entityType + "[id=" + cssparse.Quote(id) + "]"
}

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
