package cssparse_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

func source(text string) *diag.Source { return &diag.Source{Name: "p.umw", Text: text} }

// dump writes all of a tree that bears on its meaning.
func dump(nodes []cssparse.Node) string {
	var out []string
	for _, node := range nodes {
		switch n := node.(type) {
		case *cssparse.Rule:
			out = append(out, dumpSelectors(n.Selectors)+"{"+dump(n.Block)+"}")
		case *cssparse.AtRule:
			out = append(out, fmt.Sprintf("@%s%s %t{%s}", n.Name, dumpValues(n.Args), n.HasBlock, dump(n.Block)))
		case *cssparse.Declaration:
			out = append(out, fmt.Sprintf("%s:%s %t", n.Name, dumpValues(n.Values), n.Important))
		}
	}
	return strings.Join(out, "; ")
}

func dumpValues(values []cssparse.Value) string {
	out := ""
	for _, v := range values {
		out += [...]string{"<", `<"`, "<"}[v.Kind] + v.Text + ">"
	}
	return out
}

func dumpSelectors(list []cssparse.Selector) string {
	var out []string
	for _, s := range list {
		var compounds []string
		for _, c := range s.Compounds {
			text := c.Type
			if c.Nested {
				text += "&"
			}
			if c.Child {
				text = ">" + text
			}
			for _, p := range c.Parts {
				text += string("#.[:"[p.Kind]) + p.Name + p.Op
				if p.Kind != cssparse.ID {
					text += dumpValues(p.Args)
				}
				if p.Selectors != nil {
					text += "(" + dumpSelectors(p.Selectors) + ")"
				}
			}
			compounds = append(compounds, text)
		}
		out = append(out, strings.Join(compounds, " "))
	}
	return strings.Join(out, "|")
}

var wellFormed = [][2]string{
	{`a{b:c}`, `a{b:<c> false}`},
	{"\ufeffa { b: c; ; }\r\n", `a{b:<c> false}`},
	{`file#/src/a-1.5/+x@y.py, a#1e3 {}`, `file#/src/a-1.5/+x@y.py|a#1e3{}`},
	{`a#b.c[d^='e'][f][g=1]:H(i j, -k) {}`, `a#b.c[d^=<"e>[f[g=<1>:h<i><j><,><-k>{}`},
	{`a>b c { &:not(.d, #e) {} > f {} }`, `a >b c{&:not(.d|#e){}; >f{}}`},
	{`a/* x */.b /* y */ c {}`, `a.b c{}`},
	{`a#b\ c\2e d { --e: "\e9 \"\\" 10/min ! Important }`, `a#b c.d{--e:<"é"\><10/min> true}`},
	{`@LAYER a,b; @import "x" layer(a); @layer a { b {} }`, `@layer<a><,><b> false{}; @import<"x><layer(a)> false{}; @layer<a> true{b{}}`},
	{"/* “quotes”, # and // */ a { b: \"“c” /* // \" }", `a{b:<"“c” /* // > false}`},
}

func TestParse(t *testing.T) {
	for _, c := range wellFormed {
		file, errs := cssparse.Parse(source(c[0]))
		if got := dump(file.Nodes); len(errs) > 0 || got != c[1] {
			t.Errorf("%s\n got %s %s\nwant %s", c[0], got, positions(errs), c[1])
		}
	}
}

func positions(errs diag.List) string {
	out := ""
	for _, d := range errs {
		out += fmt.Sprintf("%d:%d %s (%s)\n", d.Span.Line(), d.Span.Column(), d.Message, d.Help)
	}
	return out
}

