package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/harness"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
)

// This file finds grants that give more than they seem to.

const interpreterNames = "bash sh python python3 node ruby perl php zsh dash ksh csh tcsh fish ash pwsh powershell cmd " +
	"nodejs deno bun tsx ts-node pypy ipython irb lua luajit Rscript julia tclsh expect osascript groovy jshell"

// isInterpreter allows for a path, a version and ".exe".
func isInterpreter(names []string, id string) bool {
	name := strings.TrimSuffix(path.Base(id), ".exe")
	return slices.Contains(names, strings.TrimRight(name, "0123456789."))
}

// context returns a context in which a shape holds, if the world has one.
func (m *model) context(s *cascade.Shape) (checker.Context, bool) {
	c := checker.Context{Enforces: checker.AllDuties}
	dims, possible := m.situation(s)
	for _, d := range dims {
		switch {
		case d.Of == "" || d.Absent:
		case d.Of == "task" && d.Kind == cascade.DimClass:
			sample.Enter(&c, d.Of, d.Name)
		case d.Kind == cascade.DimArg:
			c.Args = append(c.Args, checker.Arg{Name: d.Name, Value: d.Sample})
		case d.Kind == cascade.DimID:
			sample.Enter(&c, d.Of, d.Sample)
		}
	}
	c.ArgsKnown = true
	return c, possible
}

// allowing returns the policy's `allow: true` rules about a type.
func (l *linter) allowing(entityType string) []*compile.Rule {
	var rules []*compile.Rule
	for _, r := range l.Program.Rules {
		if r.Cause == checker.Rule && !r.Rule.Pack && r.Shape.Type == entityType && r.Declaration.Property.Name == "allow" && level(r) == checker.Allow {
			rules = append(rules, r)
		}
	}
	return rules
}

// anyCode returns a command that runs code of the agent's choosing, if a shape
// leaves room for one.
func anyCode(s *cascade.Shape) (*checker.Command, bool) {
	command := &checker.Command{Operands: []string{"script"}, Args: []string{"script"}}
	for _, d := range s.Dims {
		switch {
		case d.Of != "":
		case d.Kind == cascade.DimOperands && !d.Values.Matches("script\x00"), d.Kind == cascade.DimWords && !d.Values.Matches("script"):
			return nil, false
		case d.Kind == cascade.DimFlag && !d.Absent:
			if !slices.Contains([]string{"-c", "-e", "-m", "-r", "--eval"}, d.Name) {
				return nil, false
			}
			command.Flags, command.Args = append(command.Flags, d.Name), append([]string{d.Name}, command.Args...)
		}
	}
	return command, true
}

// interpreters reports the grants by which the checker allows an interpreter
// with any script.
func (l *linter) interpreters() {
	names := strings.Fields(interpreterNames)
	var present []sample.Entity
	for _, id := range names {
		present = append(present, l.model.views("exec", id)...)
	}
	for _, e := range l.model.population("exec") {
		if isInterpreter(names, e.ID) && !slices.Contains(names, e.ID) {
			present = append(present, e)
		}
	}
	for _, r := range l.allowing("exec") {
		command, open := anyCode(r.Shape)
		// A grant for the sandbox alone is what this warning recommends.
		confined, tested := r.Shape.Dim(cascade.DimKey{Of: "task", Kind: cascade.DimClass, Name: checker.Confined})
		if !open || (tested && !confined.Absent) {
			continue
		}
		candidates := present
		if id, single := r.Shape.IDs.Single(); single && isInterpreter(names, id) {
			candidates = l.model.views("exec", id)
		}
		var granted []string
		for _, e := range candidates {
			if !sample.Accepts(r.Shape, "", e) || slices.Contains(granted, e.ID) {
				continue
			}
			context, possible := l.model.context(r.Shape)
			context.Admitted = true
			if possible && l.Table.Check(&checker.Request{Context: context, Access: checker.Run, Type: "exec", ID: e.ID, Alias: path.Base(e.ID), Command: command}).Verdict == checker.Allow {
				granted = append(granted, e.ID)
			}
		}
		if granted == nil {
			continue
		}
		list := strings.Join(granted[:min(len(granted), maxNotes)], ", ")
		if len(granted) > maxNotes {
			list += " and other interpreters"
		}
		l.diags.Warnf(grantedInterpreter, r.Selector.Span, "this grants %s with any script, which can do anything outside a sandbox", list).
			Helpf("write `%s`, or grant one script with :command(); if it only runs in `umwelt run`, put /* %s %s */ above the rule",
				block(r.Selector.Text, "allow: ask"), marker, grantedInterpreter).
			Offer("write allow: ask", false, l.redeclaration(r, "allow: ask")...)
	}
}

// projectedTools reports a pattern of tools if the policy allows, without
// asking, one of them that nothing describes.
func (l *linter) projectedTools() {
	if !l.model.open["tool"] {
		return
	}
	rules := l.allowing("tool")
	for _, scope := range l.World.Scopes {
		if scope.Type != "tool" {
			continue
		}
		for _, r := range rules {
			ids, err := a.Intersect(r.Shape.IDs, scope.IDs)
			if err != nil {
				continue
			}
			id, inhabited := ids.Witness(glob.IDs("tool"))
			if _, listed := l.World.Entity("tool", id); !inhabited || listed || harness.Knows(id) {
				continue
			}
			context, possible := l.model.context(r.Shape)
			if possible && l.Table.Check(&checker.Request{Context: context, Access: checker.Use, Type: "tool", ID: id}).Verdict == checker.Allow {
				l.diags.Warnf(undescribedTool, scope.Span, "nothing says what the arguments of these tools touch, so their calls are judged by name and [arg-…] alone").
					Notef(r.Selector.Span, "this allows them without asking").
					Helpf("list each under `entities` with its `args`, or write `%s`", block(r.Selector.Text, "allow: ask"))
				break
			}
		}
	}
}
