package cli

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/trust"
	"github.com/umwelt-policy/umwelt/internal/review/diff"
	"github.com/umwelt-policy/umwelt/world"
)

func init() { register(newTrustCommand) }

func newTrustCommand(a *app) *cobra.Command {
	var show, revoke, yes bool
	var state *stateDir
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Accept what a repository's policy gives beyond the defaults",
		Long: `Show what this repository's policy gives beyond what "umwelt init" would write,
and where its secrets come from. Then accept it as it is now. In a terminal you
are asked first.

After "umwelt hook install --user", a policy that you have not accepted can only
narrow the defaults, and none of its secrets is fetched.`,
		Example: "  umwelt trust\n  umwelt trust --show\n  umwelt trust --revoke",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			p, err := a.projectAsWritten()
			if err != nil {
				return err
			}
			dir, err := state.absolute()
			if err != nil {
				return err
			}
			policy := a.toTrust(p)
			if revoke {
				if err := policy.Revoke(dir); err != nil {
					return err
				}
				fmt.Fprintln(a.stdout, "This policy is no longer trusted.")
				return nil
			}
			accept := policy.Accepting(dir)
			if err := a.showWidening(p, dir); err != nil {
				return err
			}
			switch {
			case policy.Trusted(dir):
				fmt.Fprintln(a.stdout, "This policy is trusted.")
				return nil
			case show || (!yes && !a.confirms("Trust this policy? [y/N] ")):
				fmt.Fprintln(a.stdout, "This policy is not trusted.")
				return errFindings
			}
			if err := accept(); err != nil {
				return err
			}
			fmt.Fprintln(a.stdout, "This policy is now trusted, until it changes.")
			return nil
		},
	}
	cmd.Flags().BoolVar(&show, "show", false, "accept nothing, and exit with 1 if the policy is not trusted")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take the trust back")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.MarkFlagsMutuallyExclusive("show", "revoke", "yes")
	state = newStateDir(cmd)
	return cmd
}

func (s *stateDir) absolute() (string, error) {
	dir, err := s.path()
	if err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

func (a *app) toTrust(p *project.Project) trust.Policy {
	opts, _ := a.options() // the project has been loaded with them
	files := project.Options{World: p.Files.World, Policies: p.Files.Policies, Reading: world.Options{Vars: opts.Reading.Vars}}
	return trust.Policy{Files: files, Table: p.Table, Root: p.World.Root}
}

// confirms asks a question if a person is there. In a script, the command itself is the answer.
func (a *app) confirms(question string) bool {
	if in, ok := a.stdin.(io.Writer); !ok || !isTerminal(in) {
		return true
	}
	fmt.Fprint(a.stderr, question)
	answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is a no
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// defaults loads what governs the repository around a folder until a policy there is trusted.
func (a *app) defaults(state, folder string, ceilings bool) (*project.Project, error) {
	opts, err := trust.Defaults(state, folder)
	if err != nil {
		return nil, err
	}
	opts.Ceilings = ceilings
	return a.loaded(project.Load(opts))
}

// showWidening writes what a project gives beyond the defaults.
func (a *app) showWidening(p *project.Project, state string) error {
	defaults, err := a.defaults(state, filepath.Dir(p.Files.World), false)
	if err != nil {
		return err
	}
	done := a.working("comparing")
	report, err := diff.Compare(defaults, p)
	done()
	if err != nil {
		return err
	}
	var notes []string
	if p.World.Root != defaults.World.Root {
		notes = append(notes, "Its paths start from "+p.World.Root+".")
	}
	secrets := a.toTrust(p).Secrets()
	for _, id := range slices.Sorted(maps.Keys(secrets)) {
		verb := "reads the " + secrets[id].Kind
		if secrets[id].Kind == "command" {
			verb = "runs, with all your rights"
		}
		notes = append(notes, fmt.Sprintf("For secret#%s it %s: %s", id, verb, secrets[id].Text))
	}
	if report.Safe() {
		fmt.Fprintln(a.stdout, "Its rules give no more than the defaults.")
	} else {
		fmt.Fprint(a.stdout, "Compared with the defaults:\n\n")
		beyond := diff.Report{Widened: report.Widened, Incomplete: report.Incomplete}
		if err := beyond.Write(a.stdout, "text", colour(a.stdout)); err != nil {
			return err
		}
	}
	for _, note := range notes {
		fmt.Fprintln(a.stdout, diag.Printable(note))
	}
	return nil
}

// trustOwn accepts a policy that the person has just had written, if policies need that.
func (a *app) trustOwn(p *project.Project, tookOverRules bool) error {
	if !trust.Required() {
		return nil
	}
	// Those rules may have come with a clone.
	if tookOverRules {
		fmt.Fprintln(a.stdout, "To see what they grant, and accept it, run: umwelt trust")
		return nil
	}
	state, err := new(stateDir).absolute()
	if err != nil {
		return err
	}
	return a.toTrust(p).Accepting(state)()
}
