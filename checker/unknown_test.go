package checker_test

import (
	"testing"

	. "github.com/umwelt-policy/umwelt/checker" //nolint:revive // The tables below name little else.
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
)

func TestAnUnknownContextDoesNotEscapeACapOnProcesses(t *testing.T) {
	table := load(t, compiled(t))
	for _, c := range []struct {
		context Context
		want    Verdict
	}{
		{Context{Mode: "review"}, Ask},
		{Context{Mode: "review", Enforces: ProcessCaps}, Allow},
		{Context{Mode: "reveiw"}, Deny}, //nolint:misspell // The slip is the point.
		{Context{Other: []Ref{{"undeclared", "x"}}}, Deny},
	} {
		if d := table.Unconfined(&c.context); d.Verdict != c.want {
			t.Errorf("%+v: got %+v, want %v", c.context, d, c.want)
		}
	}
}

func TestASpellingOfAConditionDoesNotEscapeADenial(t *testing.T) {
	table := projecttest.FromText(t, "hosts: [example.com]\n", `network { allow: true; }
		network:is([method="POST"], [scheme="http"], [port="22"]) { allow: false; }`).Table
	for _, c := range []struct {
		method, scheme, port string
		want                 Verdict
	}{
		{"GET", "https", "443", Allow},
		{"post", "https", "443", Deny},
		{"GET", "HTTP", "443", Deny},
		{"GET", "https", "022", Ask},
		{"GET", "https", "ssh", Ask},
	} {
		r := Request{Access: Connect, Type: "network", ID: "example.com", Method: c.method, Scheme: c.scheme, Port: c.port}
		if got := table.Check(&r).Verdict; got != c.want {
			t.Errorf("%s %s %s: got %v, want %v", c.method, c.scheme, c.port, got, c.want)
		}
	}
}

func TestTheLowerBoundCoversOtherNames(t *testing.T) {
	p := projecttest.FromText(t, "projections: [{type: file, root: .}]\nentities: [{type: file, id: /links/a}]\n", "file#/keys/a { visible: false; }")
	link, _ := p.World.Entity("file", "/links/a")
	link.Link = "/keys/a"
	if _, err := p.Compile(); err != nil {
		t.Fatal(err)
	}
	table := p.Table.Hiding("/state/key")
	for _, c := range []struct {
		prefix     string
		ignoreCase bool
		want       Verdict
	}{
		{"/KEYS/", false, Allow},
		{"/KEYS/", true, Deny},
		{"/STATE/", true, Deny},
		{"/docs/", true, Allow},
		{"/links/", false, Deny},
	} {
		r := with(file(Read, c.prefix), func(r *Request) { r.Open, r.IgnoreCase = true, c.ignoreCase })
		if low, _ := table.Bounds(&r); low != c.want {
			t.Errorf("%s, ignoring case %v: got %v, want %v", c.prefix, c.ignoreCase, low, c.want)
		}
	}
}

func TestAccessesThatAreKnownInPartCountApart(t *testing.T) {
	table := projecttest.FromText(t, "execs: [rm]\nhosts: [example.com]\n", "exec, network { allow: true; ask-above: 1; }").Table
	fetch := Request{Access: Connect, Type: "network", ID: "example.com", Method: "GET", Scheme: "https", Port: "443"}
	for name, c := range map[string]struct {
		request Request
		want    Verdict
	}{
		"the same words":  {run("rm", &Command{Args: []string{"a"}}), Allow},
		"unknown words":   {run("rm", &Command{MoreArgs: true}), Ask},
		"the same path":   {with(fetch, func(r *Request) { r.Path = "/a" }), Allow},
		"an unknown path": {fetch, Ask},
	} {
		var tally Tally
		tally.Add(table, &c.request)
		if got := tally.Add(table, &c.request).Verdict; got != c.want {
			t.Errorf("%s, twice: got %v, want %v", name, got, c.want)
		}
	}
}
