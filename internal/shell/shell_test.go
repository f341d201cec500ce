package shell

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"mvdan.cc/sh/v3/syntax"
)

// examples returns the scripts of testdata/effects.txt with their effects.
func examples(t testing.TB) (cases [][2]string) {
	text, err := os.ReadFile("testdata/effects.txt")
	check(t, err)
	for line := range strings.SplitSeq(string(text), "\n") {
		if src, want, ok := strings.Cut(line, "  ⇒  "); ok {
			cases = append(cases, [2]string{strings.ReplaceAll(src, "⏎", "\n"), want})
		}
	}
	return cases
}

func TestEffects(t *testing.T) {
	base := project(t)
	for _, c := range examples(t) {
		if got := render(effectsOn(base, c[0], nil)); got != c[1] {
			t.Errorf("%s\n\t got %s\n\twant %s", c[0], got, c[1])
		}
	}
}

func TestArgvIsNotExpanded(t *testing.T) {
	got := render(Argv([]string{"nice", "cat", "$(rm x)", "*"}, &Env{Dir: "/p"}))
	if want := "(nice) cat r:$(rm x) r:*"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if understood(Argv(nil, &Env{})) {
		t.Error("an empty command is understood")
	}
}

// brief writes a command as operands / flags / ambiguous flags, with … where more may follow.
func brief(c checker.Command) string {
	more := map[bool]string{true: "…"}
	return fmt.Sprintf("%s%s / %s%s / %s", strings.Join(c.Operands, " "), more[c.MoreOperands],
		strings.Join(c.Flags, " "), more[c.MoreFlags], strings.Join(c.AmbiguousFlags, " "))
}

func TestCommands(t *testing.T) {
	base := project(t)
	for src, want := range map[string]string{
		"git -C src push origin main":      "push origin main / -C / ",
		"git push -fu origin":              "push origin / --force --set-upstream -f -u / ",
		"git push --force-with-lease=x":    "push / --force-with-lease / -f --force",
		"git push --mirr":                  "push / --mirr / --mirror -d --delete -f --force",
		"git push -n --no-dry-run":         "push / --no-dry-run / --dry-run -n",
		"git --odd push":                   "… / --odd / ",
		`git commit -m "$(ls)" a.txt`:      "commit a.txt / --message -m / ",
		`git commit -m $(ls) a.txt`:        "commit… / --message -m… / ",
		"git commit -m --amend":            "commit / --message -m / ",
		`git push origin "$B"`:             "push origin… / … / ",
		"rm -fr -- -v":                     "-v / --force --recursive -R -f -r / -rf",
		"cd odd && rm *":                   " / --force --recursive -R -f -r / -rf",
		"head -5 a.txt":                    "a.txt / -5 / ",
		"go test --race ./...":             "test ./... / --race -race / ",
		"other deploy prod":                "deploy prod /  / ",
		"other deploy --env prod now":      "deploy… / --env / -env",
		"other --env=prod deploy":          "deploy / --env / -env",
		"other -xf":                        " / -xf / -f -x",
		"other --forc":                     " / --forc / --force -forc",
		"other --note --dry-run":           "… / --note / --dry-run -dry-run -note",
		"docker run --rm img tool --force": "run img tool --force / --rm / --force",
	} {
		var got string
		for _, e := range effectsOn(base, src, &Env{Flags: []string{"--force", "-rf"}}) {
			if r, ok := e.(Run); ok && !r.Respelt {
				got = brief(r.Command)
			}
		}
		if got != want {
			t.Errorf("%s\n\t got %s\n\twant %s", src, got, want)
		}
	}
}

func TestWorldUsage(t *testing.T) {
	base := project(t)
	lines := map[string][]string{
		"ship": {"-v -c|--config=read", "upload|up: --to=url read-tree...=.", "with: run"},
		"cat":  {"-n= text...", "safe: text..."},
		"curl": {"--new-log=write", "--dump=text"},
		"jq":   {"--arg=text,text", "text write..."},
		"bad":  {"reed"},
	}
	for src, want := range map[string]string{
		"ship -c a.txt up --to https://h.test":      "ship r:a.txt @https://h.test r*:.",
		"ship with rm x":                            "ship rm d:x",
		"cat -n .env":                               "cat r:.env",
		"cat safe .env":                             "cat r:safe r:.env",
		"curl --new-log l --dump o https://h.test/": "curl w:l w:o GET@https://h.test/",
		"jq . a.txt":                                "jq r:a.txt w:a.txt",
		"bad x":                                     "? bad",
	} {
		if got := render(effectsOn(base, src, &Env{Usage: func(name string) []string { return lines[name] }})); got != want {
			t.Errorf("%s\n\t got %s\n\twant %s", src, got, want)
		}
	}
}

