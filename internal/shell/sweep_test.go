package shell

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// TestOddWords gives the programs that have code of their own random mixtures of
// their options and awkward words. Each must still be reported as run.
func TestOddWords(t *testing.T) {
	base := project(t)
	odd := append(literals([]string{
		"", "-", "--", ".", "src", "a.txt", "out/", "{}", ";", "+", "(", ")", "!", ":", "::", "a:b", "[", "]:", "@", "=", "a=@", "a=b",
		"{", "}:", "x{y:", "://", "h://", "s/", `\`, "*", "-o", "-=", "--=", "--no-", "-é", "%s", "%", "file:", "a,src=", "#",
	}), anyWord(wild), anyWords(wild), anyWords(number), word{text: "-", open: true}, word{text: "a:", open: true}, word{text: "x", loose: true})
	r := rand.New(rand.NewPCG(1, 2))
	for name := range strings.FieldsSeq(`bash env sudo xargs flock watch find cp mv ln install link chmod dd rmdir grep rg sed awk tar gzip curl wget
		ssh scp sftp rsync dig git go gofmt make docker kubectl gh npm pip apply_patch ls mkdir basename rename
		jq yq sqlite3 prettier ruff mktemp uv pnpm yarn npx tree uniq ps printenv python node pytest cargo other` + freeBuiltins + otherBuiltins) {
		spec, err := usage.Builtin(name)
		check(t, err)
		for range 150 + 20*len(spec) {
			var path []string
			if len(spec) > 0 {
				for _, names := range spec[r.IntN(len(spec))].Path {
					path = append(path, names[0])
				}
			}
			words, options := literals(append([]string{name}, path...)), spec.OptionsAt(path)
			for range r.IntN(6) {
				if len(options) > 0 && r.IntN(3) == 0 {
					words = append(words, literal(options[r.IntN(len(options))].Names[0]))
				} else {
					words = append(words, odd[r.IntN(len(odd))])
				}
			}
			a := newAnalyser(&Env{Dir: "/p"})
			a.disk.base, a.specs[name] = base, &description{main: spec, builtin: spec != nil}
			a.command(a.start(), words, stream{}, true)
			if !slices.ContainsFunc(a.finish(), func(e Effect) bool { run, ok := e.(Run); return ok && run.ID == name }) {
				t.Fatalf("%+v: the run is not reported", words)
			}
		}
	}
}
