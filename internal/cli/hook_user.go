package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/trust"
)

// installForUser puts the hook into the settings that hold for all of a person's repositories.
func (a *app) installForUser(cmd *cobra.Command, harnesses []*harness.Harness, plan wiring.Plan) (err error) {
	for _, flag := range []string{"settings", "world", "policy", "var", "table", "root"} {
		if cmd.Flags().Changed(flag) {
			return fmt.Errorf("--user is for every repository, so it does not go with --%s", flag)
		}
	}
	if plan.Program, err = programName(); err != nil {
		return err
	}
	plan.Flags = hookFlags(cmd, "")
	// This comes first, so that the hook never takes a clone's policy at its word.
	if err := trust.Require(); err != nil {
		return err
	}
	for _, plan.Harness = range harnesses {
		if err := a.installIn(wiring.UserFile(plan.Harness), plan); err != nil {
			return errors.Join(err, liftIfUnhooked())
		}
	}
	fmt.Fprintln(a.stdout, "Every repository now gets what `umwelt init` would write. A policy of its own can only narrow that, until you run `umwelt trust` there.")
	fmt.Fprintln(a.stdout, "Prove it with: umwelt doctor")
	return nil
}

// liftIfUnhooked stops asking for trust once no harness has the hook for all repositories.
func liftIfUnhooked() error {
	if wiring.AnyForUser() {
		return nil
	}
	return trust.Lift()
}

// governing loads the project as the enforcers have it. Where every repository is
// governed and this one has no policy, that is the defaults.
func (a *app) governing() (*project.Project, error) {
	p, err := a.project()
	if !trust.Required() || (err != nil && !errors.Is(err, project.ErrNoWorld)) {
		return p, err
	}
	state, err := new(stateDir).absolute()
	if err != nil {
		return nil, err
	}
	if p != nil {
		if !a.toTrust(p).Trusted(state) {
			fmt.Fprintln(a.stderr, "umwelt:", untrustedNotice)
		}
		return p, nil
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	return a.defaults(state, here, true)
}

const untrustedNotice = "this policy is not trusted, so agents get no more than the defaults; see what it adds with `umwelt trust`"
