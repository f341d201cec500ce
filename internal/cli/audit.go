package cli

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/cli/auditlog"
)

func init() { register(newAuditCommand) }

func newAuditCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:        "audit",
		SuggestFor: []string{"log", "logs", "history"},
		Short:      "Read, export, verify and prune the log of decisions",
		Example: `  umwelt audit show --last 20
  umwelt audit export > audit.jsonl
  umwelt audit verify audit.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	state := newStateDir(cmd)
	with := func(open func(func(*broker.Broker) error) error) func(*cobra.Command, func(*broker.Broker) error) error {
		return func(_ *cobra.Command, do func(*broker.Broker) error) error { return a.auditFault(open(do)) }
	}
	cmd.AddCommand(auditlog.Log{Program: "umwelt", Use: with(state.use), List: with(state.list), Create: with(state.create)}.Commands()...)
	cmd.AddCommand(newAuditVerifyCommand(a, state), &cobra.Command{
		Use: "checkpoint", Short: "Print the log's signed end, to keep somewhere else", Args: cobra.NoArgs,
		Example: "  umwelt audit checkpoint > monday.json\n  umwelt audit verify --checkpoint monday.json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return state.use(func(b *broker.Broker) error {
				line, err := b.Checkpoint(cmd.Context())
				if err == nil {
					_, err = fmt.Fprintf(a.stdout, "%s\n", line)
				}
				return err
			})
		},
	})
	return cmd
}

func newAuditVerifyCommand(a *app, state *stateDir) *cobra.Command {
	var keys []string
	var checkpoint string
	cmd := &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Check the stored log, or an export, and name the first bad record",
		Long: `Check the hash chain and its signatures. Exit 1 names the first bad record.

An export ("-" for standard input) must be signed by a key given with --key, or
else by one of the state folder's. Where there is neither, damage is still named,
but an undamaged export exits 2, since anyone can sign a log anew.`,
		Example: `  umwelt audit verify
  umwelt audit verify --checkpoint monday.json
  umwelt audit verify audit.jsonl --key "$PUBLIC_KEY"`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			trust, err := auditTrust(keys, checkpoint)
			if err != nil {
				return err
			}
			var summary audit.Summary
			if len(args) == 0 {
				err = state.use(func(b *broker.Broker) (err error) {
					summary, err = b.VerifyAudit(cmd.Context(), trust)
					return err
				})
				if errors.Is(err, errNoStore) {
					err = &audit.Fault{Seq: 1, Problem: err.Error()}
				}
			} else {
				summary, err = a.verifyExport(state, args[0], &trust)
			}
			if err != nil {
				return a.auditFault(err)
			}
			var signers []string
			for _, key := range summary.Keys {
				signers = append(signers, credential.KeyID(key))
			}
			verdict := fmt.Sprintf("%v, signed by key %s", summary, strings.Join(signers, ", "))
			if len(args) > 0 && len(trust.Keys) == 0 {
				return fmt.Errorf("not verified: the export is consistent (%s), but anyone can sign a log anew: "+
					"pass the broker's public key with --key, or its folder with --state", verdict)
			}
			a.sayf("ok: %s", verdict)
			return nil
		},
	}
	cmd.Flags().StringArrayVar(&keys, "key", nil, "a public `KEY` that may have signed, as 'umwelt keys' prints it; repeat it for several")
	cmd.Flags().StringVar(&checkpoint, "checkpoint", "", "a `FILE` from 'umwelt audit checkpoint' that the log must still contain")
	return cmd
}

func auditTrust(keys []string, checkpoint string) (audit.Trust, error) {
	var trust audit.Trust
	for _, text := range keys {
		key, err := base64.StdEncoding.DecodeString(text)
		if err != nil || len(key) != ed25519.PublicKeySize {
			return trust, errors.New("--key takes a public key in base64, as the second column of `umwelt keys` has it")
		}
		trust.Keys = append(trust.Keys, key)
	}
	if checkpoint == "" {
		return trust, nil
	}
	source, _, err := textfile.Read(checkpoint, checkpoint, audit.MaxLine)
	if err != nil {
		return trust, err
	}
	anchor, err := audit.Parse(bytes.TrimSpace([]byte(source.Text)))
	if err != nil || !anchor.Signed() {
		return trust, fmt.Errorf("%s is not a checkpoint: make one with `umwelt audit checkpoint`", checkpoint)
	}
	trust.Anchor = &anchor
	return trust, nil
}

func (a *app) verifyExport(state *stateDir, path string, trust *audit.Trust) (audit.Summary, error) {
	if len(trust.Keys) == 0 {
		keys, err := state.keys()
		for _, key := range keys {
			trust.Keys = append(trust.Keys, key.Public)
		}
		if err != nil && (state.flag != "" || !errors.Is(err, errNoState)) {
			return audit.Summary{}, err
		}
	}
	export := a.stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return audit.Summary{}, err
		}
		defer f.Close() //nolint:errcheck // it is only read
		export = f
	}
	return audit.Verify(textfile.Decode(export), *trust)
}

// auditFault shows a bad record as a finding.
func (a *app) auditFault(err error) error {
	if fault, ok := errors.AsType[*audit.Fault](err); ok {
		a.sayf("bad %v", fault)
		return errFindings
	}
	return err
}
