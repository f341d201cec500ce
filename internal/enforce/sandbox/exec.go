//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

// maxInterpreters is how many scripts may stand between a command and a binary, as in the kernel.
const maxInterpreters = 5

// A script is a program for which the kernel loads an interpreter.
type script struct {
	file, id string
	// at is its place among the interpreter's arguments.
	at int
}

func (s *supervisor) noteMissed(at stage.Place) {
	if at.Kind != stage.Missing || !slices.Contains(s.layout.programs, path.Dir(at.Path)) {
		return
	}
	if _, onHost := stage.Stat(at.Path); onHost && !s.programs.may(at.Path) {
		_ = note(&s.missed, s.programs.why(at.Path, path.Base(at.Path), at.Path))
	}
}

func (s *supervisor) noteAlone(file string) {
	if _, governed := s.id(file); !governed && s.stage.Original(file) == stage.File && !withinAny(file, slices.Concat(s.system, s.readOnly)) {
		_ = note(&s.alone, refusal(checker.Read, "file", "the files beside "+file, "they are not in the world; if it needs them, add a projection of the folder that it is installed in"))
	}
}

// noteGit explains git's "not a git repository", since no discovery holds .git.
func (s *supervisor) noteGit() {
	judge := s.rules.judge
	if _, onHost := stage.Stat(path.Join(judge.Root(), ".git")); onHost && !judge.Table().Exists("file", "/.git/HEAD") {
		_ = note(&s.missed, refusal(checker.Read, "file", "/.git", "it is not in the world; to let git see the repository and its history, add the projection {type: file, root: .git}"))
	}
}

// isDeniedCopy finds a denied program in the system's folders, so that it cannot be copied from there.
func (s *supervisor) isDeniedCopy(name string) bool {
	if strings.Contains(path.Base(name), ".so") || !s.programs.open || len(s.programs.denied()) == 0 {
		return false
	}
	return s.programs.copyOf(name) != "" && !s.programs.may(name)
}

// exec readies a program, and the interpreters that the kernel will open for it.
func (s *supervisor) exec(pid int, at stage.Place, depth int) error {
	open, bytes := os.Open, at.Path
	if !at.Mounted {
		if s.noteMissed(at); at.Kind != stage.File {
			return nil
		}
		if err := s.open(at, unix.O_RDONLY); err != nil {
			return err
		}
		open = s.stage.Open
	} else if info, err := os.Stat(at.Path); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // the kernel gives the same error
	}
	f, err := open(at.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	if !at.Mounted {
		bytes = "/proc/self/fd/" + strconv.Itoa(int(f.Fd()))
	}
	id, err := s.startable(at.Path, bytes)
	if err != nil {
		return err
	}
	s.noteAlone(at.Path)
	if id == "git" {
		s.noteGit()
	}
	words := interpreter(f)
	if len(words) == 0 || depth == 0 {
		return nil
	}
	outer, nested := s.scripts[pid]
	if !nested {
		outer = script{file: at.Path, id: id}
	}
	outer.at += min(len(words), 2) // the kernel passes the rest of the line as one word
	if s.scripts[pid] = outer; !path.IsAbs(words[0]) {
		return nil
	}
	if at, err = s.stage.Resolve(pid, words[0], true); err != nil || at.Path == "" {
		return err
	}
	return s.exec(pid, at, depth-1)
}

// startable returns a program's id.
func (s *supervisor) startable(file, bytes string) (string, error) {
	id, part := s.programs.idOf(file), s.programs.isPart(file)
	if !s.Mounted(file) && !s.stage.Holds(file, bytes) {
		// The command wrote it, so its place says nothing, unless the policy lets it write there.
		if d, _ := s.judgeChange(checker.Write, file, stage.File); d.Verdict != checker.Allow {
			id = file
		}
		part = false
	}
	if isLoader(file, bytes) {
		return id, note(&s.refused, refusal(checker.Run, "exec", id, "the dynamic loader would start any program; start the program itself"))
	}
	if !s.programs.allows(file, id, bytes, part) {
		return id, note(&s.refused, s.programs.why(file, id, bytes))
	}
	return id, nil
}

// Started judges the program that a process has really loaded, before its first
// instruction, and the script for which it was loaded.
func (s *supervisor) Started(pid, thread int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	script, scripted := s.scripts[thread]
	delete(s.scripts, thread)
	proc := "/proc/" + strconv.Itoa(pid)
	file, err := os.Readlink(proc + "/exe")
	if err != nil {
		return false
	}
	id, err := s.startable(file, proc+"/exe")
	return err == nil && (!scripted || s.admits(proc, script.file, script.id, script.at)) && s.admits(proc, file, id, 0)
}

// admits applies the rules that depend on a program's arguments, or keep count.
// The program stands at some place in the process's command line.
func (s *supervisor) admits(proc, file, id string, at int) bool {
	request := runRequest(id)
	if low, _ := s.rules.bounds(request); low == checker.Allow && !s.rules.stateful(request) || slices.Contains(s.programs.trusted, id) {
		return true
	}
	line, err := os.ReadFile(proc + "/cmdline")
	argv := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	if err != nil || at >= len(argv) {
		return false
	}
	argv = argv[at:]
	argv[0] = path.Base(id)
	if runs := s.programs.runs(argv); len(runs) > 0 && runs[0].ID == argv[0] {
		request.Command = &runs[0].Command
	}
	if d, refused := s.objection(request); refused && (s.programs.namesCount || helperOwners(file) == nil) {
		_ = note(&s.refused, Refusal{Access: checker.Run, Decision: d})
		return false
	}
	if s.programs.called[id] > 0 {
		s.programs.called[id]--
	} else if !s.rules.stateful(request) {
		return true
	} else if err := s.rules.permit(request, gate.Regular); err != nil {
		_ = note(&s.refused, refusal(checker.Run, "exec", id, err.Error()))
		return false
	}
	return true
}

// objection returns a rule that names a program and denies it, or asks for an
// approval that was not given with the call.
func (s *supervisor) objection(request checker.Request) (checker.Decision, bool) {
	if d, denied := s.rules.denial(request); denied {
		return d, true
	}
	asks := func(r checker.Request) (checker.Decision, bool) {
		r.Context = s.rules.contexts[0]
		return s.rules.judge.Table().Denial(&r)
	}
	d, named := asks(request)
	return d, named && !slices.ContainsFunc(s.rules.run.Declared(), func(approved checker.Request) bool {
		shown, named := asks(approved)
		return approved.Type == "exec" && named && shown.Source == d.Source && (approved.Open || approved.ID == request.ID)
	})
}
