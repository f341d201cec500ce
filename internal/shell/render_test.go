package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// project makes a disk with a small project in /p, and returns its real place.
func project(t testing.TB) string {
	t.Helper()
	base := t.TempDir()
	for _, name := range []string{
		"p/a.txt", "p/b.txt", "p/.env", "p/src/a.go", "p/src/b.go", "p/src/sub/c.go", "p/keys/k.pem", "p/out/keep",
		"p/odd/-rf", "p/.git/HEAD", "p/run.sh", "home/u/notes.txt", "tmp/old.txt", "usr/bin/git", "usr/bin/rm", "usr/bin/env",
	} {
		p := filepath.Join(base, name)
		if err := os.MkdirAll(filepath.Dir(p), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(p, nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for name, target := range map[string]string{"bin": "usr/bin", "p/out/k": "../keys", "p/zap": "/usr/bin/rm"} {
		if err := os.Symlink(target, filepath.Join(base, name)); err != nil {
			t.Fatal(err)
		}
	}
	return base
}

// effectsOn is Script on the disk that stands at base.
func effectsOn(base, src string, env *Env) []Effect {
	e := Env{}
	if env != nil {
		e = *env
	}
	e.Dir, e.Root, e.Home, e.Path = "/p", "/p", "/home/u", "/usr/bin"
	a := newAnalyser(&e)
	a.disk.base = base
	return a.all(src)
}

func (p Path) short() string {
	text := strings.TrimPrefix(p.Text, "/p/")
	if p.Open {
		text += "…"
	}
	return text
}

// render writes effects briefly: a run as its id, in brackets if it is free; r,
// w or d and a path, with * if it is recursive and ? if it need not be there.
func render(effects []Effect) string {
	var out []string
	for _, e := range effects {
		var text string
		switch e := e.(type) {
		case Run:
			if text = e.ID; e.Open {
				text = "…"
			} else if e.Free {
				text = "(" + text + ")"
			}
		case File:
			text = e.Access.String()[:1]
			if e.Walk != nil {
				text += "*"
			}
			if e.IfExists {
				text += "?"
			}
			text += ":" + e.Path.short()
		case Copy:
			if text = "cp:"; e.Move {
				text = "mv:"
			}
			text += e.From.short() + ">" + e.To.short()
		case Link:
			text = "ln:" + e.Path.short() + ">" + e.Target.short()
		case Fetch:
			if text = e.Method + "@" + e.URL; e.Open {
				text += "…"
			}
		case Patch:
			text = "patch:" + e.Dir + ":" + strings.TrimSpace(e.Text)
		case Unknown:
			text = "?"
		default:
			continue // what only may be an access is tested by its verdicts
		}
		if !slices.Contains(out, text) {
			out = append(out, text)
		}
	}
	return strings.Join(out, " ")
}

// understood reports whether nothing about the effects is open or unknown.
func understood(effects []Effect) bool {
	return !slices.ContainsFunc(effects, func(e Effect) bool {
		switch e := e.(type) {
		case Run:
			return e.Open
		case File:
			return e.Path.Open
		case Copy:
			return e.From.Open || e.To.Open
		case Link:
			return e.Path.Open || e.Target.Open
		case Fetch:
			return e.Open
		case Unknown:
			return true
		}
		return false
	})
}
