package world

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

const curlyQuotes = "“”‘’„"

func curly(diags *diag.List, at diag.Span) {
	diags.Errorf(at, "curly quotes do not quote in YAML").Helpf(`replace them with straight quotes (")`)
}

// oddSpaces look like a space, or like nothing, and YAML takes them for text.
const oddSpaces = "\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"

func oddSpace(diags *diag.List, at diag.Span) {
	diags.Errorf(at, "YAML does not take a no-break space, or another special one, for a space").Helpf("replace it with a plain space")
}

func residue(diags *diag.List, at diag.Span) {
	diags.Errorf(at, "template residue: a world is not rendered by any template engine").
		Helpf("render the template first, or declare `vars` and write ${name}")
}

// syntaxError reports a failure of the YAML parser. Its messages are terse and
// often lack a line, so the usual causes are looked for first.
func (r *reader) syntaxError(text string, err error) {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		number, after, _ := strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
		message = after
	}
	// Comments and quoted strings are blanked, which keeps every offset.
	bare := regexp.MustCompile(`(?m)(^|[ \t])#.*$|"(\\.|[^"\\\n])*"|\B'[^'\n]*'`).
		ReplaceAllStringFunc(text, func(s string) string { return strings.Repeat("_", len(s)) })
	var at diag.Span
	find := func(pattern string) bool {
		// The parser names the line where the construct starts, or the one before.
		from := r.source.At(line, 1, 0).Start
		match := regexp.MustCompile(pattern).FindStringSubmatchIndex(bare[min(from, len(bare)):])
		if match != nil {
			at = diag.Span{Source: r.source, Start: from + match[2], End: from + match[3]}
		}
		return match != nil
	}
	// One of these makes a key into text, so the parser fails only further on.
	odd := regexp.MustCompile(`(?m)(?:^ *|[-:,])([` + oddSpaces + `])`).FindStringSubmatchIndex(bare)
	anchor, unknownAnchor := strings.CutPrefix(message, "unknown anchor '")
	switch {
	case find(`(\{\{|\{%)`):
		residue(r.diags, at)
	case find(`([` + curlyQuotes + `])`):
		curly(r.diags, at)
	case find(`(?m)^ *(\t)[ \t]*[^\s_]`):
		r.diags.Errorf(at, "YAML does not allow a tab for indentation").Helpf("indent with spaces")
	case odd != nil:
		oddSpace(r.diags, diag.Span{Source: r.source, Start: odd[2], End: odd[3]})
	case find("(?m)^(```)"):
		r.diags.Errorf(at, "the file holds a Markdown code fence").Helpf("remove the lines of backquotes")
	case find(`(?m)^(<{7}|>{7})`):
		r.diags.Errorf(at, "the file holds a merge conflict").Helpf("resolve it")
	case find(`(?m)(?:^|[-:,\[{])\s*(\*(?:[^\w\s][^\s,\]}]*|\s|$)|@\S*)`):
		r.diags.Errorf(at, "in YAML, a value that starts with * or @ needs quotes").Helpf(`put it in quotes, as in "**/*.py"`)
	case unknownAnchor && find(`(\*`+regexp.QuoteMeta(strings.TrimSuffix(anchor, "' referenced"))+`)`):
		r.diags.Errorf(at, "this is read as a YAML alias, and no anchor has that name").Helpf("if it is a pattern, put it in quotes")
	case find(`[\[{][^\n]*?(\$\{\w*\}?)`):
		r.diags.Errorf(at, "inside [ ] or { }, a value with ${…} needs quotes").Helpf(`put it in quotes, as in "${name}"`)
	default:
		r.diags.Errorf(r.source.At(line, 1, 1), "invalid YAML: %s", message).
			Helpf("check the brackets, quotes and indentation from this line on")
	}
}
