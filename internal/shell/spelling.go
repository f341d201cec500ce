package shell

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// optionWords returns a program's words in the form in which its options are read.
func (a *analyser) optionWords(name string, spec usage.Spec, args []word) []word {
	switch {
	case name == "tar":
		return tarWords(spec, args)
	case name == "tree":
		return unclustered(spec, args)
	case name == "uniq":
		// +N is an old spelling of --skip-chars.
		return slices.DeleteFunc(slices.Clone(args), func(w word) bool { return w.known() && strings.HasPrefix(w.text, "+") && digits(w.text[1:]) })
	case name == "npm", name == "pnpm":
		return npmWords(spec, args)
	case name == "cargo" && len(args) > 0 && strings.HasPrefix(args[0].text, "+"):
		if !args[0].known() || strings.Contains(args[0].text, "/") {
			a.unknown("cargo may be given a toolchain by its path")
		}
		return args[1:]
	}
	return args
}

// unclustered splits clusters in which each letter takes its value from the following
// words, so that "-Lo 1 file" becomes "-L 1 -o file".
func unclustered(spec usage.Spec, args []word) []word {
	var out []word
	for len(args) > 0 && !args[0].is("--") {
		w := args[0]
		if w.known() && len(w.text) > 2 && w.text[0] == '-' && w.text[1] != '-' && !digits(w.text[len(w.text)-1:]) {
			var options []word
			options, args = splitLetters(spec, w.text[1:], args[1:])
			out = append(out, options...)
		} else {
			out, args = append(out, w), args[1:]
		}
	}
	return append(out, args...)
}

// splitLetters makes an option of each letter, with its value from the front of rest.
func splitLetters(spec usage.Spec, letters string, rest []word) (options, remaining []word) {
	described := spec.OptionsAt(nil)
	for _, letter := range letters {
		name := "-" + string(letter)
		options = append(options, literal(name))
		if len(rest) > 0 && slices.ContainsFunc(described, func(o *usage.Option) bool { return len(o.Values) > 0 && slices.Contains(o.Names, name) }) {
			options, rest = append(options, rest[0]), rest[1:]
		}
	}
	return options, rest
}

// npmWords rewrites what npm's parser takes besides the usual: a long option with
// one dash, and "true" or "false" as the value of a switch.
func npmWords(spec usage.Spec, args []word) []word {
	described := spec.OptionsAt(nil)
	takesValue := func(name string) (takes, found bool) {
		i := slices.IndexFunc(described, func(o *usage.Option) bool { return slices.Contains(o.Names, name) })
		return i >= 0 && len(described[i].Values) > 0 && !described[i].Attached, i >= 0
	}
	var out []word
	for len(args) > 0 && !args[0].is("--") {
		w := args[0]
		args = args[1:]
		name, _, attached := strings.Cut(w.text, "=")
		if len(name) < 2 || name[0] != '-' {
			out = append(out, w)
			continue
		}
		isLong := strings.ContainsFunc(name[1:], func(r rune) bool { _, found := takesValue("-" + string(r)); return !found })
		if _, spelt := takesValue("-" + name); name[1] != '-' && len(name) > 2 && (isLong || spelt) {
			w.text, name = "-"+w.text, "-"+name
		}
		takes, _ := takesValue(name)
		if !takes && !attached && len(args) > 0 && args[0].known() && oneOf(args[0].text, "true", "false", "null", "always") {
			// The switch may be turned off, so it is not certainly given.
			if !args[0].is("true") {
				w.text = "--no-" + strings.TrimPrefix(strings.TrimLeft(w.text, "-"), "no-")
			}
			args = args[1:]
		}
		out = append(out, w)
	}
	return append(out, args...)
}

// goals takes the variables and the number of jobs out of make's operands.
func goals(operands []string, jobs bool) []string {
	return slices.DeleteFunc(operands, func(s string) bool { return strings.Contains(s, "=") || (jobs && digits(s)) })
}

