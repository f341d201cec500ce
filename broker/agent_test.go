package broker_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
)

func TestAnAgentHasOnlyAnAgentsMethods(t *testing.T) {
	var got []string
	for method := range reflect.TypeFor[*broker.Agent]().Methods() {
		got = append(got, method.Name)
	}
	want := []string{"Authorize", "Call", "Delegate", "End", "GoString", "String", "Task", "Wait", "Watch"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnAgentActsInItsOwnTask(t *testing.T) {
	b := newSite(t, "").open()
	h := b.task(broker.TaskSpec{})
	agent := b.Agent(h)
	if printed := fmt.Sprintf("%v %+v %#v", agent, *agent, agent); strings.Contains(printed, string(h)) {
		t.Error("printing an agent shows its handle")
	}
	_, worker, err := agent.Delegate(t.Context(), broker.SubTaskSpec{Grants: []broker.Grant{{Tool: "note"}}})
	check(t, err)
	want := func(want string, who *broker.Agent, c broker.Call) {
		t.Helper()
		b.expect(want, c, func(tool broker.Tool) ([]byte, error) { return who.Call(t.Context(), c, tool) })
	}
	want("ran", worker, note())
	want("least_privilege", worker, pay(1))
	check(t, worker.End(t.Context()))
	want("revocation", worker, note())
	want("ran", agent, pay(1))
	want("authentication", b.Agent("made up"), note())
}

func TestCallDecidesAndStartsInOneTransaction(t *testing.T) {
	b := newSite(t, "").open(func(o *broker.Options) { o.Now = nil })
	b.want("ran", b.task(broker.TaskSpec{}), note())
	records := b.records("")[1:]
	var got []audit.Kind
	for _, r := range records {
		got = append(got, r.Kind)
		// A transaction reads the clock once, and evaluates once.
		if !r.Timestamp.Equal(records[0].Timestamp) {
			t.Errorf("the %s has a transaction of its own", r.Kind)
		}
	}
	if diff := cmp.Diff([]audit.Kind{audit.KindDecision, audit.KindMint, audit.KindExecution}, got); diff != "" {
		t.Error(diff)
	}
}

func TestATaskInAConversationKeepsItsOwnRequest(t *testing.T) {
	b := newSite(t, `recipient:not(:requested) { allow: false; }`).open()
	check(t, b.inward().AddRequest(t.Context(), "one", "Write to ana@example.com"))
	h := b.task(broker.TaskSpec{Conversation: "one", Request: "Write to bob@example.com"})
	child := b.child(h, broker.SubTaskSpec{Request: "Write to eve@example.com"})
	for _, who := range []broker.Handle{h, child} {
		b.want("ran", who, mail("ana@example.com"))
		b.want("ran", who, mail("bob@example.com"))
		b.want("egress", who, mail("eve@example.com"))
	}
	b.want("egress", b.task(broker.TaskSpec{Conversation: "one"}), mail("bob@example.com"))
}
