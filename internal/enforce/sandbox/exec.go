//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Only the kernel can load a program, and it reads the path and the arguments anew.
// So a program is judged twice: at the call, so that a refusal is an error that the
// caller sees, and again once it is loaded, when nothing can be swapped any more.

// maxInterpreters is how many scripts may stand between a command and a binary, as in the kernel.
const maxInterpreters = 5

// A program is a script or a binary that is about to run.
type program struct {
	file, id string
	// original is the installed program that it is a copy of or a link to, if a rule names that one.
	original string
	// at is its place among the arguments of the process.
	at int
	// isLoader says that it is the dynamic loader, which would start any program that it is given.
	isLoader bool
}

// loading is what a thread's call was judged on.
type loading struct {
	// script is set if the kernel is to load an interpreter for it.
	script *program
	binary program
	inode  inode
	// admitted holds the starts that have been counted or approved, each as its id and arguments.
	admitted []string
}

// exec judges a program, and the interpreters that the kernel will open for it.
func (s *supervisor) exec(c *notify.Call, n *node) error {
	var plan loading
	var before []string
	s.noteSigning(c, n)
	for depth := 0; ; depth++ {
		id, err := s.startable(n)
		if err != nil {
			return err
		}
		words := interpreter(selfLink(n.fd))
		if len(words) == 0 || depth == maxInterpreters {
			plan.binary, plan.inode = s.programOf(n, id), inodeOf(&n.info)
			break
		}
		if plan.script == nil {
			script := s.programOf(n, id)
			plan.script, before = &script, []string{n.path}
		}
		// The kernel passes the rest of the line as one word.
		if len(words) > 1 {
			words = []string{words[0], strings.Join(words[1:], " ")}
		}
		plan.script.at, before = plan.script.at+len(words), append(words, before...)
		next, err := s.resolveFrom(c, unix.AT_FDCWD, words[0], followLink)
		if err != nil {
			return err
		}
		n.close()
		*n = next
	}
	err := s.admit(c, &plan, func() ([]string, error) {
		argv, err := c.Words(c.Args[0])
		if before != nil {
			argv = append(before, argv[min(1, len(argv)):]...)
		}
		return argv, err
	})
	// The kernel refuses a program that anybody still has open for writing.
	s.listener.Settle()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.loading, c.Thread)
	if err == nil {
		s.loading[c.Thread] = plan
	}
	return err
}

// programOf describes a program that is about to run under an id.
func (s *supervisor) programOf(n *node, id string) program {
	// A name that a command could have chosen must not shake off the rules on the program.
	name := cmp.Or(n.program, n.path)
	z := s.zoneOf(name)
	// Some of git's parts are git itself under other names.
	isGits := strings.HasPrefix(path.Base(name), "git-") && helperOwners(name) != nil
	isFixed := z == system || z == lent || (z == governed && s.isInstalled(name) && !s.mayWriteIn(s.idOf(parentOf(name))))
	if isFixed && !isGits {
		return program{file: n.path, id: id, isLoader: isLoader(n)}
	}
	original := withPrograms(s.box, func(p *programs) string { return p.originalOf(selfLink(n.fd), id) })
	return program{file: n.path, id: id, original: original, isLoader: isLoader(n)}
}

// startable returns the id of a program that can start with some arguments.
func (s *supervisor) startable(n *node) (string, error) {
	if _, err := s.run.View(); err != nil {
		return "", unix.EACCES // the task has been revoked, or the log has failed
	}
	if !s.byName(n) {
		// It is in memory, or has been deleted. Only a process that has its bytes can be asking.
		if reads, writes := openModes(n.fd); !reads && !writes {
			return "", unix.EACCES
		}
		n.path = pathOf(n.fd)
	}
	switch {
	case !s.shows(n):
		s.noteMissed(n)
		return "", unix.ENOENT
	case !n.is(unix.S_IFREG) || n.info.Mode&0o111 == 0 || n.origin == held:
		return "", unix.EACCES
	}
	if err := s.permit(n.caller, s.readNeeds(n)...); err != nil {
		return "", err
	}
	return s.judgeProgram(n, "")
}

// judgeProgram returns a program's id, which is worked out unless it is given.
func (s *supervisor) judgeProgram(n *node, id string) (string, error) {
	refused := withPrograms(s.box, func(p *programs) *gate.Refused {
		if id == "" {
			id = p.programID(cmp.Or(n.program, n.path))
		}
		if !p.allows(n.path, id, selfLink(n.fd)) {
			r := p.why(n.path, id, selfLink(n.fd))
			return &r
		}
		// A program that starts itself again does so by its real path.
		if n.program != "" && s.starts.reached[n.path] == "" {
			s.starts.reached[n.path] = id
		}
		return nil
	})
	if refused != nil {
		s.run.Refuse(refused.Access, refused.Decision)
		return "", unix.EACCES
	}
	if id == "git" {
		s.noteGit()
	}
	return id, nil
}

