//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// origin says where a node's file comes from.
type origin uint8

const (
	missing origin = iota
	onDisk
	// standIn is a file of umwelt's making, and held is one that waits to be renamed.
	standIn
	held
	// descriptor is a file that the caller has open. Its path may be stale, or no path.
	descriptor
)

// An inode identifies a file, under any of its names.
type inode struct{ device, number uint64 }

func inodeOf(info *unix.Stat_t) inode { return inode{info.Dev, info.Ino} }

// A node is where a path leads.
type node struct {
	// path is absolute and free of links, but for a last one that was not to be followed.
	path   string
	zone   zone
	origin origin
	// fd and info are set unless it is missing. A file on the disk is open with O_PATH.
	fd   int
	info unix.Stat_t
	// id is the world's name for it, in the zone governed. aliases are those that it
	// was reached by through links, since a link gives nothing that its own name lacks.
	id      string
	aliases []string
	// caller is the call that it was found for, if any.
	caller *notify.Call
	// program is the name of the link in a program folder that led here, if one did.
	program string
	// hasSlash says that the path ended in a slash, and last is its last name.
	hasSlash bool
	last     string
	// isRelative says that the caller gave a relative path, and isLinked that a link lay on the way.
	isRelative, isLinked bool
	// fixedLength is that of the path's text, if the whole way lay in the system's
	// folders, which no command can change. Otherwise it is zero.
	fixedLength int
	// forHarness says that it is a harness's own, and that the harness itself has asked for it.
	forHarness bool
}

func (n *node) exists() bool        { return n.origin != missing }
func (n *node) is(kind uint32) bool { return n.exists() && n.info.Mode&unix.S_IFMT == kind }
func (n *node) endsInDots() bool    { return n.last == "." || n.last == ".." }
func (n *node) kind() gate.Kind     { return kindOf(n.info.Mode) }

func kindOf(mode uint32) gate.Kind {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG, 0:
		return gate.Regular
	case unix.S_IFDIR:
		return gate.Folder
	case unix.S_IFLNK:
		return gate.Link
	}
	return gate.Special
}

func (n *node) close() {
	if n.exists() {
		_ = unix.Close(n.fd)
		n.origin = missing
	}
}

// adopt makes an open file the node's.
func (n *node) adopt(fd int, from origin) error {
	n.close()
	n.fd, n.origin = fd, from
	err := unix.Fstat(fd, &n.info)
	if err != nil {
		n.close()
	}
	return err
}

