// Package diag holds diagnostics as data, apart from how they are shown.
package diag

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"
)

// Source is the decoded text of one input file.
type Source struct {
	// Name has forward slashes and is relative to the world's root.
	Name string
	Text string

	once  sync.Once
	lines []int
}

func (s *Source) lineStarts() []int {
	s.once.Do(func() {
		s.lines = []int{0}
		for i := range len(s.Text) {
			if s.Text[i] == '\n' {
				s.lines = append(s.lines, i+1)
			}
		}
	})
	return s.lines
}

// At returns the span of up to length bytes at a line and column, both counted
// from one, the column in characters.
func (s *Source) At(line, column, length int) Span {
	starts := s.lineStarts()
	at := starts[min(max(line, 1), len(starts))-1]
	for ; column > 1 && at < len(s.Text) && s.Text[at] != '\n'; column-- {
		_, size := utf8.DecodeRuneInString(s.Text[at:])
		at += size
	}
	return Span{s, at, min(at+length, len(s.Text))}
}

// Span is a range of bytes in a source. The zero Span is nowhere.
type Span struct {
	Source     *Source
	Start, End int
}

// Line returns the span's first line, counted from one, or zero for nowhere.
func (s Span) Line() int {
	if s.Source == nil {
		return 0
	}
	line, _ := slices.BinarySearch(s.Source.lineStarts(), s.Start+1)
	return line
}

// Column returns the span's first column, in characters counted from one.
func (s Span) Column() int {
	if s.Source == nil {
		return 0
	}
	return 1 + utf8.RuneCountInString(s.Source.Text[s.Source.lineStarts()[s.Line()-1]:s.Start])
}

// String returns a position such as "umwelt.umw:12", or "" for nowhere.
func (s Span) String() string {
	if s.Source == nil {
		return ""
	}
	return s.Source.Name + ":" + strconv.Itoa(s.Line())
}

// Severity says whether a diagnostic stops compilation.
type Severity uint8

// An Error cannot be silenced. A Warning has an id by which it can.
const (
	Error Severity = iota
	Warning
)

// Diagnostic is one finding.
type Diagnostic struct {
	Severity Severity
	ID       string
	Span     Span
	Message  string
	// Help is the next step, such as `did you mean "editable"?`.
	Help  string
	Notes []Note
	// Fixes are alternatives, the likeliest first.
	Fixes []Fix
}

// Note points at a second place that a diagnostic is about.
type Note struct {
	Span    Span
	Message string
}

// List collects the diagnostics of one run.
type List []*Diagnostic

// Errorf adds an error and returns it, so that help and notes can follow.
func (l *List) Errorf(at Span, format string, args ...any) *Diagnostic {
	d := &Diagnostic{Span: at, Message: fmt.Sprintf(format, args...)}
	*l = append(*l, d)
	return d
}

// Warnf adds a warning with an id and returns it.
func (l *List) Warnf(id string, at Span, format string, args ...any) *Diagnostic {
	d := l.Errorf(at, format, args...)
	d.Severity, d.ID = Warning, id
	return d
}

// HasErrors reports whether anything in the list stops compilation.
func (l *List) HasErrors() bool {
	return slices.ContainsFunc(*l, func(d *Diagnostic) bool { return d.Severity == Error })
}

// Helpf sets the next step.
func (d *Diagnostic) Helpf(format string, args ...any) *Diagnostic {
	d.Help = fmt.Sprintf(format, args...)
	return d
}

// Notef adds a second place.
func (d *Diagnostic) Notef(at Span, format string, args ...any) *Diagnostic {
	d.Notes = append(d.Notes, Note{at, fmt.Sprintf(format, args...)})
	return d
}
