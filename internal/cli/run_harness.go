package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/enforce/run/whole"
	"github.com/umwelt-policy/umwelt/internal/enforce/voucher"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// runHarness runs a whole harness. The flags are those that `umwelt run` was given.
func (a *app) runHarness(ctx context.Context, profile *whole.Profile, args []string, flags *pflag.FlagSet) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	opts, err := a.hookOptionsFor(profile, flags)
	if err != nil {
		return err
	}
	client := "harness " + rand.Text()
	g, err := a.openGate(gate.Options{
		Enforcer: logged.Run,
		State:    opts.State, Mode: opts.Mode, Principal: opts.Principal, Confines: true,
		Conversation: opts.Conversation, Client: gate.FollowsClient, ClientName: client,
		RootFor: func(root string) string { return worldpath.RootFor(root, dir) },
	})
	if err != nil {
		return err
	}
	defer g.Close() //nolint:errcheck // every record is already on disk
	// No event may choose the policy, so the hook is given the one that was found here.
	opts.Project, _ = g.Source()
	opts.Table, opts.Root, opts.State = a.tableFile, a.rootDir, g.State()
	return a.runStatus(whole.Run(ctx, whole.Options{
		DryRun:  flags.Lookup("dry-run").Value.String() == "true",
		Profile: profile, Args: args, Dir: dir, Gate: g, Client: client, Hook: opts, Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr,
	}))
}

// hookOptionsFor takes over the flags of an installed hook, which stands down inside, where `umwelt run` was not given others.
func (a *app) hookOptionsFor(profile *whole.Profile, given *pflag.FlagSet) (opts hook.Options, err error) {
	dir, err := a.installedIn()
	if err != nil {
		return opts, err
	}
	installed, cmd := &app{}, &cobra.Command{}
	installed.addHookFlags(cmd, &opts)
	flags := cmd.Flags()
	flags.StringVarP(&installed.worldFile, "world", "w", "", "")
	flags.StringArrayVarP(&installed.policyFiles, "policy", "p", nil, "")
	flags.StringArrayVar(&installed.vars, "var", nil, "")
	flags.ParseErrorsAllowlist.UnknownFlags = true
	if err := flags.Parse(wiring.InstalledFlags(profile.Harness(), dir)); err != nil {
		return opts, err
	}
	fromProject := func(path string) string {
		if path == "" {
			return ""
		}
		return worldpath.Join(dir, path)
	}
	if a.worldFile == "" && a.tableFile == "" && len(a.policyFiles) == 0 {
		a.worldFile, a.tableFile, a.rootDir = fromProject(installed.worldFile), fromProject(installed.tableFile), fromProject(installed.rootDir)
		for _, policy := range installed.policyFiles {
			a.policyFiles = append(a.policyFiles, fromProject(policy))
		}
		a.vars = append(installed.vars, a.vars...)
	}
	opts.State = fromProject(opts.State)
	for name, value := range map[string]*string{"mode": &opts.Mode, "principal": &opts.Principal, "state": &opts.State, "conversation": &opts.Conversation} {
		if given.Changed(name) {
			*value = given.Lookup(name).Value.String()
		}
	}
	opts.Mode, opts.Principal = cmp.Or(opts.Mode, os.Getenv(hook.ModeVariable)), cmp.Or(opts.Principal, os.Getenv(hook.PrincipalVariable))
	opts.Harness, opts.Sandbox = profile.Harness(), hook.Always
	tellOfSandbox(&opts)
	return opts, nil
}

// relayEvent has the hook's event judged outside the harness's sandbox.
func relayEvent() error {
	status, err := whole.Relay(nil)
	if err == nil && status != 0 {
		return exitCode(status)
	}
	return err
}

// claimsVoucher says that this command line claims to be a hook's. It looks at the words
// themselves, as the rule does that lets it out, since a later flag could undo this one.
func claimsVoucher() bool { return len(os.Args) > 2 && os.Args[2] == voucher.Flag }

// useVoucher fails if that claim is false.
func useVoucher() error {
	if !claimsVoucher() {
		return nil
	}
	state, err := broker.DefaultState()
	if err != nil {
		return err
	}
	return voucher.Use(state, os.Args[1:])
}
