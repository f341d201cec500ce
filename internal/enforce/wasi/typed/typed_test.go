package typed

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/samyfodil/wazy/component/wit"
)

const source = `package acme:test;
interface one { get: func(); only: func(); resource counter { constructor(); } use-it: func(c: counter); }
interface two { get: func(); }
world test {
  export one; export two;
  enum colour { red, none }
  flags style { bold, ok }
  variant shape { dot, circle(f32) }
  record point { x: s8, label: option<string> }
  export text: func(v: string);
  export letter: func(v: char);
  export small: func(v: u8);
  export large: func(v: s64);
  export real: func(v: f64);
  export truth: func(v: bool);
  export colours: func(v: list<option<colour>>);
  export styled: func(v: style);
  export shaped: func(v: shape);
  export at: func(v: point);
  export pair: func(v: tuple<u32, string>);
  export maybe: func(v: option<option<u8>>);
  export outcome: func(v: result<u8>);
}`

func exportsOf(t testing.TB, text string) []*Function {
	t.Helper()
	parsed, err := wit.Parse("test.wit", text)
	if err != nil {
		t.Fatal(err)
	}
	return Exports(parsed.World("test"))
}

func TestNames(t *testing.T) {
	functions := exportsOf(t, source)
	for name, want := range map[string]string{
		"only": "only", "one.only": "only", "one_get": "one_get", "two.get": "two_get", "get": "exports no function", "use-it": "resource",
	} {
		f, err := Find(functions, name)
		if (err == nil && f.Name != want) || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: %+v, %v", name, f, err)
		}
	}
}

// calls holds each as a person might write it, then its value in WAVE and in JSON.
var calls = [][3]string{
	{` text ( "a\t\u{1F600}\'\u{202e}" , ) `, `"a\t😀'\u{202e}"`, "\"a\\t😀'\u202e\""},
	{"text(\"two\r\nlines\")", `"two\r\nlines"`, `"two\r\nlines"`},
	{`letter('\'')`, `'\''`, `"'"`},
	{`small(255)`, `255`, `255`},
	{`large(-9223372036854775808)`, `-9223372036854775808`, `-9223372036854775808`},
	{`real(-1.5e300)`, `-1.5e+300`, `-1.5e+300`},
	{`truth(false)`, `false`, `false`},
	{`colours([red, some(none), %none, none])`, `[some(red), some(%none), some(%none), none]`, `["red","none","none",null]`},
	{`styled({%ok, bold})`, `{bold, %ok}`, `["bold","ok"]`},
	{`styled({})`, `{}`, `[]`},
	{`shaped(circle(0.1))`, `circle(0.1)`, `{"circle":0.1}`},
	{`shaped(dot)`, `dot`, `"dot"`},
	{`at({x: -1})`, `{x: -1, label: none}`, `{"x":-1,"label":null}`},
	{`pair((1, ""))`, `(1, "")`, `[1,""]`},
	{`maybe()`, `none`, `null`},
	{`maybe(some(none))`, `some(none)`, `{"some":null}`},
	{`maybe(some(3))`, `some(some(3))`, `{"some":3}`},
	{`outcome(ok(1))`, `ok(1)`, `{"ok":1}`},
	{`outcome(err)`, `err`, `"err"`},
}

func TestValues(t *testing.T) {
	functions := exportsOf(t, source)
	for _, c := range calls {
		f, args, err := ParseCall(functions, c[0])
		if err != nil {
			t.Errorf("%s: %v", c[0], err)
			continue
		}
		kind := f.Params.element()
		if diff := cmp.Diff(c[1:], []string{string(kind.WAVE(args[0])), string(kind.JSON(args[0]))}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c[0], diff)
		}
		if !fits(t, f, `{"v":`+c[2]+`}`) {
			t.Errorf("%s does not fit %s", c[2], f.InputSchema())
		}
	}
}

