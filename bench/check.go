package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
)

const worldText = `modes: [build, review, release, debug]
harnesses: [claude-code]
execs: [git, go, echo, tail]
discover:
  - {matcher: filesystem, root: "."}
`

func policyText(rules []rule) string {
	var text strings.Builder
	for _, r := range rules {
		if r.mode != "" {
			text.WriteString("mode#" + r.mode + " ")
		}
		pattern := r.prefix
		if r.suffix != "" {
			pattern += "**/*" + r.suffix
		}
		fmt.Fprintf(&text, "file:glob(%q) { editable: %v; }\n", pattern, !r.deny)
	}
	return text.String()
}

func projectFolder(dir, policy string) (string, error) {
	return folder(dir, map[string]string{project.WorldName: worldText, project.PolicyName: policy})
}

func load(root string) (*project.Project, error) {
	p, diags, err := project.Load(project.Options{Dir: root})
	if err == nil && diags.HasErrors() {
		err = fmt.Errorf("the policy has errors: %s", diags[0].Message)
	}
	return p, err
}

func umweltEngine(dir string) func([]rule, []request) (engine, error) {
	return func(rules []rule, requests []request) (engine, error) {
		root, err := projectFolder(dir, policyText(rules))
		if err != nil {
			return nil, err
		}
		p, err := load(root)
		if err != nil {
			return nil, err
		}
		table, req := p.Table, checker.Request{Access: checker.Write, Type: "file"}
		return func(i int) bool {
			req.Mode, req.ID = requests[i].mode, requests[i].path
			return table.Check(&req).Verdict == checker.Allow
		}, nil
	}
}

func benchCheck(dir string) error {
	var all []contender
	var allocations float64
	for _, c := range []struct {
		name  string
		rules int
		plain bool
		build func([]rule, []request) (engine, error)
	}{
		{"umwelt, 10 rules", 10, false, umweltEngine(dir)},
		{"umwelt, 1,000 rules", 1000, false, umweltEngine(dir)},
		{"cedar-go, 1,000 rules", 1000, false, cedarEngine},
		{"casbin, 1,000 rules", 1000, false, casbinEngine},
		{"umwelt, 10,000 rules", 10_000, false, umweltEngine(dir)},
		{"OPA, 10,000 indexed rules", 10_000, false, opaEngine},
		{"umwelt, 10,000 folders", 10_000, true, umweltEngine(dir)},
		{"bare trie, 10,000 folders", 10_000, true, trieEngine},
	} {
		rules, requests := workload(c.rules, c.plain)
		e, err := c.build(rules, requests)
		if err != nil {
			return err
		}
		one, err := e.contender(c.name, rules, requests)
		if err != nil {
			return err
		}
		if strings.HasPrefix(c.name, "umwelt") {
			allocations += testing.AllocsPerRun(5, func() { _ = one.run(len(requests)) })
		}
		all = append(all, one)
	}
	t, err := race(15, 60*time.Millisecond, all...)
	if err != nil {
		return err
	}
	atLeast("cedar-go / umwelt, 1,000 rules", t["cedar-go, 1,000 rules"]/t["umwelt, 1,000 rules"], 400)
	atLeast("OPA / umwelt, 10,000 rules", t["OPA, 10,000 indexed rules"]/t["umwelt, 10,000 rules"], 60)
	atMost("umwelt / trie, the same 10,000 folders", t["umwelt, 10,000 folders"]/t["bare trie, 10,000 folders"], 3)
	atMost("umwelt, 10,000 rules / trie", t["umwelt, 10,000 rules"]/t["bare trie, 10,000 folders"], 3)
	atMost("umwelt, 10,000 rules / 10 rules", t["umwelt, 10,000 rules"]/t["umwelt, 10 rules"], 2)
	atMost("allocations", allocations, 0)
	return nil
}

// benchCompile times the whole way from text to a table that is ready to answer.
func benchCompile(dir string) error {
	var all []contender
	for _, size := range []struct {
		name  string
		rules int
	}{{"umwelt, 10,000 rules", 10_000}, {"umwelt, 100,000 rules", 100_000}} {
		rules, _ := workload(size.rules, false)
		root, err := projectFolder(dir, policyText(rules))
		if err != nil {
			return err
		}
		all = append(all, each(size.name, func() error { _, err := load(root); return err }))
	}
	rules, _ := workload(10_000, false)
	text := regoText(rules)
	t, err := race(5, 0, append(all, each("OPA, 10,000 rules", func() error { _, err := prepareOPA(text); return err }))...)
	if err != nil {
		return err
	}
	atLeast("OPA / umwelt, 10,000 rules", t["OPA, 10,000 rules"]/t["umwelt, 10,000 rules"], 1)
	atMost("umwelt, 100,000 / 10,000 rules", t["umwelt, 100,000 rules"]/t["umwelt, 10,000 rules"], 15)
	return nil
}
