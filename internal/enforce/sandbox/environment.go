//go:build linux && (amd64 || arm64)

package sandbox

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
)

// proxyPort is on the sandbox's own loopback. It is one that servers under test rarely want.
const proxyPort = 31280

// ownLoopback names the servers that the command starts itself, as a test suite does.
const ownLoopback = "localhost,127.0.0.1,0.0.0.0,::1"

// caFile is where the proxy's certificate stands inside.
const caFile = "/etc/umwelt-ca.pem"

// passedOn says whether a variable describes only the terminal or the locale.
func passedOn(name string) bool {
	return slices.Contains(strings.Fields(`TERM COLORTERM NO_COLOR TZ LANG LANGUAGE
		LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME`), name)
}

// environment returns the command's variables, sorted.
func (b *box) environment() []string {
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		request := checker.Request{Access: checker.Use, Type: "env", ID: name}
		if b.rules.decide(request, b.rules.check).Verdict == checker.Allow && b.rules.run.Variable(b.rules.run.Context(), name) ||
			passedOn(name) && !b.rules.denies(request) {
			env[name] = value
		}
	}
	maps.Copy(env, map[string]string{
		"PATH": strings.Join(b.path, ":"), "HOME": b.home, "TMPDIR": b.tmp, "PWD": b.dir, "USER": userName(), "LOGNAME": userName(),
	})
	if b.proxy != nil {
		for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
			env[name] = "http://127.0.0.1:" + strconv.Itoa(proxyPort)
		}
		for _, name := range []string{"NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy"} {
			delete(env, name)
		}
		if !egress.MeansHostLoopback(b.rules.view) {
			env["NO_PROXY"], env["no_proxy"] = ownLoopback, ownLoopback
		}
		env["NODE_USE_ENV_PROXY"] = "1"
		for name := range strings.FieldsSeq("SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO") {
			env[name] = caFile
		}
	}
	for _, pair := range slices.Concat(b.opts.Env, egress.Placeholders(b.rules.view)) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}

func userName() string {
	if os.Getuid() == 0 {
		return "root"
	}
	return "user"
}
