package lint

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
	"github.com/umwelt-policy/umwelt/toolcall"
	"github.com/umwelt-policy/umwelt/world"
)

const (
	// maxSecretSize is the largest file whose text can show that it holds no secret.
	maxSecretSize = 1 << 20
	// maxContexts bounds the modes and principals in which a secret is looked for.
	maxContexts = 64
)

// secretPattern returns the glob that would hide a file, if its name is that of
// a secret.
func secretPattern(id string) string {
	name := id[strings.LastIndexByte(id, '/')+1:]
	switch name {
	case ".env", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".htpasswd", ".vault-token", "kubeconfig",
		"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials.json", "service-account.json", "secrets.yml", "secrets.yaml", "secrets.json", "secrets.toml":
		return name
	case "credentials", "config", "config.json":
		if last := path.Base(path.Dir(id)) + "/" + name; last == ".aws/credentials" || last == ".kube/config" || last == ".docker/config.json" {
			return "**/" + last
		}
	}
	switch ext := path.Ext(name); ext {
	case ".example", ".sample", ".template", ".dist", ".defaults", ".tpl", ".tmpl", ".schema", ".md", ".ts", ".js":
		return ""
	case ".pem", ".key", ".p12", ".pfx", ".jks", ".ppk", ".kdbx", ".tfstate":
		return "*" + ext
	}
	if strings.HasPrefix(name, ".env.") {
		return ".env.*"
	}
	return ""
}

// borrowed reports whether a file is test data or belongs to a dependency.
func borrowed(id string) bool {
	return slices.ContainsFunc([]string{"/testdata/", "/fixtures/", "/__fixtures__/", "/node_modules/", "/vendor/", "/site-packages/", "/pkg/mod/"},
		func(folder string) bool { return strings.Contains(id, folder) })
}

// harmless reports whether the text of a file with a secret's name clears it.
func harmless(pattern, file string) bool {
	if pattern != "*.pem" && pattern != "*.key" && pattern != ".npmrc" {
		return false
	}
	text, err := textfile.Bytes(file, maxSecretSize)
	if err != nil {
		return false
	}
	if pattern != ".npmrc" {
		return bytes.Contains(text, []byte("-----BEGIN ")) && !bytes.Contains(text, []byte("PRIVATE KEY"))
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, "="); (strings.Contains(key, "_auth") || strings.Contains(key, "_password")) && !strings.Contains(value, "${") {
			return false
		}
	}
	return true
}

// secretFinder gathers visible secrets, by what brings them in and by pattern.
type secretFinder struct {
	*linter
	judge    *toolcall.Judge
	contexts []checker.Context
	found    []*exposure
}

type exposure struct {
	at      diag.Span
	pattern string
	first   string
	where   checker.Context
	count   int
}

// newSecretFinder returns nil if there is no table to ask.
func (l *linter) newSecretFinder() *secretFinder {
	if l.Table == nil {
		return nil
	}
	judge, err := toolcall.New(l.Table, l.World.Root, toolcall.Options{})
	if err != nil {
		return nil
	}
	s := &secretFinder{linter: l, judge: judge, contexts: []checker.Context{{}}}
	// A file that is hidden by default shows only where a grant of `visible` holds.
	for _, r := range l.Program.Rules {
		if r.Cause == checker.Rule && r.Declaration.Property.Name == "visible" && level(r) == checker.Allow && len(contexts(r.Shape)) > 0 && len(s.contexts) < maxContexts {
			if c, possible := l.model.context(r.Shape); possible && !slices.ContainsFunc(s.contexts, func(other checker.Context) bool { return sample.Spell(other) == sample.Spell(c) }) {
				s.contexts = append(s.contexts, c)
			}
		}
	}
	return s
}

func (s *secretFinder) consider(f world.File) {
	pattern := secretPattern(f.ID)
	if pattern == "" || borrowed(f.ID) {
		return
	}
	if f.Listed != nil {
		s.add(f.ID, pattern, f.Listed.Span)
	} else {
		s.add(f.ID, pattern, f.Scopes[0].Span)
	}
}

func (s *secretFinder) add(id, pattern string, at diag.Span) {
	for _, context := range s.contexts {
		context.Enforces, context.Admitted = checker.AllDuties, true
		read := func(id string) checker.Decision {
			return s.judge.Check(&checker.Request{Context: context, Access: checker.Read, Type: "file", ID: id})
		}
		d := read(id)
		if d.Verdict != checker.Allow {
			continue
		}
		// A grant that does not reach the file beside it was written for this one.
		beside := path.Join(path.Dir(id), "x")
		isMeant := d.Cause == checker.Rule && read(beside).Source != d.Source && s.Table.Exists("file", beside)
		if isMeant {
			continue
		}
		if file, ok := s.judge.Path(id); ok && harmless(pattern, file) {
			return
		}
		i := slices.IndexFunc(s.found, func(e *exposure) bool { return e.at == at && e.pattern == pattern })
		if i < 0 {
			i, s.found = len(s.found), append(s.found, &exposure{at: at, pattern: pattern, first: id, where: context})
		}
		s.found[i].count++
		return
	}
}

// projected looks for the usual secrets at the top of each projection, since
// projections are never enumerated.
func (s *secretFinder) projected() {
	for i := range s.World.Scopes {
		scope := &s.World.Scopes[i]
		if scope.Type != "file" || scope.Enumerated {
			continue
		}
		prefix := scope.IDs.Prefix()
		folder := prefix[:strings.LastIndexByte(prefix, '/')+1]
		if !strings.HasSuffix(prefix, "/") && scope.IDs.Covers(prefix+"/") {
			folder = prefix + "/"
		}
		ids := []string{prefix}
		for _, sub := range []string{"", ".ssh/", ".aws/", ".kube/", ".docker/"} {
			dir, _ := s.judge.Path(path.Join("/", folder, sub))
			entries, _ := os.ReadDir(dir)
			for _, e := range entries {
				if id := folder + sub + e.Name(); !e.IsDir() && id != prefix {
					ids = append(ids, id)
				}
			}
		}
		for _, id := range ids {
			enumerated := func(other world.Scope) bool {
				return other.Enumerated && other.Type == "file" && s.World.Holds(&other, id)
			}
			if pattern := secretPattern(id); pattern != "" && !borrowed(id) && s.World.Holds(scope, id) && !slices.ContainsFunc(s.World.Scopes, enumerated) {
				s.add(id, pattern, scope.Span)
			}
		}
	}
}

func (s *secretFinder) report() {
	s.projected()
	for _, e := range s.found {
		message := fmt.Sprintf("%s looks like a secret, and the agent can read it", e.first)
		if e.count > 1 {
			message = fmt.Sprintf("%s and %d more like it look like secrets, and the agent can read them", e.first, e.count-1)
		}
		if where := sample.Spell(e.where); where != "" {
			message += " in " + where
		}
		s.diags.Warnf(visibleSecret, e.at, "%s", message).
			Helpf("add `%s` to the policy", block("file:glob("+cssparse.Quote(e.pattern)+")", "visible: false"))
	}
}
