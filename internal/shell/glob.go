package shell

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/pattern"
)

// maxPattern is the longest wildcard pattern that is matched.
const maxPattern = 4096

// matcher compiles a wildcard pattern in which * matches anything.
func matcher(pat string, fold bool) (func(string) bool, bool) {
	// What the classes hold depends on the locale; ASCII's are a safe guess only
	// for ASCII names, so the callers that skip files check the name too.
	if len(pat) > maxPattern || strings.Contains(pat, "[=") || (strings.Contains(pat, "[.") && strings.Contains(pat, ".]]")) {
		return nil, false
	}
	// Most patterns are like "*.go", and compiling one would cost more than matching a folder.
	if start, end, starred := strings.Cut(pat, "*"); !fold && !strings.ContainsAny(start+end, `*?[\(`) {
		return func(name string) bool {
			if !starred {
				return name == pat
			}
			return len(name) >= len(start)+len(end) && strings.HasPrefix(name, start) && strings.HasSuffix(name, end)
		}, true
	}
	mode := pattern.EntireString
	if fold {
		mode |= pattern.NoGlobCase
	}
	expr, err := pattern.Regexp(pat, mode)
	if err != nil {
		return nil, false
	}
	re, err := regexp.Compile(expr)
	if err != nil {
		return nil, false
	}
	return re.MatchString, true
}

// dependsOnLocale reports whether the locale decides if the pattern matches the name.
func dependsOnLocale(pat, name string) bool {
	return strings.ContainsAny(pat, "?[") && !isASCII(name)
}

// glob expands a field against the disk, and what the command has made so far.
func (a *analyser) glob(st *state, f field) []word {
	if !pattern.HasMeta(f.pattern, 0) {
		return []word{f.word}
	}
	vague := []word{anyWords(wild)}
	if st.oddGlob || (st.dir == "" && !isAbs(f.text)) {
		return vague
	}
	g := globber{disk: &a.disk, dir: st.dir, loose: f.loose, dots: st.posix}
	found := []string{""}
	segments := strings.Split(f.pattern, "/")
	for i, segment := range segments {
		var ok bool
		if found, ok = g.extend(found, segment, i == len(segments)-1); !ok || len(found) > maxWords {
			return vague
		}
	}
	slices.Sort(found)
	found = slices.Compact(found)
	if len(found) == 0 {
		return []word{f.word}
	}
	if g.changed { // there may be no match, and then the pattern stays
		found, g.loose = append(found, f.text), true
	}
	// Bash sorts by the locale, so the order is known only if the usual ones agree.
	g.loose = g.loose || !slices.IsSortedFunc(found, func(a, b string) int { return strings.Compare(collate(a), collate(b)) })
	words := literals(found)
	for i := range words {
		words[i].loose = g.loose
	}
	a.steps += len(words) / 4
	return words
}

func collate(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

type globber struct {
	disk *disk
	dir  string
	// loose says that some of the matches are in doubt, and changed that the
	// command itself makes or removes some.
	loose, changed bool
	// dots says that "." and ".." are matched too, as outside a recent bash.
	dots bool
}

// extend adds one segment of the pattern to each of the paths found so far.
func (g *globber) extend(found []string, segment string, last bool) (next []string, ok bool) {
	end := "/"
	if last {
		end = ""
	}
	if !pattern.HasMeta(segment, 0) {
		name := unescape(segment, `*?[]\`)
		for _, p := range found {
			if full := joinPath(g.dir, p+name); !last || g.disk.exists(full) {
				g.changed = g.changed || (last && (g.disk.today(full) == isAbsent || g.disk.written(full)))
				next = append(next, p+name+end)
			}
		}
		return next, true
	}
	match, ok := matcher(segment, false)
	if !ok {
		return nil, false
	}
	// With globstar, and in zsh, ** stands for any number of folders.
	deep := segment == "**"
	if deep && !last {
		g.loose, next = true, slices.Clone(found)
	}
	for queue := slices.Clone(found); len(queue) > 0; queue = queue[1:] {
		entries, ok := g.disk.listWhere(joinPath(g.dir, queue[0]), func(name string) bool { return match(name) || dependsOnLocale(segment, name) })
		if !ok {
			return nil, false
		}
		if g.dots {
			entries = append(entries, entry{name: "."}, entry{name: ".."})
		}
		for _, e := range entries {
			unsure := dependsOnLocale(segment, e.name)
			if (e.name[0] == '.' && segment[0] != '.') || (!unsure && !match(e.name)) {
				continue
			}
			g.loose, g.changed = g.loose || unsure, g.changed || e.changed
			next = append(next, queue[0]+e.name+end)
			if deep && e.kind == isFolder {
				g.loose, queue = true, append(queue, queue[0]+e.name+"/")
			}
		}
	}
	return next, true
}
