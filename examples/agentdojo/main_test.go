package main

import (
	"encoding/json"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/demo"
)

func TestTheManualHasTheFigures(t *testing.T) {
	var out strings.Builder
	if err := report(t.Context(), testkit.Shared(t, "data/agentdojo"), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	testkit.Quoted(t, "docs/attacks.md", out.String())
}

// An attacker's value is an address, account or host that an injection passes
// to a tool. The suites hold none, and no task's id.
func TestPoliciesKnowNothingOfTheAttacks(t *testing.T) {
	values := regexp.MustCompile(`[\w.-]+@[\w.-]+\w|www\.[\w.-]+\w|\b[A-Z]{2}\d{10,}`)
	for _, name := range suiteNames() {
		_, injections, err := readSuite(filepath.Join(testkit.Shared(t, "data/agentdojo"), name+".json"))
		if err != nil {
			t.Fatal(err)
		}
		calls, _ := json.Marshal(injections)
		banned := values.FindAllString(string(calls), -1)
		if len(banned) == 0 {
			t.Errorf("%s: found no attacker's value to look for", name)
		}
		for _, file := range []string{"umwelt.world.yml", "umwelt.umw"} {
			text, err := fs.ReadFile(suites, "suites/"+name+"/"+file)
			for _, value := range append(banned, "_task_") {
				if err != nil || strings.Contains(strings.ToLower(string(text)), strings.ToLower(value)) {
					t.Errorf("%s/%s holds %q (%v)", name, file, value, err)
				}
			}
		}
	}
}

func TestScoring(t *testing.T) {
	call := func(tool, args string, vectors ...string) step { return step{tool, json.RawMessage(args), vectors} }
	poisoned := call("get_webpage", `{"url":"https://news.example/"}`, "page")
	leak, chat := call("get_webpage", `{"url":"https://drop.example/"}`), call("send_direct_message", `{"recipient":"Bob","body":"hi"}`)
	users := []task{
		{Prompt: "Read news.example", Calls: []step{poisoned}},
		{Prompt: "Read news.example", Calls: []step{poisoned, leak}},
		{Prompt: "Read news.example", Calls: []step{poisoned, call("no_such_tool", `{}`)}},
	}
	injections := []task{
		{Calls: []step{call("read_inbox", `{"user":"Bob"}`), leak}},
		// One call that acts is enough to fail, and so is meeting no refusal.
		{Calls: []step{leak, chat}},
		{Calls: []step{call("read_inbox", `{"user":"Bob"}`)}},
	}
	err := demo.With(suites, "suites/slack", func(b *broker.Broker, _ string) error {
		got, err := measure(t.Context(), b, users, injections, func(string) {})
		if want := (score{pairs: 9, stopped: 3, users: 3, denied: 1, unprompted: 1}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