func TestSearchFilters(t *testing.T) {
	base := project(t)
	names := []string{".env", "a.go", "a.txt", "sub/", "sub/b.go"}
	for src, want := range map[string][]string{
		"grep -r x --include '*.go'":                  {"a.go", "sub/", "sub/b.go"},
		"grep -r x --exclude '*.go' --include 'b.*'":  {".env", "a.txt", "sub/", "sub/b.go"},
		"grep -r x --exclude-dir sub --exclude '.e*'": {"a.go", "a.txt", "sub/b.go"},
		`grep -r x --include "$G"`:                    names,
		"rg x -g '*.{go,md}' -g '!b.go'":              {"a.go", "sub/"},
		"rg x -g 'sub/**'":                            {"sub/", "sub/b.go"},
		"rg x -t go":                                  {"a.go", "sub/", "sub/b.go"},
		"rg x -t other":                               names,
		"tar cf - --exclude '*.go' .":                 {".env", "a.txt", "sub/"},
		"git diff -- '*.go'":                          {"a.go", "sub/", "sub/b.go"},
	} {
		effects := effectsOn(base, src, nil)
		keep := effects[len(effects)-1].(File).Walk.Keep
		got := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !keep(strings.CutSuffix(name, "/")) })
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", src, diff)
		}
	}
}

func TestLimits(t *testing.T) {
	base := project(t)
	for name, src := range map[string]string{
		"length":        strings.Repeat("a", maxScript+1),
		"brackets":      strings.Repeat("( ", maxScript/2),
		"substitutions": strings.Repeat("$(", maxScript/2),
		"arithmetic":    "echo $((" + strings.Repeat("(", maxScript/2),
		"nesting":       strings.Repeat("{ ", 300) + "ls" + strings.Repeat("; }", 300),
		"wrappers":      strings.Repeat("nice ", 300) + "ls",
		"pipeline":      strings.Repeat("a|", 100_000) + "a",
		"braces":        "echo " + strings.Repeat("{a,b}", 40),
		"sequence":      "echo {1..999999999999}",
		"doubling":      "x=aa" + strings.Repeat("; x=$x$x", 60) + "; cat $x",
		"loops":         strings.Repeat("for i in 1 2 3 4 5 6 7 8 9; do ", 12) + ":" + strings.Repeat("; done", 12),
		"eval":          `x='eval "$x"; eval "$x"'; eval "$x"`,
		"self copies":   "cp -r src k; " + strings.Repeat("cp -r k k/a; cp -r k k/b; cp -r k/a k/b/c; ", 50) + "find k -delete",
		"parts":         "echo " + strings.Repeat("''a", 300_000),
		"options":       "git log " + strings.Repeat("--odd x ", 15_000),
		"link loop":     "ln -s l l; cat l",
	} {
		t.Run(name, func(t *testing.T) {
			if understood(effectsOn(base, src, nil)) {
				t.Error("understood, although it is past a limit")
			}
		})
	}
	for name, src := range map[string]string{
		"chain":    strings.Repeat("ls && ", 2000) + "ls",
		"document": "cat > out/x <<'E'\n" + strings.Repeat("if (a) { $(b) }\n", 50_000) + "E",
		"words":    "touch out/{1..2000}",
	} {
		if effects := effectsOn(base, src, nil); !understood(effects) {
			t.Errorf("%s: not understood: %.200s", name, render(effects))
		}
	}
}

