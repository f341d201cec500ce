//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxLinks is how many links one path may pass through, as in the kernel.
const maxLinks = 40

// A walk is the following of one path.
type walk struct {
	*supervisor
	caller *notify.Call
	// at is the folder that has been reached, and rest is what is left of the path.
	at, rest          string
	end               ending
	follows, hasSlash bool
	last              string
	passed            int
	aliases           []string
	program           string
	// passedAgents says that a link on the way may be of the agent's making.
	passedAgents bool
	// leftSystem says that something on the way is no part of the system's folders.
	leftSystem bool
}

// setLast takes the text that the path ends with: its own, or the target of its last link.
func (w *walk) setLast(text string) {
	w.rest = strings.TrimRight(text, "/")
	w.last = w.rest[strings.LastIndexByte(w.rest, '/')+1:]
	if len(w.rest) < len(text) {
		// Before a slash a link is followed, unless the call is about the entry itself.
		w.hasSlash, w.follows = true, w.end == followLink || w.end == keepLink
	}
}

func (w *walk) run() (node, error) {
	for {
		// Most paths have no link on the way, and take one lookup.
		if whole, ok := joinPlain(w.at, w.rest); ok && !worldpath.Within(whole, "/proc") {
			n, err := w.lookupFor(whole)
			if err == nil && (!n.is(unix.S_IFLNK) || !w.follows) {
				return n, nil
			} else if err == nil {
				w.at, w.rest = parentOf(whole), ""
				if err := w.pass(&n); err != nil {
					return node{}, err
				}
				continue
			}
		}
		if n, done, err := w.stepToLink(); done || err != nil {
			return n, err
		}
	}
}

// lookupFor is [supervisor.lookup] on a walk, which knows who is asking.
func (w *walk) lookupFor(name string) (node, error) {
	n, err := w.lookup(name)
	w.leftSystem = w.leftSystem || (name != "/" && !w.isFixed(&n))
	n.forHarness = n.zone == harnesses && !w.passedAgents && w.isHarness(w.caller)
	return n, err
}

// joinPlain joins a path to a folder, unless it has dots whose meaning depends on what is before it.
func joinPlain(dir, rest string) (string, bool) {
	isClean := rest != "" && !strings.Contains(rest, "//") && !strings.Contains(rest, "./") && !strings.HasSuffix(rest, ".")
	if isClean {
		return childOf(dir, strings.TrimPrefix(rest, "/")), true
	}
	descended := false
	for name := range strings.SplitSeq(rest, "/") {
		switch {
		case name == "":
		case name != "." && name != "..":
			dir, descended = childOf(dir, name), true
		case descended:
			return "", false
		case name == "..":
			dir = parentOf(dir)
		}
	}
	return dir, true
}

// stepToLink goes name by name, until it has passed a link or come to the end.
func (w *walk) stepToLink() (n node, done bool, err error) {
	for {
		var name string
		name, w.rest, _ = strings.Cut(strings.TrimLeft(w.rest, "/"), "/")
		isLast := strings.Trim(w.rest, "/") == ""
		next := w.at
		if name == ".." {
			next = parentOf(w.at)
		} else if name != "." && name != "" {
			next = childOf(w.at, name)
		}
		if n, err = w.lookupFor(next); errors.Is(err, unix.ELOOP) {
			return node{}, true, errReplaced // a folder on the way has become a link
		} else if err != nil {
			folder, _ := w.lookupFor(w.at)
			defer folder.close()
			return node{}, true, w.errorAt(&folder, err)
		}
		switch {
		case n.is(unix.S_IFLNK) && (w.follows || !isLast):
			if n.zone == processes {
				return w.passInProc(&n, isLast)
			}
			return node{}, false, w.pass(&n)
		case isLast:
			return n, true, nil
		case !n.is(unix.S_IFDIR):
			err = w.errorAt(&n, unix.ENOTDIR)
		case strings.HasPrefix(strings.TrimLeft(w.rest, "/"), "..") && !w.shows(&n):
			// To get back out of a folder would show that it is there.
			err = unix.ENOENT
		}
		n.close()
		if err != nil {
			return node{}, true, err
		}
		w.at = next
	}
}

// errorAt returns an error about a node, unless that would give away that it is there.
func (s *supervisor) errorAt(n *node, err error) error {
	if !s.shows(n) {
		return unix.ENOENT
	}
	return err
}

// pass goes on at the target of a link, which it closes.
func (w *walk) pass(link *node) error {
	defer link.close()
	isLast := strings.Trim(w.rest, "/") == ""
	if isLast && w.program == "" && w.isInstalled(link.path) {
		w.program = link.path
	}
	switch named, isPlain := joinPlain(link.path, w.rest); {
	case link.zone != governed:
		// A link that has led into a program folder goes by the first name that it had there.
		if (w.program == "" || w.program == link.path) && !w.shows(link) {
			w.noteMissed(link)
			return unix.ENOENT
		}
	case isPlain && worldpath.Within(named, link.path) && !worldpath.IsWayToRoot(link.path, w.root):
		w.aliases = append(w.aliases, w.idOf(named))
	}
	w.passedAgents = w.passedAgents || (w.opts.Harness != nil && w.mayBeAgents(link.path))
	target, err := readLink(link.fd)
	if err != nil {
		return err
	}
	return w.jump(target)
}

func (w *walk) jump(target string) error {
	w.passed++
	if w.passed > maxLinks {
		return unix.ELOOP
	}
	if target[0] == '/' {
		w.at = "/"
	}
	if w.rest == "" {
		w.setLast(target)
	} else {
		w.rest = target + "/" + w.rest
	}
	return nil
}

// readLink returns the target of a link that is open with O_PATH.
func readLink(fd int) (string, error) { return readLinkAt(fd, "") }

func readLinkAt(dir int, name string) (string, error) {
	for size := 256; ; size *= 4 {
		text := make([]byte, size)
		if n, err := unix.Readlinkat(dir, name, text); err != nil || n == 0 {
			return "", errors.Join(err, unix.ENOENT)
		} else if n < size {
			return string(text[:n]), nil
		}
	}
}
