//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// This file keeps what a harness has for itself from the programs that it starts.

// findHarness takes in the harness's folders and files, by paths that are free of links.
func (l *layout) findHarness(h *Harness) error {
	if h == nil {
		return nil
	}
	if l.hostHome == "" || worldpath.Within(l.hostHome, l.root) {
		return fmt.Errorf("the world's root %s holds the home folder, where the harness keeps its own; start it in a project", l.root)
	}
	for _, name := range h.Folders {
		resolved := realFolder(name)
		if resolved == "" || worldpath.Within(l.root, resolved) {
			return fmt.Errorf("the harness cannot have %s for itself, since it is no folder or holds the project", name)
		}
		if resolved != name && realFolder(path.Dir(name)) != path.Dir(resolved) {
			l.links[name] = resolved
		}
		l.harnessFolders = append(l.harnessFolders, resolved)
	}
	for _, name := range h.Files {
		if dir := realFolder(path.Dir(name)); dir != "" {
			name = childOf(dir, path.Base(name))
		}
		l.harnessFiles = append(l.harnessFiles, name)
	}
	// The agent's part of those folders, such as its plans, is the harness's too.
	for _, area := range l.areas {
		if worldpath.WithinAny(area, l.harnessFolders) {
			l.agents = append(l.agents, area)
		}
	}
	l.areas = slices.DeleteFunc(l.areas, func(area string) bool { return slices.Contains(l.agents, area) })
	return nil
}

// isHarnessFile says whether a path is one of [Harness.Files], which are reached on the host's side.
func (l *layout) isHarnessFile(name string) bool {
	return slices.ContainsFunc(l.harnessFiles, func(file string) bool {
		return worldpath.Within(name, file) || (strings.HasPrefix(name, file) && name[len(file)] == '.')
	})
}

// mayBeAgents says that the agent may have made what is at a path. A link there must
// not lead the harness to its own credentials, which it would then show to the model.
func (l *layout) mayBeAgents(name string) bool {
	return l.governs(name) || worldpath.WithinAny(name, l.agents)
}

// needsNoGrant says that a program is one of the harness's. One in its folders is there for no guest.
func (b *box) needsNoGrant(file string) bool {
	h := b.opts.Harness
	return h != nil && (h.Needs(file) || b.zoneOf(file) == harnesses)
}

// roleOf returns the role of a caller. A process that has forked, and loaded no program yet, is a guest.
func (s *supervisor) roleOf(c *notify.Call) Role {
	if s.opts.Harness == nil || c == nil {
		return Guest
	}
	pid := int(c.Status().Number("Tgid", 10))
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roles[pid]
}

func (s *supervisor) isHarness(c *notify.Call) bool { return s.roleOf(c) == Itself }

// mayConnect keeps all but the hook from its address. Whoever could make an event up
// could pass for the person, or answer their own "ask".
func (s *supervisor) mayConnect(c *notify.Call, address []byte) bool {
	h := s.opts.Harness
	if h == nil {
		return true
	}
	s.opening.Wait()
	return string(address) != string(pathAddress("\x00"+h.HookAddress[1:])) || s.roleOf(c) == Hook
}

// assignRole is called when a process has loaded a program, before its first instruction.
func (s *supervisor) assignRole(pid int) {
	h, proc := s.opts.Harness, "/proc/"+strconv.Itoa(pid)
	if h == nil {
		return
	}
	// What cannot be read is of a process that has been killed.
	status, _ := os.ReadFile(proc + "/status")
	line, _ := os.ReadFile(proc + "/cmdline")
	file, _ := os.Readlink(proc + "/exe")
	s.mu.Lock()
	was, hasLoaded := s.roles[pid]
	if !hasLoaded {
		// The filter refuses CLONE_PARENT, so this is the process that made it, or the first inside.
		was = s.roles[int(notify.Status(status).Number("PPid", 10))]
	}
	s.mu.Unlock()
	role := Itself
	// The first process may go through a launcher or two.
	if pid != s.main {
		role = h.RoleOf(was, file, strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roles[pid] = role
}

// serveHarness opens the way by which the harness's hook and commands get out.
// The sandbox gives out no socket until its program is loaded, so this does not wait.
func (s *supervisor) serveHarness() {
	h := s.opts.Harness
	if h == nil {
		return
	}
	s.opening.Go(func() {
		hooks, errHooks := s.network.Listen(h.HookAddress)
		others, errOthers := s.network.Listen(h.Address)
		if err := errors.Join(errHooks, errOthers); err == nil {
			h.Serve(hooks, others)
		} else if s.holder.started() == nil {
			s.abort(fmt.Errorf("cannot listen for the harness's hook: %w", err))
		}
	})
}
