package world_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/world"
)

// These inputs are our own, in the forms of the ACC specification and the Agent Skills format.

func roleTables(t testing.TB) string {
	text, err := os.ReadFile("testdata/rbac-tables.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func newsroom(rbac string, agents files) files {
	tree := files{top: "harnesses: [claude-code]\ndiscover: [{matcher: acc, root: .}]", "umwelt.umw": "skill, tool { allow: true; }"}
	if rbac != "" {
		tree["RBAC.md"] = rbac
	}
	for name, block := range agents {
		tree[name+"/SOUL.md"] = front("acc: " + block)
	}
	for _, capability := range strings.Fields("data:read data:write data:delete social:write social:dm infra:restart infra:provision") {
		_, name, _ := strings.Cut(strings.Replace(capability, "social:write", ":post", 1), ":")
		tree["skills/"+name+"/SKILL.md"] = front("acc: {required: [" + capability + "]}")
	}
	return tree
}

func use(principal, entityType, id string) *checker.Request {
	return &checker.Request{Context: checker.Context{Principal: principal, Enforces: checker.Counters}, Access: checker.Use, Type: entityType, ID: id}
}

// verdicts lists the skills that each principal may use, with a "?" where a person is asked.
func verdicts(t *testing.T, tree files) files {
	t.Helper()
	table, got := projecttest.Table(t, testkit.Tree(t, tree)), files{}
	for _, principal := range table.Entities("principal") {
		var usable []string
		for _, skill := range table.Entities("skill") {
			switch table.Check(use(principal.ID, "skill", skill.ID)).Verdict {
			case checker.Allow:
				usable = append(usable, skill.ID)
			case checker.Ask:
				usable = append(usable, skill.ID+"?")
			}
		}
		got[principal.ID] = strings.Join(usable, " ")
	}
	return got
}

func TestRolesInTables(t *testing.T) {
	agents := files{
		"own": "{role: owner}", "adm": "{role: admin}", "age": "{role: agent}", "wor": "{role: worker}", "rea": "{role: reader}", "gue": "{role: guest}",
		"hired": "{role: admin, parent: 'owner:kim'}", "capped": "{role: agent, parent: adm}", "last": "{role: reader, parent: wor}",
	}
	want := files{
		"own": "delete dm post provision read restart write", "adm": "delete dm? post read restart write", "age": "post read write",
		"wor": "read write", "rea": "read", "gue": "", "hired": "post read restart write", "capped": "read write", "last": "",
	}
	plain := roleTables(t)
	for name, text := range map[string]string{
		"as written":      plain,
		"from Windows":    "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"commented out":   strings.NewReplacer("```markdown\n", "<!-- once\n", "```\n", "-->\n", "| `social:*`", "<!-- | `*` | All | `guest` | -->\n| `social:*`").Replace(plain),
		"another word":    strings.Replace(plain, "## Explicit Denials", "## Forbidden", 1),
		"underlined":      strings.Replace(plain, "## Explicit Denials", "Explicit Denials\n---", 1),
		"a bold heading":  strings.Replace(plain, "## Explicit Denials", "**Explicit Denials:**", 1),
		"sub-headings":    strings.Replace(plain, "- `social:dm`", "### Sources\n\n**Mind**\n\n- `social:dm`", 1),
		"in brackets":     strings.Replace(plain, "— Admin only", "(Admin only)", 1),
		"no outer bars":   strings.NewReplacer("\n| ", "\n", " |\n", "\n", "\n|-", "\n-", "-|\n", "-\n").Replace(strings.ReplaceAll(plain, " |\n", "\n")),
		"bold, no quotes": strings.NewReplacer("`admin`", "**admin**", "`*`", `\*`, "`data:*`", "data:*", "| Role ", "| ROLE ").Replace(plain),
	} {
		t.Run(name, func(t *testing.T) { equal(t, want, verdicts(t, newsroom(text, agents))) })
	}
}

func TestADenialThatNamesARoleBindsAnyOther(t *testing.T) {
	const rbac = "| Role | Capabilities |\n|-|-|\n| admin | * |\n| Editor | data:* |\n| clerk | data:delete |\n\n" +
		"# Denials\n\n- data:delete: editor only\n- infra:* - Owner only\n\n| Role | Denied |\n|-|-|\n| Editor | data:write |\n"
	agents := files{"adm": "{role: admin}", "edi": "{role: Editor}", "cle": "{role: clerk}"}
	equal(t, files{"adm": "dm post read write", "edi": "delete read", "cle": ""}, verdicts(t, newsroom(rbac, agents)))
}

func TestTablesThatCannotBeEnforcedAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"| Max Delegation |", "| Working hours |", `RBAC.md:35:29 the column "Working hours" cannot be enforced`},
		{"| `data:read` |", "| `data.read.**` |", `malformed capability "data.read.**"`},
		{"| File a story | `worker`", "| File a story | `wroker`", `unknown role "wroker"`},
		{"| `reader` | — |", "| `reader` | `admin` |", "cycle of roles"},
		{"| The feeds |", "| The | feeds |", "more cells"},
		{"- `social:dm` —", "- Never `social:dm` —", `malformed capability "Never"`},
		{"- `infra:provision`", "| Capability | Role |\n|-|-|\n| `a:b` | `guest` |\n\n- `infra:provision`", "cannot be a table"},
		{"## Capabilities", "## Denied capabilities", "cannot be a table"},
		{"| File a story | `worker`", "| File a story | all but `guest`", "is not a list of roles"},
		{"| `social:*`", "\n| `social:*`", "this row is in no table"},
		{"```markdown", "    | Capability | Role |\n    |-|-|\n    | `*` | `guest` |\n\n```", "this row is in no table"},
		{"- `social:dm` —", "`social:dm` —", "social:dm is in no item"},
		{"whoever asks", "and so is\n  `infra:restart`.", "infra:restart is in no item"},
		{"`agent`, `worker` | `worker`", "`worker` | `worker`", "adm cannot spawn the role agent"},
	} {
		t.Run(c[2], func(t *testing.T) {
			tree := newsroom(strings.Replace(roleTables(t), c[0], c[1], 1), files{"adm": "{role: admin}", "sub": "{role: agent, parent: adm}"})
			_, diags := try(t, filepath.Join(testkit.Tree(t, tree), top), world.Options{})
			if got := show(diags); !diags.HasErrors() || !strings.Contains(got, c[2]) {
				t.Errorf("got:\n%s", got)
			}
		})
	}
}

