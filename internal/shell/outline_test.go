package shell

import (
	"os/exec"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var outlines = map[string]string{
	`cd src && X=1 rm -rf "$a" b* 2>&1 | tee 'c d' >>log`: `cd src; rm -rf "$a" b*; tee 'c d' > log`,
	"cat <<EOF\n$(rm a)\nEOF":                             `cat; rm a`,
	`f() { "r"m $(ls); }; export A=b`:                     `"r"m '$(ls)'; ls; export A=b`,
	`A=1 fi; echo 'a; fi; rm b' \; "it's"`:                `'fi'; echo 'a; fi; rm b' ';' "it's"`,
	"echo 'a\nb' $'\\'' ${a:-'}'} #c":                     `echo 'a b' '$' '${a:-}}'`,
}

func TestOutline(t *testing.T) {
	bash := testkit.Need(t, "bash")
	for script, want := range outlines {
		got, err := Outline(script)
		if want = "if false; then " + want + "; fi"; got != want || err != nil {
			t.Errorf("%s:\n got %s (%v)\nwant %s", script, got, err, want)
		}
		if trace, err := exec.Command(bash, "-xc", got).CombinedOutput(); string(trace) != "+ false\n" || err != nil {
			t.Errorf("%s ran %s (%v)", got, trace, err)
		}
	}
}

// An outline is always one `if` on one line, in which nothing is substituted.
func FuzzOutline(f *testing.F) {
	for script := range outlines {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		outline, err := Outline(script)
		if err != nil || outline == "" {
			return
		}
		file, err := syntax.NewParser().Parse(strings.NewReader(outline), "")
		if err != nil || len(file.Stmts) != 1 || strings.Contains(outline, "\n") {
			t.Fatalf("%q: %v", outline, err)
		}
		clause, ok := file.Stmts[0].Cmd.(*syntax.IfClause)
		if !ok || clause.Else != nil {
			t.Fatalf("%q is no plain if", outline)
		}
		syntax.Walk(clause, func(node syntax.Node) bool {
			switch node.(type) {
			case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.Subshell, *syntax.BinaryCmd:
				t.Errorf("%q has a %T", outline, node)
			}
			return true
		})
	})
}
