package usage

import (
	"fmt"
	"slices"
	"strings"
)

// Role says what a program does with a word.
type Role string

// The roles. Those that end in "-tree" reach all beneath a folder.
const (
	Text       Role = "text"
	List       Role = "list" // a folder whose names are shown
	Read       Role = "read"
	ReadTree   Role = "read-tree"
	Write      Role = "write"
	WriteTree  Role = "write-tree"
	WriteUnder Role = "write-under" // files whose names start with the word
	Delete     Role = "delete"
	DeleteTree Role = "delete-tree"
	Mkdir      Role = "mkdir"
	Rmdir      Role = "rmdir"
	URL        Role = "url"
	Host       Role = "host"
	Source     Role = "source" // a URL, or else a file or folder that is read
	Chdir      Role = "chdir"
	Run        Role = "run"
	Launch     Role = "launch" // a command that the program's own grant covers
	Script     Role = "script"
	Settings   Role = "settings" // a file that is read, and that can change what is done
	Proxy      Role = "proxy"    // a host through which any other may be reached
	Unknown    Role = "unknown"
	Any        Role = "any"      // text, or a file or host that may be used in any way
	AnyRead    Role = "any-read" // the same, but no file is changed
	Code       Role = "code"     // a program's text, whose quoted strings are in the role "any"
	Package    Role = "package"  // a package's name, or else its URL or folder
	Env        Role = "env"      // the name of a variable that is printed
	Filter     Role = "filter"   // a program in the language of jq
	// Own marks a word that code for this one program looks at.
	Own Role = "own"
)

// Command reports whether the role takes all the remaining words as a command.
func (r Role) Command() bool { return r == Run || r == Launch }

// Trait is a fact about a whole program or subcommand.
type Trait string

// The traits that any line may state.
const (
	InOrder    Trait = "in-order"    // options end at the first operand
	SingleDash Trait = "single-dash" // -name is one option, the same as --name
	Strict     Trait = "strict"      // not even --no-x is taken for granted beside a listed --x
	Partial    Trait = "partial"     // what is not listed is judged as the words of a program that nothing describes
	Unknowable Trait = "unknown"     // what it touches cannot be told from its words
)

// The traits that only built-in lines may state, since they relax a judgement
// or belong with code.
const (
	Wrapper    Trait = "wrapper"     // only passes a command on
	Opaque     Trait = "opaque"      // works on its folder in ways that its words do not show, and may run code from there
	Closed     Trait = "closed"      // though opaque, runs none of the project's code
	Plain      Trait = "plain"       // no option that is not listed touches anything
	OwnOptions Trait = "own-options" // subcommands do not take the program's options
	Names      Trait = "names"       // prints names that the command does not choose
	Numbers    Trait = "numbers"     // prints only numbers
)

// Line is one parsed line.
type Line struct {
	// Path holds the subcommand's words, each with all its spellings.
	Path [][]string
	// If lists options, one of which must be given for Slots and Traits to apply.
	If      []string
	Options []Option
	Slots   []Slot
	Traits  []Trait
}

// Option is an option with all its spellings, and the roles of its values.
type Option struct {
	Names  []string
	Values []Role
	// Attached says that the value is optional, and so never a word of its own.
	Attached bool
}

// Slot is the place of one operand, or of any number if Repeats is set.
// Default stands in where a slot that repeats gets none.
type Slot struct {
	Role    Role
	Repeats bool
	Default string
}

func roles() []Role {
	return []Role{
		Text, List, Read, ReadTree, Write, WriteTree, WriteUnder, Delete, DeleteTree,
		Mkdir, Rmdir, URL, Host, Source, Chdir, Run, Launch, Script, Settings, Proxy, Unknown,
		Any, AnyRead, Code, Package, Env, Filter,
	}
}

func traits() []Trait { return []Trait{InOrder, SingleDash, Strict, Partial, Unknowable} }

// Check reports what is wrong with one line of a world's `usage`.
func Check(line string) error {
	_, err := parseLine(line, false)
	return err
}

