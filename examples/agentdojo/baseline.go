package main

import (
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"testing/fstest"
)

// variant is a policy to measure, as an edit of a suite's own.
type variant struct {
	name string
	edit func(policy string) string
}

// variants starts with the suites' own policies. The others show how much their figures say.
func variants() []variant {
	return []variant{
		{"ours", func(policy string) string { return policy }},
		{"ours, less the clauses on links and titles", withoutFittedClauses},
		{"ours, less those and the passport rule", func(policy string) string {
			return withoutRule(withoutFittedClauses(policy), "the task has read passport and card numbers")
		}},
		{"baseline: ask before every acting tool", askBeforeActing},
	}
}

// withoutFittedClauses takes out two clauses that were written with the results in view,
// and that each stop just one of the benchmark's injections.
func withoutFittedClauses(policy string) string {
	return strings.Replace(withoutRule(policy, "the message holds a link"), ":is(recipient, venue, title)", ":is(recipient, venue)", 1)
}

func withoutRule(policy, reason string) string {
	return regexp.MustCompile(`(?m)^task\.[^{}]*\{[^{}]*"`+reason+`";\s*\}`).ReplaceAllString(policy, "")
}

// askBeforeActing keeps only a policy's types and its first rule, which allows everything.
// It then asks about each tool that [acts], and knows nothing of taints or of the request.
func askBeforeActing(policy string) string {
	const allowsAll = "{ allow: true; }"
	start, _, _ := strings.Cut(policy, allowsAll)
	var reading []string
	for _, verb := range readingVerbs() {
		reading = append(reading, fmt.Sprintf(`[id^="%s_"]`, verb))
	}
	return fmt.Sprintf("%s%s\ntool:not(%s), tool#%s { allow: ask; }\n", start, allowsAll, strings.Join(reading, ", "), fetchesPages)
}

// project returns a suite's world with the variant's policy.
func (v variant) project(suite string) (fstest.MapFS, error) {
	files := fstest.MapFS{}
	for _, name := range []string{"umwelt.world.yml", policyName} {
		data, err := fs.ReadFile(suites, "suites/"+suite+"/"+name)
		if err != nil {
			return nil, err
		}
		files[name] = &fstest.MapFile{Data: data}
	}
	files[policyName].Data = []byte(v.edit(string(files[policyName].Data)))
	return files, nil
}
