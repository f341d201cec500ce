package suggest

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// This file spells the grant for a program: a subcommand where it has them, and never
// the ways of using it that destroy something.

const (
	unseenOutside = "it runs code that umwelt cannot see, outside the sandbox"
	destructive   = "it can destroy work, or change something beyond this checkout"
)

const (
	// destructivePrograms are so however they are used.
	destructivePrograms = "rm rmdir unlink shred truncate dd mkfs wipefs kill pkill killall chown chgrp sudo doas su pkexec " +
		"ssh scp sftp rsync shutdown reboot mount umount crontab systemctl launchctl dropdb umwelt-broker"
	// destructiveWords are so as subcommands, and as parts of a tool's name.
	destructiveWords = "push reset clean rm rmi remove delete del drop clear prune purge destroy erase wipe truncate kill terminate " +
		"restore checkout rebase gc expire filter-branch filter-repo update-ref uninstall publish unpublish deploy apply " +
		"send pay transfer refund revoke approve approvals"
	// outwardWords are so for a program that works on somebody's server.
	outwardPrograms = "gh glab kubectl oc helm docker podman aws gcloud az fly flyctl heroku vercel netlify firebase terraform tofu"
	outwardWords    = "api create new edit merge close reopen comment review ready set upload import install upgrade patch scale exec " +
		"stop down cancel rerun enable disable archive rename sync login logout token"
	// destructiveFlags are left out of the grant of a subcommand that has them.
	destructiveFlags = "--force --delete --hard --prune --amend --no-verify --discard-changes -D -M"
	// interpreters run a program of the agent's, although umwelt reads what that says.
	interpreters = "awk gawk mawk nawk sqlite3"
	// gitFamilies are subcommands of git with further ones, which their descriptions do not list.
	gitFamilies = "remote reflog submodule notes"
	// taskRunners take the name of a task, as does the subcommand "run" of scriptRunners.
	taskRunners   = "make gmake just task rake"
	scriptRunners = "npm pnpm yarn bun mise"
)

// maxSubcommands is how deep subcommands are followed.
const maxSubcommands = 3

// plainWord matches what may be a subcommand or a task, and plainArguments words that are no pattern.
var (
	plainWord      = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z][a-z0-9_:-]{0,39}$`) })
	plainArguments = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w =:.,/+-]{0,60}$`) })
)

// A program is what umwelt's descriptions and the world's say of one.
type program struct {
	name string
	spec usage.Spec
	// beneath and guards remember, for a subcommand's words, those beneath it and its dangerous flags.
	beneath map[string][][]string
	guards  map[string]string
}

func (d *drafter) program(id string) *program {
	if d.programs[id] != nil {
		return d.programs[id]
	}
	p := &program{name: path.Base(id), beneath: map[string][][]string{}, guards: map[string]string{}}
	// A faulty description makes the call unknown, so nothing is suggested for it.
	p.spec, _ = usage.Builtin(p.name)
	if listed, ok := d.Table.Entity("exec", id); ok && p.spec == nil {
		p.spec, _ = usage.Parse(listed.Usage)
	}
	d.programs[id] = p
	return p
}

func (d *drafter) spellRun(r *checker.Request, unseen bool) (s spelling, why string) {
	p, command := d.program(r.ID), r.Command
	if command == nil {
		command = new(checker.Command)
	}
	words, needsMore := p.subcommand(command.Operands)
	s = spelling{head: idOf(r.Type, r.ID), declarations: allowIt, verb: "run", name: strings.Join(append([]string{r.ID}, words...), " ")}
	guards := p.guardsAt(words)
	usesGuarded := slices.IndexFunc(command.Flags, func(flag string) bool { return strings.Contains(guards, "("+flag+")") })
	arguments := strings.Join(command.Args, " ")
	switch {
	case p.destroys(words):
		return s, destructive
	case usesGuarded >= 0:
		s.name += " " + command.Flags[usesGuarded]
		return s, destructive
	case (unseen || isIn(interpreters, p.name)) && !slices.Contains(r.Task, checker.Confined):
		return s, unseenOutside
	case needsMore && (command.MoreArgs || !plainArguments().MatchString(arguments)):
		return s, "its words do not name a subcommand"
	case needsMore:
		// A grant of `git stash` would hold for `git stash drop` too.
		s.name, s.condition = strings.TrimSpace(r.ID+" "+arguments), ":args("+cssparse.Quote(arguments)+")"
	case len(words) > 0:
		s.condition = ":command(" + spellWords(words) + ")" + guards
	}
	return s, ""
}