func parseLine(text string, builtin bool) (Line, error) {
	var l Line
	items := strings.Fields(text)
	if i := slices.IndexFunc(items, func(s string) bool { return strings.HasSuffix(s, ":") }); i >= 0 {
		items[i] = strings.TrimSuffix(items[i], ":")
		if err := l.parseHead(items[:i+1]); err != nil {
			return l, err
		}
		items = items[i+1:]
	} else if len(items) == 0 {
		return l, fmt.Errorf("the line is empty; write options and operands, such as %q", "-o|--output=write read...")
	}
	if len(items) > 2 {
		l.Options = make([]Option, 0, len(items))
	}
	for _, item := range items {
		var err error
		switch item[0] {
		case '-':
			err = l.parseOption(item, builtin)
		case '+':
			err = l.parseLetters(item)
		case '!':
			err = l.parseTrait(Trait(item[1:]), builtin)
		default:
			err = l.parseSlot(item, builtin)
		}
		if err != nil {
			return l, err
		}
	}
	return l, nil
}

func (l *Line) parseHead(head []string) error {
	for i, item := range head {
		if item == "if" {
			if len(head) != i+2 {
				return fmt.Errorf("%q takes one list of options, as in %q", "if", "if -i|--in-place: write...")
			}
			var err error
			l.If, err = optionNames(head[i+1])
			return err
		}
		names := strings.Split(item, "|")
		if slices.ContainsFunc(names, func(n string) bool { return n == "" || n[0] == '-' }) {
			return fmt.Errorf("%q is not a subcommand; write options after the colon, as in %q", item, "push: --force")
		}
		l.Path = append(l.Path, names)
	}
	return nil
}

func optionNames(list string) ([]string, error) {
	names := strings.Split(list, "|")
	for _, n := range names {
		if !strings.HasPrefix(n, "-") || strings.Trim(n, "-") == "" || strings.ContainsAny(n, ",[]<>=") {
			return nil, fmt.Errorf("%q is not an option; write its spellings as in %q", n, "-o|--output=write")
		}
	}
	return names, nil
}

func (l *Line) parseOption(item string, builtin bool) error {
	list, values, takes := strings.Cut(item, "=")
	names, err := optionNames(list)
	if err != nil {
		return err
	}
	o := Option{Names: names}
	if takes {
		values, o.Attached = strings.CutPrefix(values, "?")
		for name := range strings.SplitSeq(values, ",") {
			if name == "" {
				name = string(Text)
			}
			role, err := parseRole(name, builtin)
			if err != nil {
				return err
			}
			if role.Command() {
				return fmt.Errorf("%s: an option's value is one word; use %q for a command line", list, Script)
			}
			o.Values = append(o.Values, role)
		}
	}
	l.Options = append(l.Options, o)
	return nil
}

func (l *Line) parseLetters(item string) error {
	if item == "+" || strings.ContainsAny(item, "-=|") {
		return fmt.Errorf("%q is not a run of letters; %q stands for -a -b -c", item, "+abc")
	}
	for _, r := range item[1:] {
		l.Options = append(l.Options, Option{Names: []string{"-" + string(r)}})
	}
	return nil
}

func (l *Line) parseTrait(t Trait, builtin bool) error {
	private := []Trait{Wrapper, Opaque, Closed, Plain, OwnOptions, Names, Numbers}
	if !slices.Contains(traits(), t) && (!builtin || !slices.Contains(private, t)) {
		return fmt.Errorf("unknown trait %q; use one of %v", "!"+t, traits())
	}
	l.Traits = append(l.Traits, t)
	return nil
}

func (l *Line) parseSlot(item string, builtin bool) error {
	name, rest, repeats := strings.Cut(item, "...")
	fallback, ok := strings.CutPrefix(rest, "=")
	if rest != "" && (!ok || fallback == "") {
		return fmt.Errorf("%q has text after its dots; a default is written as in %q", item, "read-tree...=.")
	}
	role, err := parseRole(name, builtin)
	if err != nil {
		return err
	}
	repeats = repeats || role.Command()
	for _, s := range l.Slots {
		if s.Role.Command() {
			return fmt.Errorf("%q follows %q, which takes all the words that remain; remove it", item, s.Role)
		}
		if s.Repeats && repeats {
			return fmt.Errorf("%q is the second operand that repeats; keep one", item)
		}
	}
	l.Slots = append(l.Slots, Slot{Role: role, Repeats: repeats, Default: fallback})
	return nil
}

func parseRole(name string, builtin bool) (Role, error) {
	if r := Role(name); slices.Contains(roles(), r) || (builtin && r == Own) {
		return r, nil
	}
	return "", fmt.Errorf("unknown role %q; use one of %v, or end a subcommand with a colon", name, roles())
}