const constrained = `
  role: agent
  parent: owner:kim
  capabilities:
    - data:*
    - social:write
  constraints:
    max_spawn_depth: 1
    require_approval:
      - data:delete
    rate_limits:
      social:write: 4/hour
      spawn:*: 9/day`

func TestConstraintsBindAnAgentAndItsSubAgents(t *testing.T) {
	tree := newsroom("", files{"ed": constrained, "sub": "{role: admin, parent: ed}", "free": "{role: agent}"})
	equal(t, files{"ed": "delete? post read write", "sub": "delete? post read write", "free": "delete dm post read write"}, verdicts(t, tree))

	table := projecttest.Table(t, testkit.Tree(t, tree))
	own, subs := table.Limits(use("ed", "skill", "post")), table.Limits(use("sub", "skill", "post"))
	if len(own) != 1 || own[0].Count != 4 || own[0].Per != time.Hour || own[0].CountedPer != checker.CountedPerAll {
		t.Fatalf("the limits are %+v", own)
	}
	equal(t, own[0].Counter, subs[0].Counter)
	equal(t, 0, len(table.Limits(use("free", "skill", "post")))+len(table.Limits(use("ed", "skill", "read"))))
	equal(t, 1, len(table.Limits(use("ed", "tool", "Agent"))))
	for principal, want := range map[string]checker.Verdict{"ed": checker.Allow, "sub": checker.Deny, "free": checker.Allow} {
		equal(t, want, table.Check(use(principal, "tool", "Agent")).Verdict)
	}

	// A world that includes this one cannot restate the agent without them.
	tree["base.yml"], tree["own/SOUL.md"] = "discover: [{matcher: acc, exclude: [/own/]}]", front("name: ed\nacc: {role: agent}")
	tree[top] = "include: [base.yml]\ndiscover: [{matcher: acc, exclude: [/ed/]}]"
	tree["umwelt.umw"] = "skill { allow: true; }"
	equal(t, "delete? post read write", verdicts(t, tree)["ed"])
}