func spellWords(words []string) string {
	spelt := slices.Clone(words)
	for i, word := range words {
		if !plainName().MatchString(word) {
			spelt[i] = cssparse.Quote(word)
		}
	}
	return strings.Join(spelt, " ")
}

// subcommand returns the leading operands that say what a program does. needsMore says
// that they do not say it yet, since it takes a further subcommand that is not there.
func (p *program) subcommand(operands []string) (words []string, needsMore bool) {
	for len(words) < maxSubcommands {
		known := p.subcommandsAt(words)
		needsOne := len(known) > 0 || p.takesFurtherWord(words)
		// Of a program that nothing describes, a first word may well be a subcommand.
		mayTakeOne := len(words) == 0 && (p.spec == nil || isIn(outwardPrograms, p.name))
		if !needsOne && !mayTakeOne {
			break
		}
		if len(words) == len(operands) || !plainWord().MatchString(operands[len(words)]) {
			return words, needsOne || isIn(outwardPrograms, p.name)
		}
		words = operands[:len(words)+1]
	}
	// Nothing describes what the services of a cloud can do, so the next word must say it.
	if isIn(outwardPrograms, p.name) && !p.hasSubcommands() {
		for len(words) < min(len(operands), maxSubcommands) && plainWord().MatchString(operands[len(words)]) {
			words = operands[:len(words)+1]
		}
		return words, len(words) < 2
	}
	return words, false
}

// takesFurtherWord says that a task's name or a subcommand follows some words, which no description lists.
func (p *program) takesFurtherWord(words []string) bool {
	switch len(words) {
	case 0:
		return isIn(taskRunners, p.name)
	case 1:
		return (words[0] == "run" && isIn(scriptRunners, p.name)) || (p.name == "git" && isIn(gitFamilies, words[0]))
	}
	return false
}

func (p *program) hasSubcommands() bool { return len(p.subcommandsAt(nil)) > 0 }

func (p *program) subcommandsAt(words []string) [][]string {
	k := strings.Join(words, " ")
	if _, ok := p.beneath[k]; !ok {
		p.beneath[k] = slices.Collect(p.spec.Subcommands(words))
	}
	return p.beneath[k]
}

// guardsAt returns the condition that leaves out a subcommand's dangerous flags, or "".
func (p *program) guardsAt(words []string) string {
	k := strings.Join(words, " ")
	if guards, ok := p.guards[k]; ok || len(words) == 0 {
		return guards
	}
	var flags []string
	for _, option := range p.spec.OptionsAt(words) {
		for _, name := range option.Names {
			// Such a letter is dangerous only where it is an option by itself, as in `git branch -D`.
			isShortForm := !strings.HasPrefix(name, "--") && len(option.Names) > 1
			if isIn(destructiveFlags, name) && !isShortForm && len(option.Values) == 0 && !slices.Contains(flags, ":flag("+name+")") {
				flags = append(flags, ":flag("+name+")")
			}
		}
	}
	p.guards[k] = ""
	if len(flags) > 0 {
		p.guards[k] = ":not(" + strings.Join(flags, ", ") + ")"
	}
	return p.guards[k]
}

func (p *program) destroys(words []string) bool {
	isOutward := isIn(outwardPrograms, p.name)
	isBad := func(word string) bool { return isIn(destructiveWords, word) || (isOutward && isIn(outwardWords, word)) }
	return isIn(destructivePrograms, p.name) || slices.ContainsFunc(words, func(word string) bool {
		return isBad(word) || isBad(p.spec.MainName(word)) || slices.ContainsFunc(wordsOfName(word), isBad)
	})
}