func fits(t *testing.T, f *Function, args string) bool {
	t.Helper()
	var schema jsonschema.Schema
	var value any
	if json.Unmarshal(f.InputSchema(), &schema) != nil || json.Unmarshal([]byte(args), &value) != nil {
		t.Fatal(args)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return resolved.Validate(value) == nil
}

// A value is taken exactly if the schema says that it would be.
func TestTheSchemaAndTheReaderAgree(t *testing.T) {
	values := strings.Fields(`null true 0 3.0 1e2 1.5 -1 256 "" "a" "ab" "red" "dot" "err" "circle" [] [1] [null] ["bold"] [1,"a"] [1,"a",2] {} {"x":1}
		{"x":1,"y":2} {"x":128} {"some":1} {"ok":1} {"err":null} {"dot":null} {"circle":1} {"circle":1,"dot":1} [{"red":1}] [["bold"]] ["bold","bold"]`)
	for _, f := range exportsOf(t, source) {
		if f.Unusable != nil {
			continue
		}
		for _, value := range values {
			args := `{"v":` + value + `}`
			if _, err := f.ParseJSON([]byte(args)); (err == nil) != fits(t, f, args) {
				t.Errorf("%s with %s: %v", f.Name, value, err)
			}
		}
	}
}

func TestErrors(t *testing.T) {
	functions := exportsOf(t, source)
	for call, want := range map[string]string{
		``:                  "at character 1: expected a function's name",
		`text`:              `at character 5: expected "(" after the name, as in text()`,
		`text("é" "b")`:     `at character 10: expected "," or ")"`,
		`text("a`:           `expected the closing "`,
		`text("\x")`:        `expected one of \n`,
		`text("\u{d800}")`:  `expected one of \n`,
		`text("a") x`:       "expected nothing more",
		"text(\"\xff\")":    "not UTF-8",
		`text()`:            "v is missing; the function is text: func(v: string)",
		`text("a", "b")`:    "too many arguments",
		`small(256)`:        "v: expected a value of the type u8",
		`at({x: 1, x: 2})`:  "v: x is given twice",
		`at({x: 1, label})`: "either all fields or all flags",
		`colours([blue])`:   "v: item 1: expected a value of the type enum {red, none}",

		"text(" + strings.Repeat("[", 1<<20):         "nested at most 64 deep",
		"text(" + strings.Repeat("a(", 1<<20):        "nested at most 64 deep",
		`text("` + strings.Repeat("a", 16<<20) + `"`: "at most 16 MiB",
	} {
		if _, _, err := ParseCall(functions, call); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: %v", call, err)
		}
	}
}

func TestTypesThatDoubleAreLeftOut(t *testing.T) {
	text := "package acme:test; world test { type t0 = u8;"
	for i := range 15 {
		text += fmt.Sprintf("type t%d = tuple<t%d, t%[2]d>;", i+1, i)
	}
	if f := exportsOf(t, text+"export f: func(v: t15); }")[0]; f.Unusable == nil {
		t.Error("it is written out")
	}
}

// What is read can be written, in either syntax, and is then read as the same.
func FuzzParseCall(f *testing.F) {
	for _, c := range calls {
		f.Add(c[0])
		f.Add(`{"v":` + c[2] + `}`)
	}
	f.Add("real(nan)")
	functions := exportsOf(f, source)
	f.Fuzz(func(t *testing.T, text string) {
		for _, function := range functions {
			if function.Unusable == nil {
				_, _ = function.ParseJSON([]byte(text))
			}
		}
		function, args, err := ParseCall(functions, text)
		if err != nil || len(args) == 0 {
			return
		}
		kind := function.Params.element()
		written := string(kind.WAVE(args[0]))
		_, again, err := ParseCall(functions, function.Name+"("+written+")")
		if err != nil || string(kind.WAVE(again[0])) != written {
			t.Fatalf("%q became %s: %v", text, written, err)
		}
		again, err = function.ParseJSON(function.Params.JSON(args))
		if err != nil || string(kind.WAVE(again[0])) != written {
			t.Fatalf("%q became %s: %v", text, function.Params.JSON(args), err)
		}
	})
}
