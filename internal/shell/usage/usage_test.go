package usage

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBuiltinLinesParse(t *testing.T) {
	for heading := range sections(true) {
		for program := range strings.FieldsSeq(heading) {
			spec, err := Builtin(program)
			if err != nil || spec == nil {
				t.Errorf("%s: %d lines, error %v", program, len(spec), err)
			}
			// A condition on an option that is not listed would never hold.
			for _, l := range spec {
				var path []string
				for _, names := range l.Path {
					path = append(path, names[0])
				}
				for _, name := range l.If {
					if !slices.ContainsFunc(spec.OptionsAt(path), func(o *Option) bool { return slices.Contains(o.Names, name) }) {
						t.Errorf("%s %v: no option %s", program, path, name)
					}
				}
			}
		}
	}
	if spec, _ := Builtin("gi"); spec != nil {
		t.Error("part of a name finds a program")
	}
}

func TestParse(t *testing.T) {
	got, err := Parse([]string{"remote add|new if -f|--fetch: -o|--out=write --color=? --pair=text,read +ab text url...=x !strict"})
	want := Spec{{
		Path: [][]string{{"remote"}, {"add", "new"}}, If: []string{"-f", "--fetch"},
		Options: []Option{
			{Names: []string{"-o", "--out"}, Values: []Role{Write}},
			{Names: []string{"--color"}, Values: []Role{Text}, Attached: true},
			{Names: []string{"--pair"}, Values: []Role{Text, Read}},
			{Names: []string{"-a"}},
			{Names: []string{"-b"}},
		},
		Slots:  []Slot{{Role: Text}, {Role: URL, Repeats: true, Default: "x"}},
		Traits: []Trait{Strict},
	}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestCheck(t *testing.T) {
	for line, want := range map[string]string{
		"":                 "is empty",
		"reed":             `unknown role "reed"`,
		"push --force":     "end a subcommand with a colon",
		"-o=FILE":          `unknown role "FILE"`,
		"-o,--out":         "is not an option",
		"-o|out":           "is not an option",
		"-x=run":           `use "script"`,
		"read... write...": "second operand that repeats",
		"run read":         "takes all the words",
		"read...x":         "text after its dots",
		"own":              "unknown role",
		"run !wrapper":     "unknown trait",
		"if: read":         "takes one list",
		"-f push: read":    "is not a subcommand",
		"+a=b":             "not a run of letters",
	} {
		if err := Check(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("a|b c if -f: -o|--out=?write +ab text read...=. !strict")
	f.Fuzz(func(t *testing.T, line string) {
		spec, err := Parse([]string{line})
		if err != nil {
			return
		}
		if slices.Contains(spec[0].Traits, Wrapper) {
			t.Error("a world's line made a wrapper")
		}
		git, _ := Builtin("git")
		if taught := git.Taught(spec); len(taught) > len(git) && taught[len(git)].Slots != nil {
			t.Error("a world's line changed the operands of a built-in program")
		}
	})
}
