package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/casbin/casbin/v2"
	"github.com/casbin/casbin/v2/model"
	"github.com/cedar-policy/cedar-go"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
)

func cedarText(rules []rule) string {
	var text strings.Builder
	for _, r := range rules {
		effect, principal := "permit", "principal"
		if r.deny {
			effect = "forbid"
		}
		if r.mode != "" {
			principal = fmt.Sprintf("principal == Mode::%q", r.mode)
		}
		fmt.Fprintf(&text, "%s(%s, action, resource) when { context.path like %q };\n", effect, principal, r.prefix+"*"+r.suffix)
	}
	return text.String()
}

func cedarEngine(rules []rule, requests []request) (engine, error) {
	policies, err := cedar.NewPolicySetFromBytes("bench.cedar", []byte(cedarText(rules)))
	if err != nil {
		return nil, err
	}
	asked := make([]cedar.Request, len(requests))
	for i, q := range requests {
		asked[i] = cedar.Request{
			Principal: cedar.NewEntityUID("Mode", cedar.String(q.mode)), Action: cedar.NewEntityUID("Action", "write"),
			Resource: cedar.NewEntityUID("File", cedar.String(q.path)), Context: cedar.NewRecord(cedar.RecordMap{"path": cedar.String(q.path)}),
		}
	}
	return func(i int) bool {
		decision, _ := cedar.Authorize(policies, cedar.EntityMap{}, asked[i])
		return decision == cedar.Allow
	}, nil
}

// The cheap comparisons come first, and no pattern is compiled on each call.
const casbinModel = `
[request_definition]
r = mode, path
[policy_definition]
p = mode, prefix, suffix, eft
[policy_effect]
e = some(where (p.eft == allow)) && !some(where (p.eft == deny))
[matchers]
m = (p.mode == "" || p.mode == r.mode) && within(r.path, p.prefix, p.suffix)
`

func casbinEngine(rules []rule, requests []request) (engine, error) {
	m, err := model.NewModelFromString(casbinModel)
	if err != nil {
		return nil, err
	}
	enforcer, err := casbin.NewEnforcer(m)
	if err != nil {
		return nil, err
	}
	enforcer.AddFunction("within", func(args ...any) (any, error) {
		path := args[0].(string)
		return strings.HasPrefix(path, args[1].(string)) && strings.HasSuffix(path, args[2].(string)), nil
	})
	for _, r := range rules {
		effect := "allow"
		if r.deny {
			effect = "deny"
		}
		if _, err := enforcer.AddPolicy(r.mode, r.prefix, r.suffix, effect); err != nil {
			return nil, err
		}
	}
	return func(i int) bool {
		ok, err := enforcer.Enforce(requests[i].mode, requests[i].path)
		return ok && err == nil
	}, nil
}

// regoText writes each rule with the equalities that OPA's rule index needs:
// the input carries the path's first two folders and its extension.
func regoText(rules []rule) string {
	var text strings.Builder
	text.WriteString("package bench\ndefault allow := false\nallow if { grant; not deny }\n")
	for _, r := range rules {
		head, tests := "grant", []string{}
		if r.deny {
			head = "deny"
		}
		folders := strings.Split(strings.Trim(r.prefix, "/"), "/")
		if r.service != "" {
			tests = append(tests, fmt.Sprintf("input.service == %q", r.service))
		}
		if len(folders) > 1 {
			tests = append(tests, fmt.Sprintf("input.pkg == %q", folders[1]))
		}
		if r.suffix != "" {
			tests = append(tests, fmt.Sprintf("input.ext == %q", r.suffix))
		}
		if r.mode != "" {
			tests = append(tests, fmt.Sprintf("input.mode == %q", r.mode))
		}
		if len(folders) > 2 {
			tests = append(tests, fmt.Sprintf("startswith(input.path, %q)", r.prefix))
		}
		fmt.Fprintf(&text, "%s if { %s }\n", head, strings.Join(tests, "; "))
	}
	return text.String()
}

func regoInput(q request) map[string]string {
	return map[string]string{
		"mode": q.mode, "service": q.service, "pkg": strings.Split(q.path, "/")[2],
		"ext": q.path[strings.LastIndexByte(q.path, '.'):], "path": q.path,
	}
}

func prepareOPA(text string) (rego.PreparedEvalQuery, error) {
	return rego.New(rego.Query("data.bench.allow"), rego.Module("bench.rego", text)).PrepareForEval(context.Background())
}

func opaEngine(rules []rule, requests []request) (engine, error) {
	query, err := prepareOPA(regoText(rules))
	if err != nil {
		return nil, err
	}
	inputs := make([]rego.EvalOption, len(requests))
	for i, q := range requests {
		value, err := ast.InterfaceToValue(regoInput(q))
		if err != nil {
			return nil, err
		}
		inputs[i] = rego.EvalParsedInput(value)
	}
	return func(i int) bool {
		results, err := query.Eval(context.Background(), inputs[i])
		return err == nil && results.Allowed()
	}, nil
}

// trie is the floor: folders only, with no contexts, patterns or checks of the path.
type trie struct {
	children    map[string]*trie
	grant, deny bool
}

func trieEngine(rules []rule, requests []request) (engine, error) {
	root := &trie{}
	for _, r := range rules {
		if r.suffix != "" || r.mode != "" {
			return nil, fmt.Errorf("a bare trie cannot hold %+v", r)
		}
		node := root
		for segment := range strings.SplitSeq(strings.Trim(r.prefix, "/"), "/") {
			if node.children == nil {
				node.children = map[string]*trie{}
			}
			if node.children[segment] == nil {
				node.children[segment] = &trie{}
			}
			node = node.children[segment]
		}
		node.grant, node.deny = node.grant || !r.deny, node.deny || r.deny
	}
	return func(i int) bool {
		granted, rest := false, requests[i].path[1:]
		for node := root; node != nil; {
			if node.deny {
				return false
			}
			granted = granted || node.grant
			var segment string
			segment, rest, _ = strings.Cut(rest, "/")
			node = node.children[segment]
		}
		return granted
	}, nil
}
