package usage

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// helpPages lists, for each program, the subcommands whose help is read. "." is the program's own.
var helpPages = map[string]string{
	"cat": ".", "head": ".", "tail": ".", "wc": ".", "nl": ".", "od": ".", "cut": ".", "paste": ".", "comm": ".", "join": ".",
	"sort": ".", "uniq": ".", "shuf": ".", "split": ".", "tr": ".", "tee": ".", "base64": ".", "sha256sum": ".", "cmp": ".", "diff": ".",
	"ls": ".", "stat": ".", "du": ".", "df": ".", "realpath": ".", "touch": ".", "truncate": ".", "mkdir": ".", "rm": ".", "cp": ".",
	"mv": ".", "ln": ".", "install": ".", "chmod": ".", "date": ".", "env": ".", "timeout": ".", "xargs": ".", "grep": ".", "sed": ".",
	"tar": ".", "gzip": ".", "file": ".", "make": ".", "rg": ".", "curl": ".", "tree": ".", "ruff": "check,format",
	"git": "add,commit,status,checkout,switch,restore,reset,rm,mv,clean,branch,tag,merge,rebase,cherry-pick,grep,blame,clone,fetch,pull,push," +
		"ls-files,ls-tree,ls-remote,config,describe,archive,stash push,worktree add,range-diff",
	"gh":  "pr create,pr list,pr view,pr merge,pr diff,pr checks,pr comment,pr review,issue create,issue list,run list,run view,release create,api",
	"uv":  "run,sync,add,export,pip install,pip compile",
	"pip": "install,download,list",
}

// A helpOption is one option as a program's help shows it.
type helpOption struct {
	names []string
	// value is the word that stands for its value, if it must have one.
	value string
	// optional says that the help leaves open whether a value follows.
	optional bool
}

var (
	optionLine = regexp.MustCompile(`^\s{1,10}((?:-\w  )?-\S+(?: \S+)*)`)
	optionName = regexp.MustCompile(`^--?[\w#.][\w.-]*`)
	placeName  = regexp.MustCompile(`(?i)^<?(\w*(file|path|dir|directory)|prog|program|command|cmd|exec)>?$`)
)

func parseHelp(text string) (options []helpOption) {
	for line := range strings.Lines(strings.ReplaceAll(text, "[no-]", "")) {
		match := optionLine.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		var o helpOption
		for part := range strings.SplitSeq(strings.Replace(match[1], "  ", ", ", 1), ", ") {
			name := optionName.FindString(part)
			if name == "" {
				break
			}
			o.names = append(o.names, strings.TrimSuffix(name, "..."))
			// Where the description follows after one space, it cannot be told from a value.
			rest := strings.Fields(strings.TrimPrefix(part[len(name):], "="))
			isProse := len(rest) > 1 && part[len(name)] != '='
			o.optional = o.optional || isProse || strings.HasPrefix(strings.TrimSpace(part[len(name):]), "[")
			if len(rest) > 0 && !isProse {
				o.value = rest[0]
				// "-p, --indicator-style=slash" says what the letter is short for.
				o.optional = o.optional || (part[len(name)] == '=' && o.value == strings.ToLower(o.value))
			}
		}
		options = append(options, o)
	}
	return options
}

// opensNothing lists the options whose value is called a file or a folder, but is not opened, or
// not for what it holds.
const opensNothing = `date --reference,touch --reference,truncate --reference,chmod --reference,realpath --relative-to,realpath --relative-base,
git --exclude,ruff --stdin-filename,make --what-if,make --old-file,tar --exclude-tag,tar --exclude-tag-all,tar --mtime,git --prefix`

// TestAgainstHelp holds the descriptions to the programs themselves. An option must
// take a value where the program's does, and one that takes a file must be more than text.
func TestAgainstHelp(t *testing.T) {
	for program, pages := range helpPages {
		t.Run(program, func(t *testing.T) {
			binary := testkit.Need(t, program)
			spec, err := Builtin(program)
			if err != nil {
				t.Fatal(err)
			}
			for page := range strings.SplitSeq(pages, ",") {
				path := strings.Fields(strings.TrimPrefix(page, "."))
				words := append(slices.Clone(path), strings.Fields(map[string]string{"git": "-h", "rg": "-h", "curl": "--help all"}[program])...)
				if len(words) == len(path) {
					words = append(words, "--help")
				}
				cmd := testkit.Exec(t, binary, words...)
				cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "LC_ALL=C"}
				if program == "git" {
					// Some subcommands show their help only in a repository.
					init := testkit.Exec(t, binary, "init", "-q", "--template=", cmd.Dir)
					init.Env = cmd.Env
					if err := init.Run(); err != nil {
						t.Fatal(err)
					}
				}
				out, _ := cmd.CombinedOutput() // git ends with a status of 129
				if compareHelp(t, spec, path, program, parseHelp(string(out))) == 0 {
					t.Errorf("%s: no described option is in its help:\n%s", page, out)
				}
			}
		})
	}
}

// compareHelp reports the differences, and returns how many options it has compared.
func compareHelp(t *testing.T, spec Spec, path []string, program string, help []helpOption) (compared int) {
	t.Helper()
	described := spec.OptionsAt(path)
	for _, shown := range help {
		for _, name := range shown.names {
			namesPlace := placeName.MatchString(shown.value) && !slices.ContainsFunc(shown.names, func(n string) bool {
				return strings.Contains(opensNothing, program+" "+n)
			})
			i := slices.IndexFunc(described, func(o *Option) bool { return slices.Contains(o.Names, name) })
			if i < 0 {
				isOtherSpelling := slices.ContainsFunc(described, func(o *Option) bool { return slices.Contains(shown.names, o.Names[0]) })
				if namesPlace && spec.Has(path, Plain) && !isOtherSpelling {
					t.Errorf("%v: %s takes %s, so what is not listed is not plain", path, name, shown.value)
				}
				continue
			}
			compared++
			o := described[i]
			takes := len(o.Values) > 0
			switch {
			case shown.optional, slices.Contains(shown.names, "--help"):
			case takes && !o.Attached && shown.value == "":
				t.Errorf("%v: %s takes no value, so the word after it would be missed", path, name)
			case !takes && shown.value != "":
				t.Errorf("%v: %s takes %s", path, name, shown.value)
			case namesPlace && o.Values[0] == Text:
				t.Errorf("%v: %s takes %s, which is described as text", path, name, shown.value)
			}
		}
	}
	return compared
}

// npm's help does not show its options, but each is a setting whose default has its type.
func TestAgainstNpmSettings(t *testing.T) {
	cmd := testkit.Exec(t, testkit.Need(t, "npm"), "config", "list", "--json")
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "npm_config_update_notifier=false"}
	out, err := cmd.Output()
	var settings map[string]json.RawMessage
	if err != nil || json.Unmarshal(out, &settings) != nil {
		t.Fatal(err, string(out))
	}
	spec, _ := Builtin("npm")
	compared := 0
	for _, o := range spec.OptionsAt(nil) {
		for _, name := range o.Names {
			value := string(settings[strings.TrimPrefix(name, "--")])
			if value == "" || value == "null" || o.Attached {
				continue
			}
			compared++
			if isSwitch := value == "true" || value == "false"; isSwitch != (len(o.Values) == 0) {
				t.Errorf("%s is described with %d values, and its default is %s", name, len(o.Values), value)
			}
		}
	}
	if compared < 30 {
		t.Errorf("only %d options are among npm's settings", compared)
	}
}
