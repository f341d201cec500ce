package query_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// FuzzServe wants one answer for each line, and a denial for each that is not JSON.
func FuzzServe(f *testing.F) {
	p := projecttest.FromText(f, "modes: [a]\ntools: [t]\nexecs: [git]\nhosts: [a.test]\ndiscover: [{matcher: filesystem}]",
		"tool, exec:command(log), network[method=GET] { allow: true; } mode#a file { editable: true; max-calls: 2; }")
	judge, err := toolcall.New(p.Table, p.World.Root, toolcall.Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`{"mode":"a","task":["x"],"access":"write","entity":"file#/a"}` + "\r\n{\n\n" + `{"tool":"t","args":{"a":[1]},"cwd":"/"}`)
	f.Add(`{"access":"run","entity":"exec#git","command":{"operands":["log"],"flags":["-p"]}}`)
	f.Add(`{"entity":"network#a.test","property":"allow","method":"GET","port":443,"context":{"a":"b"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var out strings.Builder
		if err := query.Serve(judge, nil, strings.NewReader(text), &out); err != nil {
			t.Fatal(err)
		}
		lines, answers := slices.Collect(strings.Lines(text)), slices.Collect(strings.Lines(out.String()))
		if len(lines) != len(answers) {
			t.Fatalf("%d answers to %d lines:\n%s", len(answers), len(lines), out.String())
		}
		for i, answer := range answers {
			if !json.Valid([]byte(answer)) || (!json.Valid([]byte(lines[i])) && !strings.HasPrefix(answer, `{"decision":"deny"`)) {
				t.Errorf("%q is answered with %s", lines[i], answer)
			}
		}
	})
}

func TestAQueryCarriesTheRequest(t *testing.T) {
	p := projecttest.FromText(t, "entities: [{type: tool, id: mail, args: {to: send recipient}}]\nprojections: [{type: recipient, match: \"*\"}]",
		"tool, recipient:requested { allow: true; }")
	judge, err := toolcall.New(p.Table, p.World.Root, toolcall.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, about := range []string{`"tool":"mail","args":{"to":"Bob@example.com"}`, `"access":"send","entity":"recipient#Bob@example.com"`} {
		for requested, want := range map[string]string{
			`true`: "allow", `false`: "deny", `null`: "deny", `"Write to bob@example.com."`: "allow", `"Write to rob@example.com"`: "deny", `"true"`: "deny",
		} {
			q, err := query.Parse([]byte(`{` + about + `,"requested":` + requested + `}`))
			if err != nil {
				t.Fatal(err)
			}
			if answer := q.Answer(judge); answer.Decision != want || strings.Contains(answer.Reason, "a query needs") {
				t.Errorf("%s with %s: got %+v, want %s", about, requested, answer, want)
			}
		}
	}
}
