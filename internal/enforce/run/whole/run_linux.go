//go:build amd64 || arm64

package whole

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// statusInterrupted is that of a program which a person ended with Ctrl-C.
const statusInterrupted = 130

// A session is one run of a harness.
type session struct {
	*launch
	opts    Options
	servers *servers
	calls   calls
	// program is the file that starts the harness, free of links.
	program    string
	commandEnv []string

	// ctx ends with the harness, and relayed counts what is still being answered.
	ctx     context.Context
	relayed sync.WaitGroup
	// conversations holds the names of those whose commands may have left something running.
	conversations sync.Map
}

// Run runs a harness until it ends, and returns its exit status.
func Run(ctx context.Context, opts Options) (status int, err error) {
	if Inside() {
		return 0, errors.New("this is a harness's sandbox already, and no other can start inside it")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{opts: opts, ctx: ctx}
	if err := s.prepare(); err != nil {
		return 0, err
	}
	if opts.DryRun {
		s.describe(opts.Stdout)
		return 0, nil
	}
	if s.servers, err = openServers(s.launch, opts.Client); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.servers.close()) }()
	s.commandEnv, s.opts.Hook.Confined = s.withoutKeys(), s.forHook()

	var run *gate.Run
	options := s.sandboxOptions()
	options.Begin = func() (_ *gate.Run, err error) {
		if run, err = opts.Gate.Join(ctx, nil, checker.Confined); err == nil {
			s.calls.harness = run
			context.AfterFunc(run.Context(), cancel)
		}
		return run, err
	}
	var result sandbox.Result
	process, err := sandbox.Start(ctx, options)
	if err == nil {
		result, err = process.Wait()
	}
	cancel()
	s.relayed.Wait()
	s.calls.endAll()
	for conversation := range s.conversations.Range {
		err = errors.Join(err, sandbox.End(s.state, conversation.(string)))
	}
	if run != nil {
		err = errors.Join(err, run.End())
	}
	s.report(result)
	return result.Status, err
}

// report explains a failure. What a harness tries in passing, such as telemetry, is for the log alone.
func (s *session) report(result sandbox.Result) {
	if s.servers.unhooked.Load() && !s.servers.hookWorks.Load() {
		fmt.Fprintln(s.opts.Stderr, "umwelt:", s.servers.whyUnhooked())
	} else if (result.Status != 0 && result.Status != statusInterrupted) || result.Kept != "" {
		fmt.Fprint(s.opts.Stderr, result.String())
	}
}

func (s *session) prepare() error {
	p := s.opts.Profile
	found, err := exec.LookPath(p.Command)
	if err != nil {
		return fmt.Errorf("%s: %w; install it, and put it on PATH", p.Command, sandbox.ErrNotFound)
	}
	home, errHome := os.UserHomeDir()
	self, errSelf := os.Executable()
	if s.program, err = filepath.EvalSymlinks(found); errors.Join(err, errHome, errSelf) != nil {
		return errors.Join(err, errHome, errSelf)
	}
	s.launch = &launch{
		harness: p.Harness(), home: home, dir: s.opts.Dir, state: s.opts.Gate.State(), given: s.opts.Args,
		standIns: map[string][]byte{marker: nil}, isWritable: s.isWritable,
	}
	flags := []string{"--" + RelayFlag, "--deadline", s.opts.Hook.Deadline.String()}
	s.hook = wiring.Plan{Harness: s.harness, Program: self, Flags: flags, Prompts: true}
	// The hook runs in this process, and is told this as a harness would tell it.
	if name := s.harness.Protocol.ProjectVariable; name != "" {
		if err := os.Setenv(name, s.dir); err != nil {
			return err
		}
	}
	if err := p.prepare(s.launch); err != nil {
		return err
	}
	// A command leaves its last folder here, for the harness's shell to read.
	lastFolders := hook.FolderNotes(s.state)
	for _, folder := range append([]string{lastFolders}, s.folders...) {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	s.readOnly = slices.Concat(s.readOnly, []string{self, lastFolders}, s.installation(), s.linkedSettings())
	s.readOnly = slices.DeleteFunc(s.readOnly, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil || !filepath.IsAbs(path)
	})
	return nil
}

// installation returns the folders in which Node looks for the packages that the harness needs.
func (s *session) installation() (folders []string) {
	for dir := filepath.Dir(s.program); dir != "/"; dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "node_modules" {
			folders = append(folders, dir)
		}
	}
	return folders
}

// linkedSettings returns where the links lead by which people keep a harness's settings among their own files.
func (s *session) linkedSettings() (targets []string) {
	for _, folder := range s.folders {
		for _, inner := range []string{".", "agents", "commands", "extensions", "hooks", "plugins", "skills"} {
			entries, _ := os.ReadDir(filepath.Join(folder, inner)) // most are missing
			for _, entry := range entries {
				if entry.Type()&os.ModeSymlink != 0 {
					targets = append(targets, filepath.Join(folder, inner, entry.Name()))
				}
			}
		}
	}
	return targets
}

