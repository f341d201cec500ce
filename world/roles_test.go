package world_test

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/world"
)

func front(yaml string) string { return "---\n" + yaml + "\n---\n# Text\n\nacc: is only a word here\n" }

func team(more files) files {
	tree := files{
		top:                 "principals: [guest]\ndiscover: [{matcher: acc, root: .}, {matcher: filesystem}]",
		"umwelt.umw":        "skill { allow: true !important; }\nfile { editable: true; }",
		"ada/SOUL.md":       front("acc: {role: agent, denied: [data:delete]}"),
		"helper/SOUL.md":    front("name: bo\nacc: {role: admin, capabilities: [data:*, infra:*], parent: ada}"),
		"plain/SOUL.md":     "# No front matter\n",
		"post/SKILL.md":     front("acc:\n  required: [social:write, external:post]"),
		"wipe/SKILL.md":     front("name: purge\nacc: {required: [data:delete]}"),
		"read/SKILL.md":     "\ufeff" + strings.ReplaceAll(front("acc: {required: [data:read]}"), "\n", "\r\n"),
		"ordinary/SKILL.md": front("name: notes\ndescription: Use when: the YAML {{is}} sloppy"),
	}
	maps.Copy(tree, more)
	return tree
}

// usable lists, for each principal, the skills that it may use.
func usable(t *testing.T, tree files) map[string]string {
	t.Helper()
	table := projecttest.Table(t, testkit.Tree(t, tree))
	got := map[string]string{}
	for _, principal := range []string{"ada", "bo", "plain", "guest", ""} {
		for _, skill := range table.Entities("skill") {
			request := checker.Request{Context: checker.Context{Principal: principal}, Access: checker.Use, Type: "skill", ID: skill.ID}
			if table.Check(&request).Verdict == checker.Allow {
				got[principal] = strings.TrimSpace(got[principal] + " " + skill.ID)
			}
		}
	}
	return got
}

func TestASkillNeedsEveryCapability(t *testing.T) {
	equal(t, files{"ada": "notes post read", "bo": "notes read", "plain": "notes", "guest": "notes", "": "notes"}, usable(t, team(nil)))
	facts, _ := load(t, team(nil)).Facts("principal", "bo", 0)
	equal(t, files{"capabilities": "data:*", "denied": "data:delete", "role": "admin", "parent": "ada"}, facts.Attributes)
}

func TestRolesComeFromRBAC(t *testing.T) {
	got := usable(t, team(files{"RBAC.md": front("acc: {roles: {agent: {capabilities: [data:*]}, admin: {capabilities: [infra:*]}}}")}))
	equal(t, []string{"notes read", "notes"}, []string{got["ada"], got["bo"]})
}

func TestIncludedCapabilitiesOnlyNarrow(t *testing.T) {
	tree := team(files{
		"base.yml":     "discover: [{matcher: acc, exclude: [/own/]}]",
		top:            "include: [base.yml]\ndiscover: [{matcher: acc, exclude: [/ada/, /wipe/]}]",
		"own/SOUL.md":  front("name: ada\nacc: {role: admin, denied: [social:*]}"),
		"own/SKILL.md": front("name: purge"),
	})
	equal(t, "notes read", usable(t, tree)["ada"])
	facts, _ := load(t, tree).Facts("principal", "ada", 0)
	equal(t, "data:* external:*", facts.Attributes["capabilities"])
}

func TestRoleFilesAreGuarded(t *testing.T) {
	table := projecttest.Table(t, testkit.Tree(t, team(nil)))
	for id, want := range map[string]checker.Verdict{
		"/ada/SOUL.md": checker.Ask, "/RBAC.md": checker.Ask, "/new/deep/SKILL.md": checker.Ask, "/ada/notes.md": checker.Allow,
	} {
		equal(t, want, table.Check(&checker.Request{Access: checker.Write, Type: "file", ID: id}).Verdict)
	}
	d := table.Check(&checker.Request{Context: checker.Context{Principal: "ada"}, Access: checker.Use, Type: "skill", ID: "purge"})
	if !strings.Contains(d.Reason, "data:delete") || d.Source != "wipe/SKILL.md:3" {
		t.Errorf("got %+v", d)
	}
}

func TestRolesOfAWorldAbove(t *testing.T) {
	path := filepath.Join(testkit.Tree(t, team(files{"pkg/" + top: "include: [../" + top + "]"})), "pkg", top)
	walked := open(t, path)
	expect(t, walked, "principal#ada skill#post")
	w, _ := try(t, path, world.Options{NoWalk: true, TreeFiles: walked.TreeFiles})
	equal(t, walked.Inputs, w.Inputs)
}

