package wiring

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/denylist"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A harness opens some files before it asks the hook, and only its own settings can
// stop that. So they get rules made from the policy. Nothing changes those unasked,
// and `hook install` never takes a denial out.

const (
	// ourSpacing stands before a switch that was set here, and tells it from the user's.
	ourSpacing = "  "

	denyList = "/permissions/deny"
	// maxOthers is how many rules name a file or a folder that only this disk has.
	maxOthers = 200

	// StaleRules is the id of the warning that the rules no longer say what the policy does.
	StaleRules = "stale-harness-rules"
)

// ownRules are the rules that a project calls for, in a harness that is started in dir.
type ownRules struct {
	project *project.Project
	harness *harness.Harness
	dir     string
	list    *denylist.List
	// withheld are the rules that are left out since their exceptions would not hold.
	withheld []string
}

// ownRulesOf leaves out the list for a harness that has no deny rules.
func ownRulesOf(p *project.Project, h *harness.Harness, dir string) (*ownRules, error) {
	r := &ownRules{project: p, harness: h, dir: dir}
	if !h.Settings.DeniesReads {
		return r, nil
	}
	var err error
	r.list, err = denylist.Of(p)
	return r, err
}

// withoutExceptions leaves out each rule that has an exception. Its files are then named one by one.
func (r *ownRules) withoutExceptions() {
	all := r.ofPolicy()
	r.list.Excepted, r.list.Exceptions = nil, nil
	r.withheld = without(all, r.ofPolicy())
}

// ownRulesHere returns the rules for the harness as it is set up on this machine.
func ownRulesHere(p *project.Project, h *harness.Harness, dir string) (*ownRules, error) {
	r, err := ownRulesOf(p, h, dir)
	if err == nil && h.HasOwnSandbox(dir) {
		r.withoutExceptions()
	}
	return r, err
}

// ofPolicy returns the rules that depend on the world and the policy alone.
func (r *ownRules) ofPolicy() (rules []string) {
	for _, pattern := range r.list.Excepted {
		rules = append(rules, r.rule("", pattern))
	}
	for _, pattern := range r.list.Exceptions {
		rules = append(rules, r.rule("!", pattern))
	}
	for _, pattern := range r.list.Whole {
		rules = append(rules, r.rule("", pattern))
	}
	for _, pattern := range r.list.Elsewhere {
		// To the harness, one slash is the project's folder.
		rules = append(rules, "Read("+strings.Replace("/"+pattern, "/~", "~", 1)+")")
	}
	return without(rules, []string{"", harness.StartOfBlock, harness.StartOfDisk})
}

// rule words a pattern about the root, or returns "" if it lies outside the harness's folder.
func (r *ownRules) rule(negation, pattern string) string {
	// The harness takes "x/**" for the folder itself, beneath which no exception holds.
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	if name, anywhere := strings.CutPrefix(pattern, "/**/"); anywhere {
		if strings.Contains(name, "/") || strings.ContainsAny(name[:1], "!#~") {
			name = "**/" + name
		}
		return "Read(" + negation + name + ")"
	}
	root := r.project.World.Root
	if down, ok := worldpath.Rel(r.dir, root); ok {
		pattern = strings.TrimPrefix(filepath.ToSlash(down)+pattern, "./")
	} else if down, ok := worldpath.Rel(root, r.dir); ok && strings.HasPrefix(pattern, "/"+filepath.ToSlash(down)+"/") {
		pattern = pattern[len(down)+2:]
	} else {
		return ""
	}
	if negation != "" {
		return "Read(!/" + pattern + ")"
	}
	// Only a rule in this form can have exceptions.
	if strings.Contains(pattern, "/") {
		return "Read(./" + pattern + ")"
	}
	return "Read(/" + pattern + ")"
}

// others returns the rules for what is hidden on this disk and the block does not cover.
func (r *ownRules) others() (rules []string, more int) {
	for _, pattern := range r.list.Others() {
		if rule := r.rule("", pattern); rule != "" {
			rules = append(rules, rule)
		}
	}
	kept := min(len(rules), maxOthers)
	return rules[:kept], len(rules) - kept
}

// hidesDotenv says that the harness must be kept from loading .env: its commands would
// show what is hidden, or the agent could set the variables of the next hook.
func (r *ownRules) hidesDotenv() bool {
	allows := func(access checker.Access) bool {
		return r.project.Table.Check(&checker.Request{Access: access, Type: "file", ID: "/.env", Own: checker.NotOwn}).Verdict == checker.Allow
	}
	return r.harness.Settings.SkipsDotenv != "" && (!allows(checker.Read) || allows(checker.Write))
}

// denials are a file's deny rules, in their order.
type denials struct {
	// before and after are the user's. Without a block, all are after.
	before, ofPolicy, ofDisk, after []string
	hasBlock                        bool
}

