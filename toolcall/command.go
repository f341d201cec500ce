package toolcall

import (
	"cmp"
	"os"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/system"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

func (t *tracker) env(dir string) *shell.Env {
	env := &shell.Env{
		Dir: dir, Root: t.root, Home: t.paths.Home(), Path: t.path, Temp: os.Getenv("TMPDIR"), Flags: t.table.FlagNames(),
		BSD: system.Name == "darwin" || strings.HasSuffix(system.Name, "bsd"),
		Usage: func(program string) []string {
			if e, ok := t.table.Entity("exec", program); ok {
				return e.Usage
			}
			return nil
		},
	}
	if t.inSandbox() {
		env.Hidden = t.hidden
	}
	return env
}

// command judges the effects of a command, which may run in the sandbox.
func (t *tracker) command(effects []shell.Effect) {
	t.confined = t.inSandbox()
	t.effects(effects)
	t.confined = false
}

func (t *tracker) script(text, dir string) {
	t.command(shell.Script(text, t.env(dir)))
	// The shell is a process too, even where it starts no program.
	for i := range t.contexts {
		if d := t.table.Unconfined(&t.contexts[i]); d.Verdict != checker.Allow {
			t.keepLowest(d)
		}
	}
}

func (t *tracker) argv(words []string, dir string) {
	if len(words) == 0 {
		t.refuse("the command is empty")
		return
	}
	t.command(shell.Argv(words, t.env(dir)))
}

func (t *tracker) effects(effects []shell.Effect) {
	for _, effect := range effects {
		t.goOn()
		switch e := effect.(type) {
		case shell.Run:
			t.run(e)
		case shell.File:
			t.file(e)
		case *shell.Selection:
			t.selection(e)
		case *shell.Settings:
			t.settings(e)
		case shell.Mention:
			t.mention(e)
		case shell.Variable:
			t.variable(e)
		case shell.Copy:
			t.copy(e)
		case shell.Link:
			t.link(e)
		case shell.Fetch:
			if e.Mentioned {
				t.mentionHost(e)
			} else {
				t.fetch(e)
			}
		case shell.Patch:
			t.patch(e.Text, e.Dir)
		case shell.Unknown:
			t.unknown(e.Reason)
		default:
			t.refuse("the command has an effect that cannot be judged")
		}
	}
}

func (t *tracker) run(e shell.Run) {
	r := checker.Request{Access: checker.Run, Type: "exec", ID: e.ID, Alias: e.Alias, Open: e.Open, Command: &e.Command}
	if name := cmp.Or(e.Alias, e.ID); t.ignoreCase && strings.ToLower(name) != name {
		r.Alias = strings.ToLower(name) // such a disk finds rm for RM
	}
	if e.Open {
		t.unknown("it runs a program that is not known beforehand")
		r.Command = &checker.Command{MoreOperands: true, MoreFlags: true, MoreArgs: true}
	}
	t.noteProgram(r, &e)
	// The sandbox judges a program by its real words as it starts. It never sees a builtin.
	judgedLater := t.confined && !e.Builtin && r.Command.MoreArgs
	switch {
	case judgedLater && e.Open:
		return
	case !e.Free && judgedLater:
		t.addAtBest(r)
		return
	case !e.Free:
		t.add(r, counted)
		return
	}
	for _, ctx := range t.contexts {
		r.Context = ctx
		d, ok := t.table.Denial(&r)
		if ok && e.Respelt {
			bare := r
			bare.Command = &checker.Command{}
			general, denied := t.table.Denial(&bare)
			ok = !denied || general != d
		}
		if ok && (!judgedLater || d.Cause != checker.Uncertain) {
			t.record(r, d, incidental)
		}
	}
}

// variable judges putting the value of an inherited variable where it can be seen.
func (t *tracker) variable(e shell.Variable) {
	// The sandbox passes on only the variables that are granted.
	if t.confined {
		return
	}
	r := checker.Request{Context: t.contexts[0], Access: checker.Use, Type: "env", ID: e.Name, Open: e.Name == ""}
	if e.Common {
		if d, denied := t.table.Denial(&r); denied {
			t.record(r, d, incidental)
		}
		return
	}
	all := r
	all.ID, all.Open = "", true
	switch {
	case r.Open:
		if worst, _ := t.table.Bounds(&all); worst != checker.Allow {
			t.unknown("it prints the whole environment, which may hold secrets; name the variables")
		}
	case t.table.Exists("env", e.Name):
		t.add(r, counted)
	case t.check(&all).Cause != checker.Absent:
		// A world that lists variables means to keep the others out, but this one may not even be set.
		t.record(r, checker.Decision{
			Verdict: checker.Ask, Cause: checker.Absent, Entity: checker.Ref{Type: "env", ID: e.Name},
			Reason: "the command shows this variable, which is not in the world",
		}, incidental)
	}
}