// Started judges the program that a process has really loaded, before its first instruction.
func (s *supervisor) Started(pid, thread int) bool {
	s.memory.forget(pid)
	s.lastUmask.Store(0)
	s.mu.Lock()
	plan := s.loading[thread]
	delete(s.loading, thread)
	if pid == s.main {
		s.mainPrograms++
	}
	s.mu.Unlock()
	s.assignRole(pid)
	proc := "/proc/" + strconv.Itoa(pid)
	fd, err := unix.Open(proc+"/exe", unix.O_PATH|unix.O_CLOEXEC, 0)
	var n node
	if err != nil || n.adopt(fd, descriptor) != nil {
		return false
	}
	defer n.close()
	if inodeOf(&n.info) != plan.inode {
		// It is not the file that was judged, so it must pass by itself.
		id, err := s.startable(&n)
		if err != nil {
			return false
		}
		plan.binary = s.programOf(&n, id)
	}
	s.git.Started(pid, pathOf(n.fd))
	return s.showsLoader(pid, &n) && s.admit(nil, &plan, func() ([]string, error) {
		line, err := os.ReadFile(proc + "/cmdline")
		return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00"), err
	}) == nil
}

// showsLoader checks the loader that a binary names. The kernel has put it in the
// process's memory without a call, and a command can build a binary that names any file.
func (s *supervisor) showsLoader(pid int, binary *node) bool {
	name := pathOf(binary.fd)
	if z := s.zoneOf(name); z == system || z == harnesses || (z == lent && !worldpath.Within(name, s.root)) {
		return true
	}
	mappings := mappingsOf(pid)
	for _, m := range slices.CompactFunc(mappings, func(a, b mapping) bool { return a.path == b.path }) {
		if m.path == name {
			continue
		}
		n, err := s.lookup(m.path)
		isShown := err == nil && s.shows(&n) && n.info.Ino == m.file.number && s.permit(nil, s.readNeeds(&n)...) == nil
		n.close()
		if !isShown {
			return false
		}
	}
	return len(mappings) > 0
}

// noteMissed remembers a program or an object of git's that was looked for, and is left out on purpose.
func (s *supervisor) noteMissed(n *node) {
	s.noteMissedObject(n)
	if n.origin == onDisk && n.zone != governed && s.isInstalled(n.path) {
		s.hint(withPrograms(s.box, func(p *programs) gate.Refused { return p.why(n.path, path.Base(n.path), n.path) }))
	}
}

// noteGit explains git's "not a git repository", since no discovery holds .git.
func (s *supervisor) noteGit() {
	if _, err := os.Lstat(path.Join(s.root, ".git")); err == nil && !s.view().Table().Exists("file", "/.git/HEAD") {
		s.hint(refusal(checker.Read, "file", "/.git", "it is not in the world; to let git see the repository and its history, add the projection {type: file, root: .git}"))
	}
}

// mustNotBeCopied says that a file is an installed program which a rule objects to, with any
// arguments or with some. A copy that was altered in one byte would be a program of no name,
// so the command cannot read it. An interpreter must read a script, and a binary may read itself.
func (s *supervisor) mustNotBeCopied(c *notify.Call, n *node) bool {
	if n.info.Mode&0o111 == 0 || strings.Contains(path.Base(n.path), ".so") {
		return false
	}
	file := selfLink(n.fd)
	var isNamed bool
	isDenied := withPrograms(s.box, func(p *programs) bool {
		isNamed = len(p.named()[n.info.Size]) > 0 && p.sameAs(file, func(namedFile) bool { return true }) != ""
		return isNamed && p.copyOf(file) != "" && !p.allows(n.path, p.programID(cmp.Or(n.program, n.path)), file)
	})
	if !isNamed || isDenied {
		return isDenied
	}
	if isScript := len(interpreter(file)) > 0; isScript {
		return false
	}
	// Git can be told to write out any file, and has no need of its own.
	if running, _ := c.Link("exe"); running == n.path && path.Base(running) != "git" {
		return false
	}
	// A shell also reads a program that it could not start, to say why.
	if !slices.ContainsFunc(s.run.Refusals(), func(r gate.Refused) bool { return r.Access == checker.Run }) {
		s.hint(refusal(checker.Read, "file", n.path, "a rule limits this program, so it can be started but not copied"))
	}
	return true
}
