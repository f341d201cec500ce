package whole

import (
	"context"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A login in a harness's own folder is read by the harness. One in the desktop's keyring
// cannot be reached from inside, so it is fetched here, and the broker holds it as a key.

// unlockTime is how long a person may take to unlock the keyring.
const unlockTime = 2 * time.Minute

// output runs a program of the user's outside the sandbox, and returns "" if that fails.
func (l *launch) output(program string, args ...string) string {
	found, err := exec.LookPath(program)
	if err != nil {
		return ""
	}
	// PATH may lead to a folder of the project's, in which the agent has put its own.
	if file, err := filepath.EvalSymlinks(found); err != nil || l.isWritable(file) || worldpath.Within(found, l.dir) {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), unlockTime)
	defer cancel()
	cmd := exec.CommandContext(ctx, found, args...)
	cmd.Dir = l.home
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}

// fromKeyring returns a secret of the Secret Service, or "". Programs name the account in either of two attributes.
func (l *launch) fromKeyring(service, account string) string {
	for _, attribute := range []string{"username", "account"} {
		if secret := l.output("secret-tool", "lookup", "service", service, attribute, account); secret != "" {
			return secret
		}
	}
	return ""
}

// authorityVariables name files with further authorities that harnesses trust, such as a company's.
var authorityVariables = [...]string{"NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"}

// authorities returns those by which a harness's servers are checked in its place.
func authorities() (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	for _, name := range authorityVariables {
		if path := os.Getenv(name); path != "" {
			if text, _ := os.ReadFile(path); !pool.AppendCertsFromPEM(text) {
				return nil, fmt.Errorf("%s names %s, from which no certificate can be read; correct or unset it", name, path)
			}
		}
	}
	return pool, nil
}