func TestEveryPlaceForASkillsBlock(t *testing.T) {
	for name, head := range map[string]string{
		"at the top":   "acc:\n  required:\n    - data:read\n    - data:write\n  optional:\n    - infra:read # if it can\n  denied_roles:\n    - admin\n    - reader\n  scope: |\n    It files.",
		"in metadata":  "metadata:\n  author: x\n  acc:\n    required:\n      - data:read\n      - data:write\n    denied_roles: admin",
		"as a string":  "metadata:\n  acc: '{\"required\": [\"data:read\", \"data:write\"], \"denied_roles\": [\"admin\"]}'",
		"as text":      "metadata:\n  acc: |\n    required: data:read, data:write\n    denied_roles: [admin]",
		"as flat keys": "metadata:\n  acc.required: data:read data:write\n  acc-denied-roles: \"admin\"",
	} {
		t.Run(name, func(t *testing.T) {
			tree := files{
				top: "discover: [{matcher: acc, root: .}]", "umwelt.umw": "skill { allow: true; }",
				".claude/skills/file/SKILL.md": front("name: file\n" + head), ".agents/skills/file/SKILL.md": front("name: file"),
				"a/AGENT.md": front("acc: {role: agent}"), "a/SOUL.md": "# Only prose\n", "docs/AGENT.md": "# Not an agent\n",
				"b/IDENTITY.md": front("acc: {role: admin}"), "c/SOUL.md": front("acc: {role: worker}"), "d/SOUL.md": front("acc: {role: agent, parent: b}"),
			}
			equal(t, files{"a": "file", "b": "", "c": "", "d": ""}, verdicts(t, tree))
		})
	}
}

func TestWhatHasNoEffectIsReported(t *testing.T) {
	for want, more := range map[string]files{
		"does not get infra:restart": {"x/SOUL.md": front("acc: {role: worker, capabilities: [data:*, infra:restart]}")},
		`did you mean "guest"?`:      {"x/SKILL.md": front("acc: {denied_roles: [geust]}")},
		"tables are only prose":      {"RBAC.md": front("acc: {roles: {agent: {}, admin: {}}}") + roleTables(t)},
	} {
		_, diags := try(t, filepath.Join(testkit.Tree(t, team(more)), top), world.Options{})
		if got := show(diags); diags.HasErrors() || !strings.Contains(got, want) {
			t.Errorf("want %s, got:\n%s", want, got)
		}
	}
}

func FuzzRoleFiles(f *testing.F) {
	f.Add(roleTables(f), front("acc: "+constrained), front("metadata: {acc: '{required: a:b}', acc.scope: x}"))
	f.Add("a|capability\n-|-\n|\n# denial\n1. \n- *", "", "")
	f.Fuzz(func(t *testing.T, rbac, soul, skill string) {
		tree := files{top: "discover: [{matcher: acc}]", "RBAC.md": rbac, "a/SOUL.md": soul, "s/SKILL.md": skill}
		w, diags := try(t, filepath.Join(testkit.Tree(t, tree), top), world.Options{})
		if diags.HasErrors() {
			return
		}
		for _, role := range w.Listed("role") {
			if role.Span.Source.Name != "RBAC.md" {
				t.Errorf("the role %s does not come from RBAC.md", role.ID)
			}
		}
	})
}