func (s *settings) denials() (d denials) {
	var all []string
	if list := s.root.Find(denyList); list != nil {
		_ = json.Unmarshal(jsonc.Plain(list), &all) // what is no list of strings has no rule of ours
	}
	start, disk, end, found := harness.FindBlock(all)
	if !found {
		return denials{after: all}
	}
	return denials{all[:start], all[start+1 : disk], all[disk+1 : end], all[end+1:], true}
}

// block returns the rules from the first mark to the last.
func (d denials) block() []string {
	if !d.hasBlock {
		return nil
	}
	return slices.Concat([]string{harness.StartOfBlock}, d.ofPolicy, []string{harness.StartOfDisk}, d.ofDisk, []string{harness.EndOfBlock})
}

func without(rules, others []string) []string {
	return slices.DeleteFunc(slices.Clone(rules), func(rule string) bool { return slices.Contains(others, rule) })
}

// OwnRulesFile returns the file for a harness's own rules, given the one with its hook.
// They speak of one project, so they never go into the user's own settings.
func OwnRulesFile(h *harness.Harness, dir, hookFile string) string {
	if abs, err := filepath.Abs(hookFile); err == nil && slices.Contains(ProjectFiles(h, dir), abs) {
		return abs
	}
	files := ProjectFiles(h, dir)
	return files[len(files)-1]
}

// WriteOwnRules brings a harness's own rules in a settings file up to date, and returns
// what the user is to be told.
func WriteOwnRules(p *project.Project, h *harness.Harness, dir, path string) (notes []string, err error) {
	r, err := ownRulesHere(p, h, dir)
	if err != nil || (r.list == nil && !r.hidesDotenv()) {
		return nil, err
	}
	s, err := readSettings(h, path)
	if err != nil {
		return nil, err
	}
	ed := newEditor(s.text)
	if r.list != nil {
		notes, err = r.writeDenials(s, ed)
	} else if s.root.Find(h.Settings.SkipsDotenv) == nil {
		_, err = ed.at(s, h.Settings.SkipsDotenv, ourSpacing[1:]+"true")
		notes = []string{fmt.Sprintf("It no longer loads .env into its commands and hooks. Keep its own key in ~/%s/.env.", filepath.Dir(h.Settings.File))}
	}
	if err != nil || len(notes) == 0 {
		return nil, err
	}
	_, err = writeIfChanged(path, s.text, string(s.root.Pack()))
	return notes, err
}

// at returns the member of a member at a JSON pointer, which it first adds if need be.
func (ed editor) at(s *settings, pointer, empty string) (*hujson.Value, error) {
	outer, inner, _ := strings.Cut(pointer[1:], "/")
	parent := ed.member(&s.root, outer, "{}", 0)
	if parent.Value.Kind() != '{' {
		return nil, fmt.Errorf("%s: %q is not an object; repair the file", s.path, outer)
	}
	return ed.member(parent, inner, empty, 1), nil
}

func (r *ownRules) writeDenials(s *settings, ed editor) (notes []string, err error) {
	old := s.denials()
	others, _ := r.others()
	// A teammate's disk has other files, so a rule stays unless its file is here and no longer hidden.
	elsewhere := slices.DeleteFunc(without(old.ofDisk, others), r.namesFileHere)
	next := denials{ofPolicy: r.ofPolicy(), ofDisk: slices.Sorted(slices.Values(slices.Concat(others, elsewhere))), hasBlock: true}
	if slices.Equal(old.block(), next.block()) && len(old.before) == 0 {
		return nil, nil
	}
	// An exception that the policy no longer makes is dropped. A denial only moves down.
	surplus := without(slices.Concat(old.ofPolicy, old.ofDisk), slices.Concat(next.block(), old.after, r.withheld))
	kept := slices.DeleteFunc(surplus, func(rule string) bool { return strings.HasPrefix(rule, "Read(!") })
	value, err := ed.at(s, denyList, "[]")
	if err != nil {
		return nil, err
	}
	list, ok := value.Value.(*hujson.Array)
	end := len(old.before) + len(old.block())
	if !ok || len(list.Elements) != end+len(old.after) || slices.Contains(old.after, "") {
		return nil, fmt.Errorf("%s: permissions.deny is not a list of strings; repair the file", s.path)
	}
	elements := func(rules []string) (values []hujson.Value) {
		for _, rule := range rules {
			values = append(values, hujson.Value{BeforeExtra: ed.line(3), Value: hujson.String(rule)})
		}
		return values
	}
	list.Elements = slices.Concat(elements(next.block()), list.Elements[:len(old.before)], elements(kept), list.Elements[end:])

	notes = append(notes, "It opens some files before it asks the hook, so permissions.deny now lists what the policy hides.")
	if len(kept) > 0 {
		notes = append(notes, "These rules there do not come from the policy; remove those that you no longer want: "+strings.Join(kept, ", "))
	}
	return notes, nil
}

