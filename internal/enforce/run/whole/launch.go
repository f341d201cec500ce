package whole

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
)

// A launch is all that a harness needs for itself.
type launch struct {
	harness *harness.Harness
	// hook installs the one that is relayed.
	hook             wiring.Plan
	home, dir, state string
	// given are the arguments that the person gave, and args go before them.
	given, args []string
	env         []string

	// folders, which are made if need be, and files are its own to change.
	folders, files []string
	// readOnly is lent to it, where that exists.
	readOnly []string
	// standIns replace files of the host's, for it alone.
	standIns map[string][]byte

	// isWritable says whether the agent may change a file unasked.
	isWritable func(file string) bool
	// hostname, if set, is the machine's name inside.
	hostname string

	servers []server
	keys    []key
}

// A server is one that the harness talks to for itself.
type server struct {
	*url.URL
	// chosen says that the user named it, so that it may have a private address.
	chosen bool
	// open are the paths that it fetches with no credential. One that ends in a slash stands for all beneath.
	open []string
}

// A key is a variable with a credential for some servers.
type key struct {
	variable string
	servers  []*url.URL
}

// vendor adds servers that the harness always may use.
func (l *launch) vendor(hosts ...string) (added []*url.URL) {
	for _, host := range hosts {
		name, path, hasPath := strings.Cut(host, "/")
		s := server{URL: &url.URL{Scheme: "https", Host: name}}
		if hasPath {
			s.open = []string{"/" + path}
		}
		l.servers, added = append(l.servers, s), append(added, s.URL)
	}
	return added
}

// model adds the server that the user has chosen, or else the usual one, and the
// variables that may hold its key.
func (l *launch) model(chosen, usual string, variables ...string) error {
	if chosen == "" && usual == "" {
		return nil
	}
	at, err := url.Parse(cmp.Or(chosen, "https://"+usual))
	if err != nil || at.Hostname() == "" || (at.Scheme != "http" && at.Scheme != "https") {
		// The text may hold a password.
		return fmt.Errorf("the address of %s's model is no http or https URL; correct it in your environment or its settings", l.harness)
	}
	l.servers = append(l.servers, server{URL: at, chosen: chosen != ""})
	l.key([]*url.URL{at}, variables...)
	return nil
}

func (l *launch) key(servers []*url.URL, variables ...string) {
	for _, name := range variables {
		if at := slices.IndexFunc(l.keys, func(k key) bool { return k.variable == name }); at >= 0 {
			l.keys[at].servers = append(l.keys[at].servers, servers...)
		} else if os.Getenv(name) != "" {
			l.keys = append(l.keys, key{name, slices.Clip(servers)})
		}
	}
}

// placeholder stands for the key inside. A harness may tell a key's kind by how it starts.
func (k key) placeholder() string {
	kinds := []string{"sk-ant-api03-", "sk-ant-oat01-", "sk-", "github_pat_", "gho_", "ghu_", "ghp_", ""}
	kind := kinds[slices.IndexFunc(kinds, func(start string) bool { return strings.HasPrefix(os.Getenv(k.variable), start) })]
	return kind + secret.Placeholder + "-" + k.variable + "-"
}

// terminalVariables tell a harness what its terminal can do, and where its folders are.
const terminalVariables = `TERM_PROGRAM COLORFGBG FORCE_COLOR VTE_VERSION KITTY_WINDOW_ID WT_SESSION CI EDITOR VISUAL
	XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME XDG_STATE_HOME`

// environment returns the variables that the harness gets beside those that the policy grants.
func (l *launch) environment(p *Profile) (pairs []string) {
	starts := slices.Concat(p.variables, strings.Fields(terminalVariables))
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		// A credential that the broker does not hold stays outside altogether.
		isCredential := slices.ContainsFunc([]string{"_KEY", "_TOKEN", "_SECRET"}, func(end string) bool { return strings.HasSuffix(name, end) })
		// Inside, every server has a certificate of umwelt's making.
		isAuthority := slices.Contains(authorityVariables[:], name)
		if !isCredential && !isAuthority && slices.ContainsFunc(starts, func(start string) bool {
			return name == start || strings.HasPrefix(name, strings.TrimSuffix(start, "_")+"_")
		}) {
			pairs = append(pairs, pair)
		}
	}
	for _, k := range l.keys {
		pairs = append(pairs, k.variable+"="+k.placeholder())
	}
	// Bun unpacks native code and loads it, which must not be where a command can write.
	// The user's own shell may not be one that can start here.
	return slices.Concat(pairs, []string{"BUN_TMPDIR=/dev/shm", "SHELL=/bin/bash"}, l.env)
}

// describe lists what the harness gets beside the world.
func (l *launch) describe(out io.Writer) {
	fmt.Fprintf(out, "For %s itself, beside what `umwelt run --dry-run` shows\n", l.harness)
	line := func(kind, text string) { fmt.Fprintf(out, "  %-11s %s\n", kind, diag.Printable(text)) }
	for _, path := range slices.Concat(l.folders, l.files) {
		line("read, write", path)
	}
	for _, path := range l.readOnly {
		line("read", path)
	}
	var hosts []string
	for _, s := range l.servers {
		hosts = append(hosts, s.Host)
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		line("connect", host)
	}
	for _, k := range l.keys {
		for _, at := range k.servers {
			line("key", k.variable+", which the broker adds for "+at.Host)
		}
	}
}

// xdg returns a program's folder beneath one of the standard ones.
func xdg(variable, usual, name string) string {
	return filepath.Join(harness.UserFolder{Variable: variable, Default: usual}.Path(), name)
}

// keep writes files into a folder of the state that is named after them, and returns it.
func (l *launch) keep(files map[string]string) (string, error) {
	whole, err := json.Marshal(files)
	sum := sha256.Sum256(whole)
	folder := filepath.Join(l.state, "harnesses", fmt.Sprintf("%x", sum[:8]))
	err = errors.Join(err, os.MkdirAll(folder, 0o700))
	for name, text := range files {
		if old, _ := os.ReadFile(filepath.Join(folder, name)); err == nil && string(old) != text {
			err = atomicfile.Write(filepath.Join(folder, name), []byte(text), 0o600)
		}
	}
	return folder, err
}

// lendHook writes the hook into a file of the given name, with others beside it, and returns their folder.
func (l *launch) lendHook(name string, files map[string]string) (string, error) {
	text, err := l.hook.Into("")
	if err != nil {
		return "", err
	}
	files[name] = text
	folder, err := l.keep(files)
	l.readOnly = append(l.readOnly, folder)
	return folder, err
}

// refuse fails if the person gave a flag that cannot work here.
func (l *launch) refuse(why string, flags ...string) error {
	for _, arg := range l.given {
		if name, _, _ := strings.Cut(arg, "="); slices.Contains(flags, name) {
			return fmt.Errorf("%s cannot be used here: %s", name, why)
		}
	}
	return nil
}

// readText returns a file of the user's settings. A missing one is empty.
func readText(path string) (string, error) {
	source, _, err := textfile.Read(path, path, jsonc.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return source.Text, nil
}

// readJSON reads such a file, which may have comments.
func readJSON[T any](path string, into *T) error {
	text, err := readText(path)
	if err != nil || strings.TrimSpace(text) == "" {
		return err
	}
	root, err := jsonc.Parse(text)
	if err == nil {
		err = json.Unmarshal(jsonc.Plain(&root), into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w; repair the file", path, err)
	}
	return nil
}
