package shell

import (
	"slices"
	"strings"
)

// trust says how far a command can steer a value that we cannot see.
type trust uint8

const (
	wild    trust = iota // anything, an option or a subscript that runs code included
	tame                 // an ambient value with harmless text around it
	ambient              // comes from outside the command, like an inherited variable
	token                // an ambient name: one word, not empty and no option
	number               // digits
)

// word is what is known of one argument.
type word struct {
	text string
	// open says that text is only the start, and trust describes the rest.
	open  bool
	trust trust
	// many says that this stands for any number of words. It is then open.
	many bool
	// loose says that the word may be missing, or stand elsewhere among the
	// loose words around it.
	loose bool
}

func literal(text string) word { return word{text: text} }
func anyWord(t trust) word     { return word{open: true, trust: t} }
func anyWords(t trust) word    { return word{open: true, many: true, trust: t} }

func literals(texts []string) []word {
	words := make([]word, len(texts))
	for i, t := range texts {
		words[i] = literal(t)
	}
	return words
}

func (w word) known() bool { return !w.open && !w.loose }

func (w word) is(text string) bool { return w.known() && w.text == text }

// shifts reports whether the word leaves the places of later words in doubt.
func (w word) shifts() bool { return w.many || w.loose }

// maybeOption reports whether an open word could turn out to be an option.
func (w word) maybeOption() bool {
	return w.open && (strings.HasPrefix(w.text, "-") || (w.text == "" && w.trust < token))
}

// level is the trust that the whole word deserves, known text included.
func (w word) level() trust {
	t := w.trust
	if !w.open {
		t = number
	}
	switch {
	case w.open && w.text == "":
	case strings.HasPrefix(w.text, "-"), strings.ContainsAny(w.text, "[`$ \t\n*?"):
		t = wild
	case !digits(w.text):
		t = min(t, tame)
	}
	return t
}

// after returns the word without the first n bytes of its text.
func (w word) after(n int) word {
	w.text = w.text[n:]
	return w
}

// split cuts the word at each separator in its known text.
func (w word) split(separator string) []word {
	pieces := literals(strings.Split(w.text, separator))
	last := &pieces[len(pieces)-1]
	last.open, last.trust = w.open, w.trust
	return pieces
}

// plus returns the word with another joined to its end.
func (w word) plus(next word) word {
	switch {
	case !w.open:
		w.text += next.text
		w.open, w.trust, w.many = next.open, next.trust, next.many
	case next.open || next.text != "":
		w.trust = min(w.trust, next.level())
		w.many = w.many || next.many
	}
	return w
}

// or returns a word that stands for both.
func (w word) or(other word) word {
	if w == other {
		return w
	}
	return word{open: true, trust: min(w.level(), other.level()), many: w.many || other.many}
}

// join returns the words as one, with spaces between them.
func join(words []word) word {
	var text strings.Builder
	for i, w := range words {
		if i > 0 {
			text.WriteByte(' ')
		}
		if w.known() {
			text.WriteString(w.text)
			continue
		}
		if len(words) == 1 && !w.loose {
			w.many = false
			return w
		}
		return word{text: strings.TrimSuffix(text.String(), " "), open: true}
	}
	return literal(text.String())
}

func allKnown(words []word) bool {
	return !slices.ContainsFunc(words, func(w word) bool { return !w.known() })
}

func digits(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

func oneOf(s string, list ...string) bool { return slices.Contains(list, s) }

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(s, p) })
}

// stream is what is known of a command's input or output.
type stream struct {
	// text is all of it, if set.
	text *word
	// items, if set, lists a superset of its records, each ended by sep. It
	// is a function since listing them may walk a tree.
	items func() ([]string, bool)
	sep   byte
	// piped says that it is certainly a pipe or a file, not a terminal.
	piped bool
}

func textStream(w word) stream { return stream{text: &w} }

// records splits the stream at sep. exact is false if the result is a superset
// in no particular order.
func (s stream) records(sep byte) (records []string, exact, ok bool) {
	switch {
	case s.text != nil && s.text.known():
		if s.text.text == "" {
			return nil, true, true
		}
		return strings.Split(strings.TrimSuffix(s.text.text, string(sep)), string(sep)), true, true
	case s.items != nil && s.sep == sep:
		items, ok := s.items()
		return items, false, ok && !slices.ContainsFunc(items, func(r string) bool { return strings.IndexByte(r, sep) >= 0 })
	}
	return nil, false, false
}
