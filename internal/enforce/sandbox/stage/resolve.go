//go:build linux

package stage

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is how many links one path may pass through, as in the kernel.
const maxLinks = 40

// Place is where a path leads.
type Place struct {
	// Path is free of links, or empty where the path leads into /proc or /dev or nowhere.
	Path string
	Kind Kind
	// Mounted says that it is the host's own file. Its Kind is then not known.
	Mounted bool
}

// Resolve follows a process's path as the kernel is about to, and puts in the
// stage what lies on the way.
func (s *Stage) Resolve(pid int, name string, follow bool) (Place, error) {
	at, rest := Place{Path: "/", Kind: Folder}, name
	for links := 0; rest != ""; {
		var base string
		var more bool
		if base, rest, more = strings.Cut(rest, "/"); base == "" || base == "." {
			continue
		}
		if !at.Mounted && at.Kind != Folder {
			return Place{}, nil
		}
		next := path.Join(at.Path, base)
		if next == "/proc" || next == "/dev" {
			if rest = throughProc(pid, next+"/"+rest); rest == "" || links == maxLinks {
				return Place{}, nil
			}
			links++
			continue
		}
		dir, target := at, ""
		if at = (Place{Path: next, Mounted: s.source.Mounted(next)}); at.Mounted {
			target = s.mountedLink(next)
		} else {
			var err error
			if at.Kind, target, err = s.lookup(next, strings.Trim(rest, "/") == ""); err != nil {
				return Place{}, err
			}
		}
		if target == "" || !more && !follow {
			continue
		}
		if links++; links > maxLinks {
			return Place{}, unix.ELOOP
		}
		if at = dir; target[0] == '/' {
			at = Place{Path: "/", Kind: Folder}
		}
		if more {
			target += "/"
		}
		rest = target + rest
	}
	return at, nil
}

func (s *Stage) mountedLink(name string) string {
	target, known := s.links[name]
	if !known {
		target, _ = os.Readlink(name)
		s.links[name] = target
	}
	return target
}

// throughProc rewrites a path that leaves /proc or /dev again by way of a
// process's own folders. It returns "" for any other.
func throughProc(pid int, name string) string {
	if rest, ok := strings.CutPrefix(name, "/dev/fd/"); ok {
		name = "/proc/self/fd/" + rest
	}
	rest, ok := strings.CutPrefix(name, "/proc/")
	process, rest, _ := strings.Cut(rest, "/")
	link, rest, _ := strings.Cut(rest, "/")
	if !ok || link != "cwd" && link != "root" && link != "fd" {
		return ""
	}
	if link == "fd" {
		var fd string
		fd, rest, _ = strings.Cut(rest, "/")
		link += "/" + fd
	}
	at := "/proc/" + strconv.Itoa(pid)
	if process != "self" && process != "thread-self" {
		at += "/root/proc/" + process // its number is the sandbox's own
	}
	if dir, err := os.Readlink(at + "/" + link); err == nil && dir[0] == '/' && (rest != "" || link == "cwd" || link == "root") {
		return dir + "/" + rest
	}
	return ""
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