func (s *session) forHook() *hook.Confined {
	isTerminal := func(stream io.Reader) bool {
		f, ok := stream.(*os.File)
		return ok && term.IsTerminal(int(f.Fd()))
	}
	output, _ := s.opts.Stdout.(io.Reader)
	return &hook.Confined{
		Name:   s.opts.Client,
		Client: harness.Client{Argv: append([]string{s.opts.Profile.Command}, s.given...), OnTerminal: isTerminal(s.opts.Stdin) && isTerminal(output)},
		Heard: func(e *harness.Event, conversation string) {
			s.servers.hookWorks.Store(true)
			s.conversations.Store(conversation, true)
			if e.Kind == harness.Prompt {
				s.calls.endOld()
			}
		},
		Passed: s.calls.add,
	}
}

func (s *session) sandboxOptions() sandbox.Options {
	hookCommands := s.hook.Lines()
	return sandbox.Options{
		Gate: s.opts.Gate, Argv: slices.Concat([]string{s.program}, s.args, s.given), Dir: s.dir,
		Stdin: s.opts.Stdin, Stdout: s.opts.Stdout, Stderr: s.opts.Stderr, Foreground: true, Trusted: true, ReadOnly: s.readOnly,
		Harness: &sandbox.Harness{
			Folders: s.folders, Files: s.files, StandIns: s.standIns, Servers: s.servers, Env: s.environment(s.opts.Profile),
			Needs: s.needs, Hostname: s.hostname,
			RoleOf: func(was sandbox.Role, file string, argv []string) sandbox.Role {
				return s.roleOf(was, file, argv, hookCommands)
			},
			HookAddress: hookAddress, Address: commandAddress,
			Serve: func(hooks, commands *net.UnixListener) {
				s.relayed.Go(func() { s.serve(hooks, s.event) })
				s.relayed.Go(func() { s.serve(commands, s.command) })
			},
		},
	}
}

// needs says whether a program is a part of the harness, or stands between it and its hook or its tools.
func (s *session) needs(file string) bool {
	isUsual := slices.Contains([]string{"sh", "bash", "dash", "rg"}, filepath.Base(file)) && !s.isAgents(file)
	return isUsual || file == s.hook.Program || s.isPart(file)
}

// roleOf says what a process becomes when it loads a program.
func (s *session) roleOf(was sandbox.Role, file string, argv, hookCommands []string) sandbox.Role {
	name, isSelf := filepath.Base(file), file == s.hook.Program
	isShell := name == "sh" || name == "bash" || name == "dash"
	switch {
	case was == sandbox.Guest:
		return sandbox.Guest
	case isSelf && slices.Contains(argv, "--"+RelayFlag):
		return sandbox.Hook
	case was == sandbox.Hook:
		return sandbox.Guest
	case isShell && slices.Contains(hookCommands, argv[len(argv)-1]):
		return sandbox.Hook
	case s.isPart(file):
		return sandbox.Itself
	// It searches its saved output with the one, and keeps its snapshots with the other.
	case (name == "rg" || name == "git" || strings.Contains(file, "/git-core/")) && !s.isAgents(file):
		return sandbox.Itself
	// A launcher written in JavaScript starts itself again, after Node's own options.
	case name == "node" || name == "env":
		script := slices.IndexFunc(argv, func(arg string) bool { return filepath.IsAbs(arg) && arg != argv[0] })
		if script > 0 && s.isPart(argv[script]) && !s.isAgents(file) {
			return sandbox.Itself
		}
	}
	return sandbox.Guest
}

// isPart says whether a file came with the harness.
func (s *session) isPart(file string) bool {
	file = filepath.Clean(file)
	inPackage := func(name string) bool { return strings.Contains(file, "/node_modules/"+name) }
	isInstalled := slices.ContainsFunc(s.installation(), func(dir string) bool { return strings.HasPrefix(file, dir+"/") })
	return file == s.program || (isInstalled && slices.ContainsFunc(s.opts.Profile.packages, inPackage))
}

// isWritable is isAgents for the time before the harness has a run.
func (s *session) isWritable(file string) bool {
	judge, who := s.opts.Gate.Judge(), s.opts.Gate.Who("")
	who.Task, who.Admitted, who.Enforces = []string{checker.Confined}, true, checker.AllDuties
	id, inWorld := judge.ID(file)
	return inWorld && judge.Check(&checker.Request{Context: who, Access: checker.Write, Type: "file", ID: id}).Verdict == checker.Allow
}

// isAgents says whether the agent could have written a file unasked.
func (s *session) isAgents(file string) bool {
	id, inWorld := s.opts.Gate.Judge().ID(file)
	return inWorld && s.calls.harness.Check(gate.Need{Request: gate.File(checker.Write, id)}).Verdict == checker.Allow
}