// namesFileHere says whether a rule of [ownRules.others] is about something on this disk.
func (r *ownRules) namesFileHere(rule string) bool {
	path := strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(rule, "Read("), ")"), "/**/*")
	_, err := os.Lstat(filepath.Join(r.dir, strings.ReplaceAll(path, `\`, "")))
	return err == nil
}

// removeOwnRules takes out what [WriteOwnRules] has put in, and says whether there was any.
func (s *settings) removeOwnRules(h *harness.Harness) bool {
	pointer, d := h.Settings.SkipsDotenv, s.denials()
	isOurSwitch := pointer != "" && s.is(pointer, "true") && string(s.root.Find(pointer).BeforeExtra) == ourSpacing
	if h.Settings.DeniesReads && d.hasBlock {
		pointer = denyList
		for range d.block() {
			removeElement(s.root.Find(pointer).Value.(*hujson.Array), len(d.before))
		}
		if !wasAdded(s.root.Find(pointer)) {
			return true
		}
	} else if !isOurSwitch {
		return false
	}
	outer, inner, _ := strings.Cut(pointer[1:], "/")
	removeMember(s.root.Find("/"+outer), inner)
	if wasAdded(s.root.Find("/" + outer)) {
		removeMember(&s.root, outer)
	}
	return true
}

// stale says how the rules that the policy calls for differ from those in a project's files.
func (r *ownRules) stale(files []*settings) string {
	if r.hidesDotenv() {
		pointer := r.harness.Settings.SkipsDotenv
		if !slices.ContainsFunc(files, func(s *settings) bool { return s.is(pointer, "true") }) {
			return "it loads .env into its commands and hooks, unless " + strings.ReplaceAll(pointer[1:], "/", ".") + " is true"
		}
	}
	if r.list == nil {
		return ""
	}
	want, how := r.ofPolicy(), "it has no rules of its own against the files that it opens before it asks the hook"
	for _, s := range files {
		have := s.denials()
		missing, surplus := without(want, have.ofPolicy), without(have.ofPolicy, want)
		switch {
		case !have.hasBlock:
		case len(have.before) > 0:
			how = "its own deny rules are stale: the exceptions among them would hold for " + some(have.before) + " too"
		case len(missing) > 0:
			how = "its own deny rules are stale, and lack " + some(missing)
		case len(surplus) > 0:
			how = "its own deny rules are stale: they should not have " + some(surplus)
		default:
			return ""
		}
	}
	return how
}

func some(rules []string) string {
	const named = 3
	if len(rules) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(rules[:named], ", "), len(rules)-named)
	}
	return strings.Join(rules, ", ")
}

// ownRules reports on the rules of a harness that has the hook.
func (d *doctor) ownRules(h *harness.Harness, files []*settings) {
	r, err := ownRulesHere(d.project, h, d.dir)
	if err != nil {
		d.say(Problem, "%s: cannot word the policy as its own rules: %v", h, err)
		return
	}
	if h.HasOwnSandbox(d.dir) {
		d.say(Note, "%s: its own sandbox is on, and umwelt's cannot start inside that; to have umwelt confine commands, turn sandbox.enabled off", h)
	}
	if how := r.stale(files); how != "" {
		d.say(Problem, "%s: %s; run `umwelt hook install %s`", h, how, h)
		return
	}
	if r.list == nil {
		return
	}
	missing, more := r.others()
	for _, s := range files {
		missing = without(missing, s.denials().ofDisk)
	}
	// Such files come and go with every build, so this is no problem in itself.
	if len(missing) > 0 {
		d.say(Note, "%s: its own deny rules are stale for files on this disk, and lack %s; run `umwelt hook install %s`", h, some(missing), h)
	}
	if more > 0 {
		d.say(Note, "%s: %d more hidden files and folders have no rule of its own; hide them with a pattern in the policy", h, more)
	}
}

// CheckOwnRules warns of stale rules in the settings that a project shares. The answer
// is the same on every machine.
func CheckOwnRules(p *project.Project, dir string) (diags diag.List) {
	for _, h := range harness.Hooked() {
		s, err := readSettings(h, SettingsFile(h, dir))
		if err != nil || len(s.entries(h, h.Protocol.ToolEvent())) == 0 || s.observes(h) {
			continue // doctor tells of a file that cannot be read
		}
		// The settings go with one world of the folder's, which the hook finds or is told.
		world := cmp.Or(flagValue(s.entries(h, h.Protocol.ToolEvent())[0].line(), "--world"), "umwelt.world.yml")
		r, err := ownRulesOf(p, h, dir)
		if err != nil || filepath.Base(world) != filepath.Base(p.Files.World) {
			continue
		}
		how := r.stale([]*settings{s})
		// Whoever wrote them may use the harness's own sandbox.
		if how != "" && r.list != nil {
			r.withoutExceptions()
			if r.stale([]*settings{s}) == "" {
				continue
			}
		}
		if how != "" {
			name, _ := filepath.Rel(p.World.Root, s.path) // both are absolute
			source := &diag.Source{Name: filepath.ToSlash(name), Text: s.text}
			diags.Warnf(StaleRules, source.At(1, 1, 1), "%s: %s", h, how).Helpf("run `umwelt hook install %s`", h)
		}
	}
	return diags
}
