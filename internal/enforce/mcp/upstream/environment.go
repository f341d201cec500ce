package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// isMinimum says whether every server gets a variable: without these, programs do
// not start, or do not get through the host's proxy.
func isMinimum(name string) bool {
	names := `PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LC_ALL LC_CTYPE
		HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy NODE_USE_ENV_PROXY
		SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE`
	if runtime.GOOS == "windows" {
		name = strings.ToUpper(name)
		names += ` APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES
			SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE`
	}
	return slices.Contains(strings.Fields(names), name)
}

// environment returns a server's whole environment: the minimum, and the variables and secrets that are granted.
func environment(ctx context.Context, g *gate.Gate) (env []string, err error) {
	server, err := g.Join(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.End()) }()
	view, err := server.View()
	if err != nil {
		return nil, err
	}
	env = []string{}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		denial, named := view.Table().Denial(&checker.Request{Context: view.Context, Access: checker.Use, Type: "env", ID: name})
		needed := isMinimum(name) && (!named || denial.Verdict == checker.Allow)
		if server.Variable(ctx, name) || needed {
			env = append(env, pair)
		}
	}
	values, err := server.SecretEnv(ctx)
	return append(env, values...), err
}

// transport returns the way to a server's URL, which adds the secrets that are for it.
func transport(ctx context.Context, g *gate.Gate, url string) (http.RoundTripper, error) {
	server, err := g.Join(ctx, nil)
	if err != nil {
		return nil, err
	}
	way, err := server.SecretTransport(ctx, url)
	return way, errors.Join(err, server.End())
}

// Unconfined refuses to run a server without a sandbox if a cap applies that only a sandbox enforces.
func Unconfined(g *gate.Gate) error {
	who := g.Who("")
	if d := g.Judge().Table().Unconfined(&who); d.Verdict != checker.Allow {
		return fmt.Errorf("%s (%s) holds for the server only with --sandbox; add that, or give the cap a mode that the server is not in", d.Rule, d.Source)
	}
	return nil
}