var malformed = [][2]string{
	{"a { b: c;\nd { e: f; }", `1:3 this "{" is never closed`},
	{"a { b: c; } }", `1:13 this "}" closes nothing`},
	{"a { b: c; /* d\n}", `1:11 this comment is never closed`},
	{"/*/", `1:1 this comment is never closed`},
	{"a { b: \"c; }\nd { e: f; }", `1:8 this string is not closed`},
	{"a[b=\"c] {\n d: e;\n}", `1:5 this string is not closed`},
	{"a { b: \"c” }\n", `a curly quote does not close it`},
	{"a:glob(“b”) { }", `1:8 found a curly quote`},
	{"a\u00a0{ }", `1:2 found a non-breaking`},
	{"a { b\u200b: c }", `invisible character`},
	{"a:flag(—force) { }", `typographic dash`},
	{"/* \u202e */", `1:4 found a bidirectional`},
	{"a { b: \"\x00\" }", `1:9 found a NUL`},
	{"a { b: \"\x1b\" }", `control character`},
	{"a { b: \xff }", `not valid UTF-8`},
	{"// it's {\na { }", `1:1 "//" does not start a comment`},
	{"a { b: c; # it's\n}", `1:11 "#" does not start a comment`},
	{"file#/src/*.py { a: b }\nc { d: e } /* f */", `:glob("/src/*.py")`},
	{"file#/src/**/ { a: b }", `:glob("/src/**/")`},
	{"file#src/* { a: b } /* c */", `:glob("src/*")`},
	{"file[path^=src/*] { a: b }", `put the value in quotes`},
	{"file#/app/(a)/b { }", `goes in quotes`},
	{"file#/app/[id]/b { }", `goes in quotes`},
	{"network#a.com:80 { }", `[port="8080"]`},
	{"a# { }", `expected an id`},
	{"a. b { }", `expected a class`},
	{"a::b { }", `expected a pseudo-class`},
	{"* { }", `name a type`},
	{"a + b { }", `only combinators`},
	{"a, { }", `expected a selector`},
	{"a > { }", `expected a selector`},
	{"a:not() { }", `expected a selector`},
	{"a:not(.b { }", `1:6 this "(" is never closed`},
	{"a[b { }", `1:2 this "[" is never closed`},
	{"a[b|=c] { }", `expected an operator`},
	{`a[b="c" s] { }`, `the flag i`},
	{`a[b="src\gen"] { }`, `forward slashes`},
	{`a[b="src\a.py"] { }`, `forward slashes`},
	{`a[b="src\data"] { }`, `forward slashes`},
	{"{ a: b }", `no selector`},
	{"a: b;", `expected a rule`},
	{"a { b c }", `expected a declaration`},
	{"a { b: }", `value is missing`},
	{"a { b: c\n d:e }", `2:3 unexpected ":"`},
	{"a { b: c\n d { e: f } }", `1:5 this declaration runs into`},
	{"a { b: c !importnt }", `expected "important"`},
	{"a { b: c !important d }", `unexpected "d"`},
	{"a { b: c) }", `unexpected ")"`},
	{"@layer a", `does not end with ";"`},
	{strings.Repeat("a{", 100_000), `nested more than`},
	{"a" + strings.Repeat(":is(a", 100_000) + "{}", `nested more than`},
	{"a{b:" + strings.Repeat("+", 4_000_000) + "}", `tokens`},
}

func TestEachFaultIsOneError(t *testing.T) {
	for _, c := range malformed {
		_, errs := cssparse.Parse(source(c[0]))
		if got := positions(errs); len(errs) != 1 || !strings.Contains(got, c[1]) {
			t.Errorf("%.80q: want one error with %s, got\n%s", c[0], c[1], got)
		}
	}
}

func TestParsingGoesOnAfterAnError(t *testing.T) {
	file, errs := cssparse.Parse(source("a { b; c: d }\n* { e: }\nf { g: h }"))
	if got := dump(file.Nodes); len(errs) != 3 || got != `a{c:<d> false}; f{g:<h> false}` {
		t.Errorf("got %s and\n%s", got, positions(errs))
	}
}

func TestTooMuchIsRefused(t *testing.T) {
	if _, errs := cssparse.Parse(source(strings.Repeat("a;", 100_000))); len(errs) != cssparse.MaxErrors+1 {
		t.Errorf("got %d errors", len(errs))
	}
	if _, errs := cssparse.Parse(source(strings.Repeat(" ", cssparse.MaxSize+1))); !strings.Contains(positions(errs), "larger than") {
		t.Errorf("got %s", positions(errs))
	}
}

