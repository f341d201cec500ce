package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/resident"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/enforce/run/whole"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/network"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

func init() { register(newHookCommand) }

func parseHarnesses(names []string) ([]*harness.Harness, error) {
	var harnesses []*harness.Harness
	for _, name := range names {
		h, err := harness.Find(name)
		if err != nil {
			return nil, err
		}
		harnesses = append(harnesses, h)
	}
	return harnesses, nil
}

// addHookFlags adds the flags that the hook takes, and that `hook install` passes on.
func (a *app) addHookFlags(cmd *cobra.Command, opts *hook.Options) {
	a.addTableFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&opts.Mode, "mode", "", "the `MODE` (default: $"+hook.ModeVariable+", else the harness's permission mode if the world names it)")
	flags.StringVar(&opts.Principal, "principal", "", "the `PRINCIPAL` (default: $"+hook.PrincipalVariable+")")
	flags.StringVar(&opts.State, "state", "", "the `DIR` of the counters, the audit log and the compiled tables")
	flags.StringVar(&opts.Conversation, "conversation", "", "share taints and counters under this `ID` (default: the harness's own id of the conversation)")
	flags.DurationVar(&opts.Deadline, "deadline", hook.DefaultDeadline, "deny a call that is not decided in this `TIME`")
	flags.Var(&opts.Sandbox, "sandbox", "run shell calls in the sandbox: auto where it starts, true always, or false")
	flags.Lookup("sandbox").NoOptDefVal = string(hook.Always)
	flags.BoolVar(&opts.Observe, "observe", false, "log what the policy would do, and enforce nothing but ceilings")
	flags.BoolVar(&opts.KeepPrompts, "keep-prompts", false, "leave allowed calls to the harness's own permissions")
}

func newHookCommand(a *app) *cobra.Command {
	var opts hook.Options
	var relayed bool
	var socket string
	cmd := &cobra.Command{
		Use:        "hook " + strings.Join(harness.HookedNames(), "|"),
		Short:      "Install or uninstall a harness's hook, or answer as that hook",
		SuggestFor: []string{"install", "uninstall"},
		Long: `Read one event of a harness on standard input, and answer in its protocol. The
harness runs this; set that up with "umwelt hook install".

Every failure is exit status 2 with a reason on standard error, which every
harness takes for a denial.`,
		Example: `  umwelt hook install claude-code
  echo '{"tool_name":"Bash","tool_input":{"command":"git push"}}' | umwelt hook claude-code`,
		ValidArgs: harness.HookedNames(),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if socket != "" && a.kept == nil {
				return serveHooks(socket)
			}
			if len(args) != 1 {
				return errors.New("name one harness: " + harness.Choices())
			}
			if opts.Harness, err = harness.Find(args[0]); err != nil {
				return err
			}
			opts.Warnings = a.stderr
			if relayed {
				return relayEvent()
			}
			opts.StandsDown = whole.Inside()
			if opts.StandsDown {
				return a.answerHook(opts)
			}
			if err := a.checkTableFlags(); err != nil {
				return err
			}
			if opts.Project, err = a.options(); err != nil {
				return err
			}
			opts.Table, opts.Root = a.tableFile, a.rootDir
			tellOfSandbox(&opts)
			return a.answerHook(opts)
		},
	}
	a.addHookFlags(cmd, &opts)
	cmd.Flags().BoolVar(&opts.ImportsOnly, "imports-only", false, "at a prompt, only check what the harness's instructions import")
	cmd.Flags().BoolVar(&opts.Paired, "paired", false, "the events for particular calls are hooked as well as the general one, so a call may come twice")
	cmd.Flags().BoolVar(&relayed, whole.RelayFlag, false, "set by \"umwelt run HARNESS\": have the event judged outside the sandbox")
	cmd.Flags().Bool(wiring.UserFlag, false, "set by \"hook install --user\": tells this hook from a project's, so that a call that both see counts once")
	cmd.Flags().String(wiring.IfMissingFlag, "", "a `TEXT` for whoever is shown this command because umwelt is missing; it has no effect")
	cmd.Flags().StringVar(&socket, resident.Flag, "", "set by a hook: answer later ones at this `SOCKET`")
	cmd.Flags().BoolVar(&opts.CompileOnly, compileOnlyFlag, false, "set by a hook: only compile the table for the event")
	cmd.Flag(resident.Flag).Hidden, cmd.Flag(compileOnlyFlag).Hidden = true, true
	cmd.AddCommand(newInstallCommand(a), newUninstallCommand(a))
	return cmd
}

