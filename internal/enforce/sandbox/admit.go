//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// This file judges a program's start by its arguments.

// admit applies the rules that depend on a program's arguments, or keep count.
// Only at the call can a person be asked, so c is nil once the program is loaded.
func (s *supervisor) admit(c *notify.Call, plan *loading, arguments func() ([]string, error)) error {
	var argv []string
	for _, each := range []*program{plan.script, &plan.binary} {
		if each == nil || (!each.isLoader && ((each.original == "" && s.startsFreely(each.id)) || s.needsNoGrant(each.file))) {
			continue
		}
		if argv == nil {
			var err error
			if argv, err = arguments(); err != nil {
				return err
			}
		}
		if each.at >= len(argv) {
			return unix.EACCES
		}
		// Installers such as uv ask the loader which C library the system has.
		if args := argv[each.at+1:]; each.isLoader && len(args) > 0 && !slices.Equal(args, []string{"--version"}) {
			s.run.Refuse(checker.Run, refusal(checker.Run, "exec", each.id, "the dynamic loader would start any program; start the program itself").Decision)
			return unix.EACCES
		}
		words := append([]string{path.Base(each.id)}, argv[each.at+1:]...)
		// An interpreter is told of its script as the caller spelt that, which is not known at the call.
		key := slices.Clone(words)
		if plan.script != nil && each != plan.script && plan.script.at < len(key) {
			key[plan.script.at] = ""
		}
		// Git takes its subcommand from the name that it is started under, if that has one.
		if command, has := strings.CutPrefix(path.Base(argv[each.at]), "git-"); has && path.Base(cmp.Or(each.original, each.id)) == "git" {
			words, key = slices.Insert(words, 1, command), slices.Insert(key, 1, command)
		}
		start := each.id + "\x00" + strings.Join(key, "\x00")
		if slices.Contains(plan.admitted, start) {
			continue
		}
		if err := s.admitOne(c, each, words); err != nil {
			return err
		}
		plan.admitted = append(plan.admitted, start)
	}
	return nil
}

// startsFreely says that a program needs no look at its arguments, and no count.
func (s *supervisor) startsFreely(id string) bool {
	request, view := runRequest(id), s.view()
	low, _ := view.Bounds(request)
	return (low == checker.Allow && !view.NeedsState(request)) || slices.Contains(s.starts.trusted, id)
}

func (s *supervisor) admitOne(c *notify.Call, start *program, argv []string) error {
	view := s.view()
	request, d, named := s.judgeStart(view, start.id, argv[1:])
	var isPaidFor, isBeyondRules bool
	withPrograms(s.box, func(p *programs) bool {
		// Where all other programs are denied, a denial says nothing of a program's parts.
		isBeyondRules = !p.namesCount && helperOwners(start.file) != nil
		isPaidFor = s.starts.called[start.id] > 0
		if isPaidFor {
			s.starts.called[start.id]--
		}
		return true
	})
	objects := named && !isBeyondRules && (d.Verdict == checker.Deny || !s.run.CoversStart(request, d, startsItself(c, start)))
	if start.original != "" {
		original, about, isNamed := s.judgeStart(view, start.original, argv[1:])
		// One rule may name it under both names, and has then had its say.
		isNew := isNamed && (!named || about.Source != d.Source)
		if isNew && (about.Verdict == checker.Deny || (!objects && !s.run.CoversStart(original, about, startsItself(c, start)))) {
			request, d, objects = original, about, true
		}
	}
	switch {
	case objects && (d.Verdict == checker.Deny || c == nil || !s.run.CanAsk()):
		s.run.Refuse(checker.Run, d)
		return unix.EACCES
	case objects, !isPaidFor && view.NeedsState(request):
		return s.permit(c, gate.Need{Request: request})
	}
	return nil
}

// startsItself says that the caller is running a program of the same name, as git does for a part of its work.
func startsItself(c *notify.Call, start *program) bool {
	if c == nil {
		return false
	}
	running, err := c.Link("exe")
	return err == nil && path.Base(running) == path.Base(start.file)
}

// judgeStart returns the request to start a program with some arguments, and the [objection] to it.
func (s *supervisor) judgeStart(view *gate.View, id string, args []string) (request checker.Request, d checker.Decision, named bool) {
	request, argv := runRequest(id), append([]string{path.Base(id)}, args...)
	request.Context = view.Context
	var spellings []shell.Run
	if runs := withPrograms(s.box, func(p *programs) []shell.Run { return p.runs(argv, true) }); len(runs) > 0 && runs[0].ID == argv[0] {
		request.Command, spellings = &runs[0].Command, runs[1:]
	}
	d, named = objection(view, request)
	// A denial of "npm install" also holds for "npm i".
	for _, run := range spellings {
		other := request
		other.Command = &run.Command
		if stricter, _ := objection(view, other); run.Respelt && run.ID == argv[0] && stricter.Verdict == checker.Deny {
			d, named = stricter, true
		}
	}
	return request, d, named
}
