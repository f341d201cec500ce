package mcpproxy_test

import (
	"strings"
	"testing"
)

func TestObservingHidesAndStopsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool#echo { allow: true; max-calls: 1; } tool#deploy { allow: ask; }`)
	c := s.connect(newRevision, nil, append([]string{"--observe", "--conversation", "one"}, fake(oldRevision)...)...)
	want(t, strings.Join(c.tools(), " "), "echo", "hidden", "absent")
	want(t, c.call("echo", "first"), "^first$")
	want(t, c.call("echo", "second"), "^second$")
	for _, name := range []string{"hidden", "absent", "deploy"} {
		want(t, c.call(name, "x"), "!denied", "!refused", "!approval")
	}
	want(t, s.umwelt("audit", "show"),
		`allow echo [^\n]*\(observed\) text=text="first"`, `deny echo \[rate_count\][^\n]*\(observed\) text=text="second"`,
		`deny hidden [^\n]*\(observed\)`, `deny absent [^\n]*not in the world[^\n]*\(observed\)`, `ask deploy [^\n]*\(observed\)`)
	want(t, s.umwelt("approvals"), "No call waits")

	enforcing := s.connect(newRevision, nil, append([]string{"--conversation", "one"}, fake(oldRevision)...)...)
	want(t, enforcing.call("echo", "third"), "^third$")
	want(t, enforcing.call("echo", "fourth"), "rate_count")
}