func TestRoleErrors(t *testing.T) {
	for _, c := range [][3]string{
		{"x/SOUL.md", front("acc: {role: wroker}"), `x/SOUL.md:2:13 unknown role "wroker"; did you mean "worker"?`},
		{"x/SOUL.md", front("acc: {capabilities: [data:read]}"), `needs "role"`},
		{"x/SOUL.md", front("acc: {role: guest, deneid: [a:b]}"), `did you mean "denied"?`},
		{"x/SOUL.md", front("acc: {role: guest, parent: eve}"), "unknown parent"},
		{"ada/SOUL.md", front("acc: {role: guest, parent: bo}"), "helper/SOUL.md:3:61 cycle of parents: ada -> bo -> ada"},
		{"x/SKILL.md", front("acc: {required: [data]}"), `x/SKILL.md:2:18 malformed capability "data"`},
		{"x/SKILL.md", front("name: post"), "duplicate id"},
		{"x/SKILL.md", front("description: a: b\nacc: {required: [a:b]}"), "invalid YAML"},
		{"x/SKILL.md", front("metadata:\n  vendor:\n    acc: {required: [a:b]}"), "would have no effect"},
		{"x/SKILL.md", front("metadata: {ACC: '{required: [a:b]}'}"), "would have no effect"},
		{"x/SKILL.md", front("metadata:\n  acc: social:write"), "must be a mapping"},
		{"x/SKILL.md", front("metadata:\n  acc.requires: a:b"), `did you mean "required"?`},
		{"x/SKILL.md", front("acc: {}\nmetadata: {acc: {}}"), "two `acc` blocks"},
		{"x/SKILL.md", front("acc: {risk_level: low}"), `unknown key "risk_level"`},
		{"x/SKILL.md", front("acc: {optional: [data.read]}"), "malformed capability"},
		{"x/SOUL.md", front("acc: {role: guest, parent: chief:kim}"), `unknown role "chief"`},
		{"x/SOUL.md", front("acc: {role: guest, constraints: {max_tokens: 5}}"), `unknown key "max_tokens"`},
		{"x/SOUL.md", front("acc: {role: guest, constraints: {max_spawn_depth: -1}}"), "whole number"},
		{"x/SOUL.md", front("acc: {role: guest, constraints: {rate_limits: {a:b: 3/moon}}}"), "malformed rate"},
		{"ada/SOUL.md", front("acc: {role: agent, constraints: {max_spawn_depth: 0}}"), "can have no sub-agents"},
		{"RBAC.md", "# Roles\r| Capability | Role |\r|-|-|\r", "lone carriage return"},
		{"ada/AGENT.md", front("acc: {role: admin}"), "duplicate id"},
		{"RBAC.md", "# Who may do what\n\nAgents may only read.\n", `unknown role "agent"`},
		{"x/SKILL.md", front("{acc: {required: [a]}}"), "malformed capability"},
		{"x/SKILL.md", front("ACC: {required: [a:b]}"), "would have no effect"},
		{"x/SKILL.md", "---\nacc: {required: [a:b]}\n", "never closed"},
		{"x/SKILL.md", "# Title\n---\nacc: {required: [a:b]}\n---\n", "outside the front matter"},
		{"x/SKILL.md", "```yaml\n---\nacc: {required: [a:b]}\n---\n```", "outside the front matter"},
		{"x/SKILL.md", "---\racc:\r  required: [a:b]\r---\r", "lone carriage return"},
		{"x/SKILL.md", front("acc.required: [a:b]"), "would have no effect"},
		{"x/SKILL.md", "-\x00-\x00-\x00\n\x00", "not UTF-8"},
		{"RBAC.md", front("acc: {}"), `needs "roles"`},
		{top, "discover: [{matcher: acc}]\nentities: [{type: principal, id: x, attributes: {capabilities: '*'}}]", "cannot be set"},
	} {
		t.Run(c[2], func(t *testing.T) {
			_, diags := try(t, filepath.Join(testkit.Tree(t, team(files{c[0]: c[1]})), top), world.Options{})
			if got := show(diags); !diags.HasErrors() || !strings.Contains(got, c[2]) {
				t.Errorf("got:\n%s", got)
			}
		})
	}
}

func TestTheWordAccIsNoBlock(t *testing.T) {
	for _, text := range []string{
		"# Train\n\nAcc:\n- 98%\n",
		"Start the fold with {acc: {}}.\n",
		front("description: |\n  Reports loss, acc: [0, 1]"),
	} {
		expect(t, load(t, team(files{"x/SKILL.md": text})), "skill#x")
	}
}

func TestAWorktreeDeclaresNothingButASubmoduleDoes(t *testing.T) {
	expect(t, load(t, team(files{
		"trees/a/.git": "gitdir: /repo/.git/worktrees/a\n", "trees/a/ada/SOUL.md": front("acc: {role: admin}"), "trees/a/new/SKILL.md": "",
		"lib/.git": "gitdir: /repo/.git/worktrees/b/modules/lib\n", "lib/shared/SKILL.md": "",
	})), "principal#ada !skill#new skill#shared")
}
