package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
	"github.com/umwelt-policy/umwelt/world"
)

// This file finds slips in the names that no world lists. No list of subcommands
// or flags is complete, so only a near miss of a known one is reported.

// commonFlags are those that policies name, whatever the program.
const commonFlags = "--force --recursive --delete --no-verify --hard --global --privileged --insecure --dry-run --help --version " +
	"--output --exec --eval --auto-approve --all --prune --production"

// otherSubcommands returns a program's subcommands that need no description in package usage.
func otherSubcommands(program string) string {
	switch program {
	case "git":
		return "bugreport cherry count-objects fsck help lfs ls-tree prune repack replace rerere show-branch show-ref sparse-checkout " +
			"subtree symbolic-ref update-ref version for-each-ref mktag mktree"
	case "npm", "pnpm", "yarn":
		return "audit build cache create deprecate init link lint list login logout outdated owner pack publish rebuild remove restart " +
			"start stop test token uninstall unlink unpublish update upgrade version view"
	case "go":
		return "version work tool telemetry"
	case "cargo":
		return "bench build check clean clippy fetch init install login owner publish remove search test tree uninstall update vendor yank"
	case "docker", "podman":
		return "attach commit events history images info inspect kill login logout network pause port pull push rename restart " +
			"search secret service stack start stats stop swarm system volume wait"
	case "kubectl":
		return "annotate apply attach auth config cordon create debug delete describe diff drain edit exec expose label logs patch " +
			"port-forward proxy replace rollout scale taint uncordon wait"
	case "helm":
		return "install lint list package pull push repo rollback status template uninstall upgrade"
	case "terraform", "tofu":
		return "apply console destroy force-unlock import init output plan refresh show state taint untaint validate workspace"
	case "gh":
		return "auth browse cache codespace extension gist issue label release repo secret search variable workflow"
	case "pip", "pip3", "uv", "poetry":
		return "build check freeze install list lock publish remove show sync uninstall update"
	}
	return ""
}

// nearMiss returns the known word of which a word is a slip.
func nearMiss(word string, known []string) (string, bool) {
	// Shorter words, and a word and its plural, are one slip apart by chance.
	const shortest = 4
	if len(strings.TrimLeft(word, "-")) < shortest || slices.Contains(known, word) {
		return "", false
	}
	if i := slices.IndexFunc(known, func(k string) bool { return swapped(word, k) }); i >= 0 {
		return known[i], true
	}
	i := slices.IndexFunc(known, func(k string) bool { return diag.OneSlipApart(word, k) && word != k+"s" && k != word+"s" })
	if i < 0 {
		return "", false
	}
	return known[i], true
}

func (l *linter) reportMisspelt(m mention, word, meant, what string) {
	l.diags.Warnf(misspelt, m.Span, "%q looks like a misspelling of %s %q, which it does not match", word, what, meant).
		Helpf("write %q; if it is meant, put /* %s %s */ above the rule", meant, marker, misspelt).Respell(word, meant, false)
}

// misspeltTool is for a world that holds tools by pattern, where any name exists.
func (l *linter) misspeltTool(m mention) {
	_, listed := l.World.Entity("tool", m.Value)
	if _, exists := l.World.Facts("tool", m.Value, 0); !m.isID() || !exists || listed || harness.Knows(m.Value) {
		return
	}
	var known []string
	for _, e := range l.World.Listed("tool") {
		known = append(append(known, e.ID), e.Spellings...)
	}
	for _, name := range harness.Names() {
		known = append(known, harness.Tools(name)...)
	}
	if meant, found := nearMiss(m.Value, known); found {
		l.reportMisspelt(m, m.Value, meant, "the tool")
	}
}

// program is what is known of the words that one program takes.
type program struct {
	spec  usage.Spec
	flags []string
}

