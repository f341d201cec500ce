//go:build linux && (amd64 || arm64)

package sandbox

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// This file keeps what a run was refused, for its report.

// maxHints is how many likely causes of a failure are remembered.
const maxHints = 20

// refuse logs and reports a refusal that is the sandbox's own.
func (s *supervisor) refuse(access checker.Access, id, reason string) error {
	s.run.Refuse(access, refusal(access, "file", id, reason).Decision)
	return unix.EACCES
}

func refusal(access checker.Access, entityType, id, reason string) gate.Refused {
	return gate.Refused{Access: access, Decision: checker.Decision{Entity: checker.Ref{Type: entityType, ID: id}, Reason: reason}}
}

// hint remembers a likely cause, in case the command fails.
func (s *supervisor) hint(r gate.Refused) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.hints) < maxHints && !slices.Contains(s.hints, r) {
		s.hints = append(s.hints, r)
	}
}

// hintOnce is hint for a cause that many files may share, of which the first will do.
func (s *supervisor) hintOnce(r gate.Refused) {
	s.mu.Lock()
	isKnown := slices.ContainsFunc(s.hints, func(known gate.Refused) bool { return known.Reason == r.Reason })
	s.mu.Unlock()
	if !isKnown {
		s.hint(r)
	}
}

func (s *supervisor) explainFailure() {
	s.mu.Lock()
	hints := s.hints
	s.hints = nil
	s.mu.Unlock()
	for _, r := range hints {
		s.run.Refuse(r.Access, r.Decision)
	}
}

// Report returns what has been refused since the last report. A server's host
// calls it after each request.
func (s *supervisor) Report() Report {
	report := Report{Kept: s.keepLeftovers()}
	all := s.run.Refusals()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range all[min(s.reported, len(all)):] {
		// That is for the log. To the command such a file does not exist, so nobody is told of it.
		isHidden := r.Access == checker.Read && r.Entity.Type == "file" && strings.HasPrefix(r.Reason, hiddenPrefix)
		if !isHidden {
			report.Refused = append(report.Refused, r)
		}
	}
	s.reported = len(all)
	return report
}
