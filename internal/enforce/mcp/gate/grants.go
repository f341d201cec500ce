package gate

import (
	"context"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
)

// isMinimum says whether every server gets a variable: programs do not start without these.
func isMinimum(name string) bool {
	names := "PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LC_ALL LC_CTYPE"
	if runtime.GOOS == "windows" {
		name = strings.ToUpper(name)
		names += ` APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES
			SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE`
	}
	return slices.Contains(strings.Fields(names), name)
}

// Env returns a server's whole environment: the minimum, and the variables and secrets that are granted.
func (g *Gate) Env(ctx context.Context) ([]string, error) {
	v, err := g.Look(ctx)
	if err != nil {
		return nil, err
	}
	secrets, _ := secret.All(v.Table())
	env := []string{}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		r := checker.Request{Context: v.context, Access: checker.Use, Type: "env", ID: name}
		denial, denied := v.Table().Denial(&r)
		switch {
		case slices.ContainsFunc(secrets, func(s secret.Secret) bool { return s.SourceEnv() == name }):
			// A grant of every variable is not a grant of the secrets among them.
		case v.Verdict(r) == checker.Allow && g.Access(ctx, r) == nil, isMinimum(name) && (!denied || denial.Verdict == checker.Allow):
			env = append(env, pair)
		}
	}
	values, err := g.Broker.SecretEnv(ctx, g.Handle, "")
	return append(env, values...), err
}

// Transport returns the way to a server's URL. It adds the granted secrets that
// are for that host. The operator chose the URL, so the host needs no grant.
func (g *Gate) Transport(ctx context.Context, url string) (http.RoundTripper, error) {
	return g.Broker.SecretTransport(ctx, g.Handle, url)
}