// hostListens counts a port that a sandbox has published too, since only a granted one is.
func hostListens(port uint16) bool { return network.HostListens("", port) }

// tellOfSandbox gives a hook what it needs of the sandbox, which it may not import.
func tellOfSandbox(opts *hook.Options) {
	opts.SandboxStarts = func(state string) bool { return sandbox.Available(state) == nil }
	opts.EndSandbox, opts.HostListens = sandbox.End, hostListens
}

func newInstallCommand(a *app) *cobra.Command {
	var file string
	var forUser bool
	var plan wiring.Plan
	var given hook.Options
	cmd := &cobra.Command{
		Use:   "install HARNESS...",
		Short: "Put the hook into a harness's settings",
		Long: `Merge the hook into the project's settings for ` + harness.Choices() + `.
All else in the file stays as it is, and a second run changes nothing.
The hook's own flags, such as --mode, are written into its command. Unless you
give --sandbox, it confines commands on each machine where the sandbox starts.
With --observe it only logs what it would do, until you install it without that.`,
		Example: `  umwelt hook install claude-code
  umwelt hook install claude-code --observe
  umwelt hook install gemini cursor
  umwelt hook install --user claude-code
  umwelt hook install claude-code --settings .claude/settings.local.json --mode review`,
		ValidArgs: harness.HookedNames(),
		RunE: func(cmd *cobra.Command, args []string) error {
			harnesses, err := parseHarnesses(args)
			switch {
			case err != nil:
				return err
			case len(harnesses) == 0:
				return errors.New("name a harness: " + harness.Choices())
			case file != "" && len(harnesses) > 1:
				return errors.New("--settings names one harness's file; install the others separately")
			}
			plan.Observe = given.Observe
			if forUser {
				return a.installForUser(cmd, harnesses, plan)
			}
			// A hook without a working policy would deny every call.
			_, root, err := a.table()
			if err != nil {
				return err
			}
			dir, err := a.harnessDir(root)
			if err != nil {
				return err
			}
			if plan.Program, err = programName(); err != nil {
				return err
			}
			plan.Flags = hookFlags(cmd, dir)
			for _, plan.Harness = range harnesses {
				path := file
				if path == "" {
					path = wiring.SettingsFile(plan.Harness, dir)
				}
				if err := a.installIn(path, plan); err != nil {
					return err
				}
				ownRules := a.writeOwnRules
				if plan.Observe {
					ownRules = a.removeOwnRules
				}
				if err := ownRules(plan.Harness, dir, path); err != nil {
					return err
				}
			}
			if filepath.IsAbs(plan.Program) && file == "" {
				fmt.Fprintf(a.stdout, "PATH does not lead to this umwelt, so the hook names %s, which a teammate will not have.\n"+
					"Before you commit it, put umwelt on PATH, run `umwelt hook uninstall`, and install the hook again.\n", plan.Program)
			}
			fmt.Fprintln(a.stdout, "Prove it with: umwelt doctor")
			return nil
		},
	}
	a.addHookFlags(cmd, &given)
	cmd.Flags().StringVar(&file, "settings", "", "merge into this `FILE`, in place of the project's")
	cmd.Flags().BoolVar(&forUser, "user", false, "govern every repository, through your own settings; see \"umwelt trust\"")
	cmd.Flags().BoolVar(&plan.Prompts, "prompts", false, "also hook what the user types, so that :requested can match")
	return cmd
}

