//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

// lockWait is how long a run waits for another to finish applying its changes.
const lockWait = 10 * time.Second

// statusNotFound is what shells and the dynamic loader give when a file is missing.
const statusNotFound = 127

// A verdict is a change with the table's answer to it.
type verdict struct {
	stage.Change
	Refusal
}

// commit applies the staged changes that are allowed, and keeps the rest. With
// a reason to abandon them, it applies none.
func (s *supervisor) commit(abandon error) (Report, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// What follows a Sync is another call, with counts of its own.
	clear(s.read)
	changes, err := s.stage.Changes(s.folders())
	if err != nil {
		return Report{}, err
	}
	var all []verdict
	for _, c := range changes {
		if v, governed := s.weigh(c); governed {
			if abandon != nil {
				v.refuse("the run was cancelled: " + abandon.Error())
			}
			all = append(all, v)
		}
	}
	if len(all) > 0 {
		defer lock(s.areas[0].path)()
	}

	var report Report
	failed := map[string]bool{}
	for _, v := range all {
		if s.apply(&v, failed[v.MovedTo]) {
			report.Applied++
			continue
		}
		failed[v.Path] = true
		if !v.Delete && v.Kind != stage.Folder {
			if err := s.keep(&report, &v); err != nil {
				return report, fmt.Errorf("keeping the refused %s: %w", diag.Printable(v.Entity.ID), err)
			}
		}
		s.stage.Drop(v.Change)
		report.Refused = append(report.Refused, v.Refusal)
	}
	report.Refused, s.refused = append(report.Refused, s.refused...), nil
	for _, r := range report.Refused {
		s.rules.run.Refuse(r.Access, r.Decision)
	}
	return report, nil
}

func (v *verdict) refuse(reason string) {
	v.Verdict, v.Reason, v.Source, v.Rule = checker.Deny, reason, "", ""
}

func (s *supervisor) weigh(c stage.Change) (verdict, bool) {
	v := verdict{Change: c, Refusal: Refusal{Access: checker.Write}}
	if c.Delete {
		v.Access = checker.Delete
	}
	var governed bool
	if v.Decision, governed = s.judgeChange(v.Access, c.Path, c.Kind); !governed || v.Verdict == checker.Deny {
		return v, governed
	}
	if s.state != "" && within(c.Path, s.state) {
		v.refuse("it is in umwelt's own state folder")
	}
	if c.Kind == stage.Link && !c.Delete && !s.leadsToSight(c) {
		v.refuse("it is a link to something that the sandbox does not have")
	}
	if c.ModeOnly && s.holdsDenied(c.Path) {
		v.refuse("the folder's mode also guards files that may not be changed")
	}
	// A new folder must not take the name of a guarded file.
	for dir := path.Dir(c.Path); !c.Delete && s.stage.Original(dir) != stage.Folder; dir = path.Dir(dir) {
		if d, ok := s.judgeChange(checker.Write, dir, stage.Folder); ok && d.Cause == checker.Guard && d.Verdict < v.Verdict {
			d.Entity = v.Entity
			v.Decision = d
		}
	}
	return v, true
}

// holdsDenied says that a folder of the host has a file beneath it that may not be changed.
func (s *supervisor) holdsDenied(dir string) bool {
	// One that cannot be listed may hold anything.
	return unix.Access(dir, unix.R_OK|unix.X_OK) != nil || slices.ContainsFunc(stage.Names(dir), func(base string) bool {
		item, _ := stage.Stat(path.Join(dir, base))
		if item.Kind == stage.Folder {
			return s.holdsDenied(item.Host)
		}
		d, _ := s.judgeChange(checker.Write, item.Host, item.Kind)
		return d.Verdict == checker.Deny
	})
}

// leadsToSight keeps a command from planting a link that makes some later tool
// on the host read what the command could not.
func (s *supervisor) leadsToSight(c stage.Change) bool {
	target := c.Target
	if !path.IsAbs(target) {
		target = path.Dir(c.Path) + "/" + target
	}
	inside, err := s.stage.Resolve(os.Getpid(), target, true)
	if err != nil || inside.Path == "" {
		return false
	}
	id, governed := s.id(inside.Path)
	if !governed {
		return withinAny(inside.Path, s.system) && (inside.Mounted || inside.Kind == stage.File)
	}
	// On the host, a hidden link or file may stand on the way.
	if onHost, ok := s.rules.judge.ID(target); !ok || onHost != id && !s.readable(onHost) {
		return false
	}
	if inside.Kind == stage.Folder {
		return s.showsFolder(id)
	}
	return s.readable(id)
}

// apply makes one change, or says in v why it did not.
func (s *supervisor) apply(v *verdict, renameFailed bool) bool {
	switch {
	case v.Verdict == checker.Deny:
		return false
	case renameFailed:
		v.refuse("it was renamed, and its new name was refused")
		return false
	}
	kind := map[stage.Kind]gate.Kind{stage.Folder: gate.Folder, stage.Link: gate.Link}[v.Kind]
	err := s.rules.permit(fileRequest(v.Access, v.Entity.ID), kind)
	if why, refused := errors.AsType[*broker.Refusal](err); refused {
		v.Verdict, v.Reason, v.Source, v.Rule = why.Verdict, why.Reason, why.Source, why.Rule
		return false
	}
	if err == nil {
		err = s.stage.Apply(v.Change)
	}
	if err != nil {
		v.refuse(err.Error())
	}
	return err == nil
}

func (s *supervisor) keep(report *Report, v *verdict) (err error) {
	if report.Kept == "" {
		parent := filepath.Join(s.state, "refused")
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return err
		}
		if report.Kept, err = os.MkdirTemp(parent, time.Now().UTC().Format("20060102-150405-")); err != nil {
			return err
		}
	}
	v.Kept = filepath.Join(report.Kept, v.Entity.ID)
	return s.stage.Keep(v.Change, v.Kept)
}

// lock keeps two runs from applying changes at once. Each change is safe by
// itself, so a lock that cannot be had is no reason to lose them.
func lock(dir string) (unlock func()) {
	f, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	for start := time.Now(); time.Since(start) < lockWait; time.Sleep(5 * time.Millisecond) {
		if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
	}
	return func() { _ = f.Close() }
}

// unreported returns the programs that were missed, if the command failed: most
// that succeed were only looking to see what there is.
func (s *supervisor) unreported(status int, report Report) []Refusal {
	if status == 0 {
		return nil
	}
	if status == statusNotFound {
		s.missed = append(s.missed, s.alone...)
	}
	return slices.DeleteFunc(s.missed, func(m Refusal) bool {
		return slices.ContainsFunc(report.Refused, func(r Refusal) bool { return r.Entity == m.Entity })
	})
}