func TestEmbeddedTextKeepsItsPlace(t *testing.T) {
	world := source("fixed:\n  \"tool#a *\": {}\n")
	key := world.At(2, 3, 10)
	for text, want := range map[string]string{"tool#a *": "2:11 unexpected", "tool#${x}": "2:3 unexpected", "tool; x": "2:3 unexpected", "": "expected a selector"} {
		if _, errs := cssparse.ParseSelectors(text, key); !strings.Contains(positions(errs), want) {
			t.Errorf("%s: got %s", text, positions(errs))
		}
	}
}

func TestFormat(t *testing.T) {
	long := strings.Repeat("x", 100)
	for _, c := range [][2]string{
		{"", ""},
		{"\n\na>b,c[ d = 'e' ]:FLAG( -f,-g ){h:i;j:k!IMPORTANT}l{\n}", "a > b, c[d='e']:flag(-f, -g) { h: i; j: k !important; }\nl {}\n"},
		{"a,\n   b{\n\n\tc:d\n\n\n;\n\n\n&.e{f:g}}", "a,\nb {\n  c: d;\n\n  &.e { f: g; }\n}\n"},
		{"@layer a,b;@layer a{\nb{c:d}}", "@layer a, b;\n@layer a {\n  b { c: d; }\n}\n"},
		{"/* 1 */\na{/* 2 */\nb:c;   /* 3 */\n/* 4 */}  /* 5 */", "/* 1 */\na { /* 2 */\n  b: c; /* 3 */\n  /* 4 */\n} /* 5 */\n"},
		{"a, /* 1 */\nb /* 2 */{c:d /* 3 */}", "a, /* 1 */\nb /* 2 */ { c:d /* 3 */; }\n"},
		{"a{b:\n'c',\n'd'}", "a {\n  b:\n    'c',\n    'd';\n}\n"},
		{"a{b:" + long + "}", "a {\n  b: " + long + ";\n}\n"},
		{"a{b:" + long + "}/* c */", "a { b: " + long + "; } /* c */\n"},
		{"a{\r\nb:c}\r\n/* d\r\ne */", "a {\r\n  b: c;\r\n}\r\n/* d\r\ne */\r\n"},
		{"a{b:c", "a{b:c"},
		{"a.🔒{}b.c\\+{}d.\\31 \\{{}", "a.🔒 {}\nb.c\\+ {}\nd.\\31 \\{ {}\n"},
	} {
		got, _ := cssparse.Format(source(c[0]))
		if diff := cmp.Diff(c[1], got); diff != "" {
			t.Errorf("%q:\n%s", c[0], diff)
		}
	}
}

func TestQuoteIsReadBack(t *testing.T) {
	const text = "a\"b\\c\n1\x1b\u202eé'"
	values, errs := cssparse.ParseValues(cssparse.Quote(text), diag.Span{})
	if len(errs) > 0 || len(values) != 1 || values[0].Text != text {
		t.Errorf("got %v %s", values, positions(errs))
	}
}

func comments(file *cssparse.File) []string {
	var all []string
	for _, c := range file.Comments {
		all = append(all, strings.Join(strings.Fields(file.Source.Text[c.Start:c.End]), " "))
	}
	return all
}

// FuzzParse also holds Format to its promises on whatever parses.
func FuzzParse(f *testing.F) {
	for _, c := range append(wellFormed, malformed...) {
		if len(c[0]) < 200 {
			f.Add(c[0])
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		cssparse.ParseSelectors(text, diag.Span{})
		cssparse.ParseValues(text, diag.Span{})
		file, errs := cssparse.Parse(source(text))
		if diag.Render(&strings.Builder{}, errs, diag.RenderOptions{}); len(errs) > 0 {
			return
		}
		once, _ := cssparse.Format(source(text))
		again, errs := cssparse.Parse(source(once))
		if len(errs) > 0 || dump(again.Nodes) != dump(file.Nodes) || !cmp.Equal(comments(again), comments(file)) {
			t.Fatalf("formatting %q gave %q, which differs %s", text, once, positions(errs))
		}
		if twice, _ := cssparse.Format(source(once)); twice != once {
			t.Fatalf("formatting %q gave %q and then %q", text, once, twice)
		}
	})
}