// selfLink returns a path that leads to exactly the file that this process has open.
func selfLink(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// openBeneath opens an absolute path beneath a root, and fails with ELOOP at any link on the way.
func openBeneath(root int, name string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	name = name[1:]
	if name == "" {
		name = "."
	}
	for {
		if fd, err := unix.Openat2(root, name, &how); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// lookup returns what stands at a clean path, and follows no link. What is not there is no error.
func (s *supervisor) lookup(name string) (n node, err error) {
	n = node{path: name, zone: s.zoneOf(name)}
	if n.zone == governed {
		n.id = s.idOf(name)
		if fd, isHeld := s.heldAt(name); isHeld {
			return n, n.adopt(fd, held)
		}
	}
	data, isStandIn := s.standIn(name)
	if !isStandIn && n.zone != private {
		data, isStandIn = s.homeFile(name)
	}
	if !isStandIn {
		root := s.holder.root
		if slices.Contains(s.singles, name) || s.isHarnessFile(name) {
			root = s.host // a mount would go on showing a file that the host has replaced
		}
		if name == consolePath && s.console() != "" {
			root, name = s.host, s.console()
		}
		fd, err := openBeneath(root, name, unix.O_PATH)
		if errors.Is(err, unix.ENOENT) && worldpath.Within(name, s.cache) && s.toolchain.Fill(name) {
			fd, err = openBeneath(root, name, unix.O_PATH)
		}
		if err == nil {
			return n, n.adopt(fd, onDisk)
		} else if !errors.Is(err, unix.ENOENT) {
			return n, err
		}
		// In a private home, the command may put settings of its own in their place.
		data, isStandIn = s.homeFile(name)
		if !isStandIn {
			return n, nil
		}
	}
	fd, err := memoryFile(data)
	if err != nil {
		return n, err
	}
	return n, n.adopt(fd, standIn)
}

// ending says what becomes of a path's last name.
type ending uint8

const (
	// followLink follows a link there, and keepLink does so only before a slash.
	followLink ending = iota
	keepLink
	// asEntry is for a call that makes or removes the name. Only its folder must exist.
	asEntry
	// asNewFile is followLink for a call that creates the file if it is missing.
	asNewFile
)

// resolveCall finds the file that a call is about.
func (s *supervisor) resolveCall(c *notify.Call) (node, error) {
	end, mayBeEmpty := followLink, c.Flags&unix.AT_EMPTY_PATH != 0 && c.Op != notify.Open
	switch c.Op {
	case notify.MakeFolder, notify.MakeNode, notify.MakeLink, notify.Remove, notify.Rename:
		end = asEntry
	case notify.Open:
		creates := c.Flags&unix.O_CREAT != 0 && c.Flags&unix.O_PATH == 0
		switch {
		case creates && c.Flags&(unix.O_EXCL|unix.O_NOFOLLOW) != 0:
			end = asEntry
		case creates:
			end = asNewFile
		case c.Flags&unix.O_NOFOLLOW != 0:
			end = keepLink
		}
	default:
		if c.Flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
			end = keepLink
		}
	}
	return s.resolveArgument(c, c.Path, end, mayBeEmpty)
}

func (s *supervisor) resolveArgument(c *notify.Call, at notify.Path, end ending, mayBeEmpty bool) (node, error) {
	var text string
	if !at.IsDescriptor && (at.Address != 0 || !mayBeEmpty) {
		var err error
		if text, err = c.Text(at.Address); err != nil {
			return node{}, err
		}
	}
	switch {
	case c.Op == notify.ReadLink && s.systemFolders.has(text):
		return node{}, unix.EINVAL
	case text != "":
	case at.IsDescriptor || (mayBeEmpty && at.Dir != unix.AT_FDCWD):
		return s.descriptorOf(c, at.Dir)
	case mayBeEmpty:
		text = "."
	default:
		return node{}, unix.ENOENT
	}
	// This is how C libraries change a file that they hold, and to find out whom "self" means is slow.
	if number, isOwn := strings.CutPrefix(text, "/proc/self/fd/"); isOwn && end == followLink {
		if fd, err := strconv.ParseUint(number, 10, 31); err == nil && strconv.FormatUint(fd, 10) == number {
			if n, err := s.descriptorOf(c, int(fd)); err == nil {
				n.isLinked = true
				return n, nil
			}
		}
	}
	return s.resolveFrom(c, at.Dir, text, end)
}

// resolveFrom follows a path that may start from one of the caller's folders.
func (s *supervisor) resolveFrom(c *notify.Call, dir int, text string, end ending) (node, error) {
	start := "/"
	if text[0] != '/' {
		var err error
		if start, err = s.folderOf(c, dir); err != nil {
			return node{}, err
		}
	}
	return s.resolve(c, start, text, end)
}

// folderOf returns the path of one of the caller's folders. Only that path is
// trusted from here on, and not the descriptor, which the caller could swap.
func (s *supervisor) folderOf(c *notify.Call, dir int) (string, error) {
	link := "cwd"
	if dir != unix.AT_FDCWD {
		link = "fd/" + strconv.Itoa(dir)
	}
	name, err := c.Link(link)
	switch {
	case err != nil:
		return "", unix.EBADF
	case name[0] != '/':
		return "", unix.ENOTDIR
	}
	return name, nil
}

// resolve follows a path as the kernel would in the sandbox. c may be nil, if no process is asking.
func (s *supervisor) resolve(c *notify.Call, start, text string, end ending) (node, error) {
	w := walk{supervisor: s, caller: c, at: start, end: end, follows: end == followLink || end == asNewFile}
	w.setLast(text)
	n, err := w.run()
	switch {
	case err != nil:
	case end == asEntry || end == asNewFile:
		if !n.exists() && !s.showsParent(n.path) {
			err = unix.ENOENT
		}
	case w.hasSlash && n.exists() && !n.is(unix.S_IFDIR):
		err = s.errorAt(&n, unix.ENOTDIR)
		n.close()
	}
	n.caller, n.aliases, n.program, n.hasSlash, n.last = c, w.aliases, w.program, w.hasSlash, w.last
	n.isRelative, n.isLinked = text[0] != '/', w.passed > 0 || n.origin == descriptor
	if !n.isRelative && !w.leftSystem {
		n.fixedLength = len(text)
	}
	return n, err
}

func (s *supervisor) showsFolder(name string) bool {
	folder, err := s.lookup(name)
	defer folder.close()
	// That a harness has folders is no secret, while what they hold is there for it alone.
	return err == nil && folder.is(unix.S_IFDIR) && (folder.zone == harnesses || s.shows(&folder))
}