func (l *linter) program(name string) *program {
	if l.programs[name] != nil {
		return l.programs[name]
	}
	// A description with faults is an error of its own, and then teaches nothing.
	p := &program{flags: strings.Fields(commonFlags)}
	p.spec, _ = usage.Builtin(path.Base(name))
	if e, listed := l.World.Entity("exec", name); listed {
		own, _ := usage.Parse(texts(e.Usage))
		p.spec = slices.Concat(own, p.spec)
	}
	for _, line := range p.spec {
		for _, option := range line.Options {
			p.flags = append(p.flags, option.Names...)
		}
	}
	l.programs[name] = p
	return p
}

func texts(lines []world.Line) []string {
	all := make([]string, len(lines))
	for i, line := range lines {
		all[i] = line.Text
	}
	return all
}

func (l *linter) misspeltCommand(m mention) {
	name := ""
	for _, c := range m.in.Conds {
		if !c.Negated && (mention{Cond: c}).isID() {
			name = c.Value
		}
	}
	switch {
	case m.isID():
		l.misspeltProgram(m)
	case m.Kind == cascade.CondFlag:
		l.misspeltFlag(m, name, m.Name)
	case m.Kind == cascade.CondCommand && name != "":
		l.misspeltSubcommand(m, name, m.Words)
	case m.Kind == cascade.CondArgs:
		words := strings.Fields(m.Value)
		for _, word := range words {
			// A star after a flag may stand for the rest of its name.
			if flag := strings.Trim(word, "*"); strings.HasPrefix(flag, "--") && !l.startsFlag(name, flag) {
				l.misspeltFlag(m, name, flag)
			}
		}
		if len(words) > 0 && name != "" && !strings.ContainsAny(words[0], `*?[\`) && words[0][0] != '-' {
			l.misspeltSubcommand(m, name, words[:1])
		}
	}
}

func (l *linter) startsFlag(name, start string) bool {
	return slices.ContainsFunc(l.program(name).flags, func(flag string) bool { return strings.HasPrefix(flag, start) })
}

func (l *linter) misspeltFlag(m mention, name, flag string) {
	p := l.program(name)
	// Some programs take -name for --name.
	isShortForm := !strings.HasPrefix(flag, "--") && slices.Contains(p.flags, "-"+flag)
	if isShortForm || strings.ContainsAny(flag, `=*?[\`) {
		return
	}
	if meant, found := nearMiss(flag, p.flags); found {
		l.reportMisspelt(m, flag, meant, "the flag")
	}
}

func (l *linter) misspeltSubcommand(m mention, name string, words []string) {
	for depth, word := range words {
		known := l.subcommands(name, words[:depth])
		if slices.Contains(known, word) {
			continue
		}
		if depth == 0 && word == name && len(words) > 1 && slices.Contains(known, words[1]) {
			l.diags.Warnf(neverMatches, m.Span, ":command() takes the words after the program's name, so this matches only `%s %s`", name, strings.Join(words, " ")).
				Helpf("write :command(%s)", strings.Join(words[1:], " ")).Respell(word+" "+words[1], words[1], l.onlyDenies[m.Span])
		} else if meant, found := nearMiss(word, known); found {
			l.reportMisspelt(m, word, meant, "the subcommand")
		}
		return
	}
}

// misspeltProgram is for a world that holds programs by pattern. Their names are
// so many and so short that only swapped letters count.
func (l *linter) misspeltProgram(m mention) {
	const shortest = 3
	name := m.Value
	_, listed := l.World.Entity("exec", name)
	if _, exists := l.World.Facts("exec", name, 0); !exists || listed || len(name) < shortest || l.knowsProgram(name) {
		return
	}
	for i := range len(name) - 1 {
		if other := name[:i] + name[i+1:i+2] + name[i:i+1] + name[i+2:]; l.knowsProgram(other) {
			l.reportMisspelt(m, name, other, "the program")
			return
		}
	}
}

func (l *linter) knowsProgram(name string) bool {
	if l.knownPrograms == nil {
		l.knownPrograms = slices.Concat(usage.Programs(), strings.Fields(interpreterNames))
	}
	return slices.Contains(l.knownPrograms, name) || otherSubcommands(name) != ""
}