// respellings returns the other commands that a run amounts to, so that a
// denial of one of those holds for it.
func respellings(name string, spec usage.Spec, run Run) []Run {
	var out []Run
	add := func(id string, operands ...string) {
		other := run
		other.ID, other.Command.Operands, other.Free, other.Respelt = id, operands, true, true
		out = append(out, other)
	}
	operands := run.Command.Operands
	if program, sub, ok := strings.Cut(name, "-"); ok && oneOf(program, "git", "docker", "kubectl", "cargo") {
		add(program, append([]string{sub}, operands...)...)
	}
	if len(operands) == 0 {
		return out
	}
	if main := spec.MainName(operands[0]); main != operands[0] {
		add(run.ID, append([]string{main}, operands[1:]...)...)
	}
	switch name {
	case "git":
		if len(operands) > 1 && oneOf(operands[0], "subtree", "lfs") && oneOf(operands[1], "push", "pull") {
			add(run.ID, operands[1:]...)
		}
	case "make", "gmake":
		for i := 1; i < min(len(operands), maxNesting); i++ {
			add(run.ID, operands[i:]...)
		}
	case "docker", "podman":
		for _, words := range dockerSpellings(operands) {
			add(run.ID, words...)
		}
	}
	return out
}

// dockerSpellings turns "docker container rm" into "docker rm", and back.
func dockerSpellings(operands []string) (out [][]string) {
	for group := range strings.SplitSeq(`rm,container rm,container remove;rmi,image rm,image remove;ps,container ls,container ps,container list;`+
		`images,image ls,image list;build,image build,buildx build,builder build;run,container run;exec,container exec;create,container create;`+
		`start,container start;stop,container stop;restart,container restart;kill,container kill;cp,container cp;commit,container commit;`+
		`export,container export;push,image push;pull,image pull;tag,image tag;save,image save;load,image load;import,image import`, ";") {
		spellings := strings.Split(group, ",")
		for _, typed := range spellings {
			n := strings.Count(typed, " ") + 1
			if len(operands) < n || strings.Join(operands[:n], " ") != typed {
				continue
			}
			for _, other := range spellings {
				if other != typed {
					out = append(out, append(strings.Fields(other), operands[n:]...))
				}
			}
		}
	}
	return out
}

// synonyms lists, for a subcommand of git, an option and the two that together mean the same.
const synonyms = `branch -D -d -f;branch -M -m -f;branch -C -c -f;switch -C -c -f`

// impliedFlags returns the flags that a command amounts to without spelling them.
func impliedFlags(name string, r *reading, st *state) (flags []string) {
	switch {
	case name == "gh" && slices.Equal(r.path, []string{"api"}) && r.has("-f", "-F", "--input"):
		return []string{"-X", "--method"} // a body makes the request a POST
	case name != "git" || len(r.path) == 0:
		return nil
	case r.path[0] == "push":
		flags = pushFlags(r)
	}
	for group := range strings.SplitSeq(synonyms, ";") {
		rest, applies := strings.CutPrefix(group, r.path[0]+" ")
		if !applies {
			continue
		}
		names := strings.Fields(rest)
		if r.has(names[1]) && r.has(names[2]) {
			flags = append(flags, names[0])
		}
		if r.has(names[0]) {
			long := map[string]string{"-d": "--delete", "-m": "--move", "-c": "--copy"}[names[1]]
			flags = append(flags, names[1], long, "-f", "--force")
		}
	}
	// The programs that manage hooks take these variables as leave to skip them.
	for _, variable := range []string{"HUSKY", "HUSKY_SKIP_HOOKS", "SKIP", "LEFTHOOK", "LEFTHOOK_EXCLUDE"} {
		if _, set := st.vars[variable]; set && oneOf(r.path[0], "commit", "push", "merge") {
			flags = append(flags, "--no-verify")
		}
	}
	return flags
}
