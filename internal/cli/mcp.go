package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	mcpproxy "github.com/umwelt-policy/umwelt/internal/enforce/mcp"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/pin"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
)

func init() { register(newMCPCommand) }

// mcpFlags are what `mcp` and `mcp pin` share.
type mcpFlags struct {
	task    gate.Options
	request string
	target  upstream.Target
}

func (f *mcpFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&f.task.Mode, "mode", "", "the mode in which calls are made")
	flags.StringVar(&f.task.Principal, "principal", "", "the principal that makes them")
	flags.StringVar(&f.task.State, "state", "", "the `DIR` of the audit log and the approvals (default: $UMWELT_STATE, else ~/.local/state/umwelt)")
	flags.StringVar(&f.target.URL, "url", "", "the `URL` of a streamable HTTP server, in place of a command")
	flags.BoolVar(&f.target.Sandbox, "sandbox", false, "confine the server, as with umwelt run")
	flags.StringArrayVar(&f.target.ReadOnly, "sandbox-read", nil, "a `PATH` that is not in the world and that the confined server may read, such as its own files; repeatable")
	flags.DurationVar(&f.target.Timeout, "timeout", upstream.DefaultTimeout, "how long the server may stay silent over a request")
}

// settle checks the flags, and fills in what they leave open.
func (f *mcpFlags) settle(a *app, argv []string) (err error) {
	f.target.Argv, f.target.Stderr = argv, a.stderr
	f.target.IsComponent = len(argv) > 0 && wasi.IsBinary(argv[0])
	// The proxy filters every listing by a tool of the filesystem server's name, or withholds it.
	f.task.Calls.FiltersListings, f.task.Calls.OfServer, f.task.Confines = true, true, f.target.Sandbox || f.target.IsComponent
	f.task.Enforcer = logged.MCP
	if f.task.Observe && f.target.IsComponent {
		return errors.New("a component has only what the policy gives it, so --observe does not go with one; see `umwelt inspect`")
	}
	if f.task.Observe && f.target.Sandbox {
		return errors.New("a sandbox enforces the policy, so --observe does not go with --sandbox; leave one out")
	}
	return f.target.Check()
}

// withGate runs do with a gate, until it returns or a signal comes.
func (f *mcpFlags) withGate(ctx context.Context, open func(gate.Options) (*gate.Gate, error), do func(context.Context, *gate.Gate) error) error {
	// SIGPIPE would otherwise end the proxy before it had stopped the server.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	g, err := open(f.task)
	if err != nil {
		return err
	}
	err = g.Exists(g.Who(""))
	if err == nil {
		// Even with no words this opens the task, so that it can be revoked before its first call.
		err = g.AddRequest(ctx, f.request)
	}
	if err == nil {
		err = f.withToolbox(ctx, g, do)
	}
	return errors.Join(err, g.Close())
}

func newMCPCommand(a *app) *cobra.Command {
	var f mcpFlags
	var listen string
	cmd := &cobra.Command{
		Use:   "mcp [flags] -- SERVER [ARG...]",
		Short: "Put an MCP server behind the broker",
		Long: `Stand between an MCP client and a server. The client is shown only the tools,
resources and prompts that the world and policy give it, and each call is
decided, counted and logged before the server hears of it.

A server that ends in .wasm is a WebAssembly component. Its functions are the
tools, and each call runs confined, as with umwelt run.

The proxy speaks to its client on standard input and output, or with --listen
over streamable HTTP. If UMWELT_MCP_TOKEN is set, HTTP clients must send it as a
bearer token; without it, only loopback can be listened on.`,
		Example: `  umwelt mcp -- npx -y @modelcontextprotocol/server-filesystem .
  umwelt mcp --mode review --sandbox -- ./server
  umwelt mcp -- tool.wasm
  umwelt mcp --url https://mcp.example.com/mcp
  umwelt mcp --listen 8931 -- ./server`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := f.settle(a, args); err != nil {
				return err
			}
			// No grant of variables may hand the token to the server.
			token := os.Getenv("UMWELT_MCP_TOKEN")
			if err := os.Unsetenv("UMWELT_MCP_TOKEN"); err != nil {
				return err
			}
			// Over HTTP, whoever started the proxy need not be its client.
			if listen == "" {
				f.task.Client = gate.FollowsClient
			}
			return f.withGate(cmd.Context(), a.openGate, func(ctx context.Context, g *gate.Gate) error {
				if why := g.Unshared(); why != nil {
					fmt.Fprintf(a.stderr, "umwelt: %v, so this proxy shares no taints or counters; name its task with --conversation\n", why)
				}
				if g.Observes() {
					fmt.Fprintln(a.stderr, "umwelt: this proxy only observes: it logs what the policy would do, and enforces nothing but ceilings")
				}
				proxy, err := mcpproxy.New(g, f.target)
				if err != nil {
					return err
				}
				if listen == "" {
					return proxy.ServeStdio(ctx, a.stdin, a.stdout)
				}
				listener, err := mcpproxy.Listen(listen, token)
				if err != nil {
					return err
				}
				fmt.Fprintf(a.stderr, "umwelt: listening on http://%s/mcp\n", listener.Addr())
				return proxy.Serve(ctx, listener, token)
			})
		},
	}
	f.add(cmd)
	cmd.Flags().BoolVar(&f.task.Observe, "observe", false, "log what the policy would do, and enforce nothing but ceilings")
	cmd.Flags().StringVar(&listen, "listen", "", "serve streamable HTTP on this `[HOST:]PORT`, by default on loopback")
	cmd.Flags().StringVar(&f.task.Conversation, "conversation", "", "share taints and counters under this `ID` (default: with all that the same client process starts)")
	cmd.Flags().StringVar(&f.request, "request", "", "the operator's own `TEXT` for the task, which :requested looks in")
	a.addTableFlags(cmd)
	cmd.AddCommand(newPinCommand(a))
	return cmd
}