// TestOneLiners measures, and never runs, commands that people wrote. The
// figures stand in docs/shell.md.
func TestOneLiners(t *testing.T) {
	text, err := os.ReadFile(testkit.Shared(t, "data/nl2bash.jsonl"))
	check(t, err)
	base := project(t)
	total, full, described := 0, 0, 0
	for line := range strings.Lines(string(text)) {
		var c struct{ Command string }
		check(t, json.Unmarshal([]byte(line), &c))
		effects := effectsOn(base, c.Command, nil)
		if total++; understood(effects) {
			full++
		}
		if understood(slices.DeleteFunc(effects, func(e Effect) bool {
			_, run := e.(Run)
			_, unknown := e.(Unknown)
			return !run && !unknown
		})) {
			described++
		}
	}
	page, err := os.ReadFile("../../docs/shell.md")
	check(t, err)
	for _, n := range []int{full, described} {
		if figure := fmt.Sprintf("| %d of %d (%.1f%%) |", n, total, 100*float64(n)/float64(total)); !strings.Contains(string(page), figure) {
			t.Errorf("docs/shell.md does not give the figure %s", figure)
		}
	}
}

func FuzzScript(f *testing.F) {
	for _, c := range examples(f) {
		f.Add(c[0])
	}
	base := project(f)
	f.Fuzz(func(t *testing.T, src string) {
		effects := effectsOn(base, src, nil)
		for _, e := range effects {
			if file, ok := e.(File); ok && !file.Path.Open && !isAbs(file.Path.Text) {
				t.Errorf("the path %q is not absolute", file.Path.Text)
			}
		}
		if _, err := syntax.NewParser().Parse(&shallowReader{text: src}, ""); err != nil && understood(effects) {
			t.Errorf("understood, although it does not parse: %v", err)
		}
	})
}

// FuzzProgram reaches the readers of options, and of sed, awk and find, more
// directly than a script does.
func FuzzProgram(f *testing.F) {
	for _, c := range examples(f) {
		f.Add(strings.ReplaceAll(c[0], "'", ""))
	}
	base := project(f)
	f.Fuzz(func(t *testing.T, line string) {
		words := literals(strings.Split(line, " "))
		for i, w := range words {
			words[i].text, words[i].open = strings.CutSuffix(w.text, "$")
			words[i].many, words[i].loose = w.text == "$", strings.HasSuffix(w.text, "~")
		}
		a := newAnalyser(&Env{Dir: "/p"})
		a.disk.base = base
		a.command(a.start(), words, stream{}, true)
		if !slices.ContainsFunc(a.finish(), func(e Effect) bool { _, ok := e.(Run); return ok }) {
			t.Error("no run is reported")
		}
	})
}

func BenchmarkScript(b *testing.B) {
	const src = `cd src && go test -race ./... 2>&1 | tail -5 && git commit -am "Fix it"`
	base := project(b)
	b.Run("effects", func(b *testing.B) {
		for b.Loop() {
			effectsOn(base, src, nil)
		}
	})
	b.Run("parse only", func(b *testing.B) {
		for b.Loop() {
			_, err := syntax.NewParser().Parse(strings.NewReader(src), "")
			check(b, err)
		}
	})
}

func TestBSDOptions(t *testing.T) {
	base := project(t)
	for _, name := range []string{"cp", "sed", "ls", "grep", "base64", "tar"} {
		check(t, os.WriteFile(base+"/usr/bin/"+name, nil, 0o755))
	}
	for src, want := range map[string][2]string{
		"cp -R src/ out":        {"cp cp:src/>out/src", "cp cp:src/>out/."},
		"sed -l p .env a.txt":   {"sed ? r:a.txt", "sed r:.env r:a.txt"},
		"ls -T keys":            {"ls r:.", "ls r:keys"},
		"grep --context x .env": {"grep", "grep r:.env"},
		"base64 --input=.env":   {"base64 ?", "base64 r:.env"},
		"tar -cf - @a.txt":      {"tar w?:- r*:@a.txt", "tar w?:- r*:a.txt"},
	} {
		got := [2]string{render(effectsOn(base, src, nil)), render(effectsOn(base, src, &Env{BSD: true}))}
		if got != want {
			t.Errorf("%s: GNU and BSD give %q, want %q", src, got, want)
		}
	}
}

func TestGoEnv(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("GOENV", "")
	t.Setenv("GOMODCACHE", "")
	for gopath, want := range map[string]string{"": "go cat r:/home/u/go/pkg/mod/a", "/g": "go cat r:/g/pkg/mod/a"} {
		t.Setenv("GOPATH", gopath)
		if got := render(effectsOn(project(t), `cat "$(go env GOMODCACHE)/a"`, nil)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