// installIn merges the hook into one file, and says so.
func (a *app) installIn(path string, plan wiring.Plan) error {
	observed := wiring.Observes(path, plan.Harness)
	changed, err := wiring.Install(path, plan)
	if err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, map[bool]string{true: "Installed the hook in %s.\n", false: "The hook is already in %s.\n"}[changed], fromHere(path))
	if plan.Observe {
		fmt.Fprintln(a.stdout, "It only observes: `umwelt audit show --refused` lists what it would have stopped. To enforce the policy, install it again without --observe.")
	} else if observed {
		fmt.Fprintln(a.stdout, "It no longer only observes: it now enforces the policy.")
	}
	if changed && plan.Harness.Settings.AfterInstall != "" {
		fmt.Fprintln(a.stdout, plan.Harness.Settings.AfterInstall)
	}
	return nil
}

// writeOwnRules words the policy as a harness's own rules, given the file with its hook.
func (a *app) writeOwnRules(h *harness.Harness, dir, hookFile string) error {
	// A table does not keep the patterns from which they are made.
	if a.tableFile != "" {
		return nil
	}
	p, err := a.projectAsWritten()
	if err != nil {
		return err
	}
	path := wiring.OwnRulesFile(h, dir, hookFile)
	notes, err := wiring.WriteOwnRules(p, h, dir, path)
	if len(notes) > 0 && err == nil {
		fmt.Fprintf(a.stdout, "Updated %s's own rules in %s.\n%s\n", h, fromHere(path), diag.Printable(strings.Join(notes, " ")))
	}
	return err
}

// removeOwnRules takes those rules out again, since they would stop what is only to be observed.
func (a *app) removeOwnRules(h *harness.Harness, dir, hookFile string) error {
	path := wiring.OwnRulesFile(h, dir, hookFile)
	removed, err := wiring.RemoveOwnRules(h, path)
	if removed && err == nil {
		fmt.Fprintf(a.stdout, "Took the policy out of %s's own rules in %s.\n", h, fromHere(path))
	}
	return err
}

// harnessDir returns the folder in which a harness is started, and has its
// settings: that of the world file where the hook is to find it, else the root.
func (a *app) harnessDir(root string) (string, error) {
	if a.worldFile != "" || a.tableFile != "" {
		return root, nil
	}
	files, err := project.Find(project.Options{Policies: a.policyFiles})
	// The defaults have no world file in the repository.
	if errors.Is(err, project.ErrNoWorld) {
		return root, nil
	} else if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(filepath.Dir(files.World))
}

// hookFlags returns the hook's flags as they were given, with paths from dir.
func hookFlags(cmd *cobra.Command, dir string) []string {
	var words []string
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch f.Name {
			case "settings", "prompts", "user", "observe":
			case "sandbox", "keep-prompts":
				words = append(words, map[bool]string{true: "--" + f.Name, false: "--" + f.Name + "=" + value}[value == "true"])
			case "world", "policy", "table", "root", "state":
				words = append(words, "--"+f.Name, pathFrom(dir, value))
			default:
				words = append(words, "--"+f.Name, value)
			}
		}
	})
	return words
}

// pathFrom returns a path from dir if it lies inside, so that settings can be shared.
func pathFrom(dir, path string) string {
	abs, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	if rel, ok := worldpath.Rel(dir, abs); ok && dir != "" {
		return filepath.ToSlash(rel)
	}
	return abs
}

func fromHere(path string) string {
	here, _ := os.Getwd() // without it, the path stays absolute
	// The shell may know the folder by a link, and the path by its real name.
	if resolved, err := filepath.EvalSymlinks(here); err == nil && !worldpath.Within(path, here) {
		here = resolved
	}
	return pathFrom(here, path)
}

// programName returns "umwelt" if PATH leads to this program, and else its path.
func programName() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if found, err := exec.LookPath("umwelt"); err == nil {
		a, errA := os.Stat(found)
		b, errB := os.Stat(self)
		if errA == nil && errB == nil && os.SameFile(a, b) {
			return "umwelt", nil
		}
	}
	return filepath.ToSlash(self), nil
}