func newPinCommand(a *app) *cobra.Command {
	var f mcpFlags
	cmd := &cobra.Command{
		Use:   "pin [flags] -- SERVER [ARG...]",
		Short: "Write a server's tools into the world",
		Long: `Write a server's tools into the world file, each with a digest of its description
and schemas and a first guess at what its arguments touch. A tool that later
differs from its digest stops existing until it is pinned again.

It prints each description that it pins, those of the arguments too: read them,
since the model will. It keeps comments, and the args and classes that you have
written.`,
		Example: `  umwelt mcp pin -- npx -y @modelcontextprotocol/server-filesystem .
  umwelt mcp pin -w tracker.world.yml --url https://mcp.example.com/mcp`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.settle(a, args); err != nil {
				return err
			}
			opts, err := a.options()
			if err != nil {
				return err
			}
			file, err := a.worldToPin(opts, &f.task)
			if err != nil {
				return err
			}
			return f.withGate(cmd.Context(), gate.Open, func(ctx context.Context, g *gate.Gate) error {
				tools, err := pin.Fetch(ctx, g, f.target)
				if err != nil {
					return err
				}
				changes, err := pin.Write(file, opts.Reading, tools)
				if err == nil {
					a.reportPins(filepath.Base(file), len(tools), changes)
				}
				return err
			})
		},
	}
	f.add(cmd)
	return cmd
}

// worldToPin returns the file to write, and gives the task the table under which
// the server starts. A world or a policy that is not there yet grants nothing.
func (a *app) worldToPin(opts project.Options, task *gate.Options) (string, error) {
	files, err := project.Find(opts)
	if errors.Is(err, project.ErrNoWorld) {
		files.World = project.WorldName
	} else if err != nil && !errors.Is(err, project.ErrNoPolicy) {
		return "", err
	}
	opts.PolicyOptional = true
	root := ""
	if _, err := os.Stat(files.World); errors.Is(err, fs.ErrNotExist) {
		dir, err := os.MkdirTemp("", "umwelt-pin-")
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(dir)
		opts, root = project.Options{World: filepath.Join(dir, project.WorldName), Dir: dir, PolicyOptional: true}, filepath.Dir(files.World)
		if err := os.WriteFile(opts.World, []byte("entities: []\n"), 0o600); err != nil {
			return "", err
		}
	}
	p, err := a.loaded(project.Load(opts))
	if err != nil {
		return "", err
	}
	if root == "" {
		root = p.World.Root
	}
	task.Table, task.Root = p.Table, root
	return files.World, nil
}

func (a *app) reportPins(file string, tools int, changes []pin.Change) {
	added := 0
	for _, c := range changes {
		word := "changed"
		if c.Was == "" {
			word = "new"
			added++
		}
		a.sayf("%s: %s", word, c.Name)
		for line := range strings.Lines(c.Prose) {
			fmt.Fprintln(a.stdout, "   ", diag.Printable(strings.TrimRight(line, "\r\n")))
		}
	}
	a.sayf("%s: %d new, %d changed, %d unchanged", file, added, len(changes)-added, tools-len(changes))
	if added > 0 {
		a.sayf("Check the `args` that were guessed. A tool is hidden until the policy allows it.")
	}
}
