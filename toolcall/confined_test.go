package toolcall_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const confinedPolicy = `tool { allow: true; }
exec, network { allow: ask; }
@layer sandbox { task.confined exec { allow: true; } }
@layer last { exec#git:command(reset):flag(--hard), exec#echo:args("secret") { allow: false; } }
file { editable: true; }
file:glob("/ci/") { editable: ask; }
file:glob("/hr/"), file:glob("*.key") { visible: false; }
exec#git:command(push) { unconfined: ask; }
exec#gh:command(pr view) { unconfined: true; }
exec#sort { unconfined: false; }
exec#sudo { unconfined: true; }
`

var confined = checker.Context{Tool: "Bash", Task: []string{checker.Confined}}

func (f fixture) command(who checker.Context, text string) toolcall.Result {
	command, _ := json.Marshal(text)
	return f.Decide(toolcall.Call{Context: who, Args: map[string]json.RawMessage{"command": command}})
}

func TestConfinedCommands(t *testing.T) {
	f := newFixture(t, confinedPolicy, map[string]string{"docs/x.key": ""}, nil, toolcall.Options{})
	for want, commands := range map[checker.Verdict][]string{
		checker.Allow: {
			"./run.sh", "$TOOL x", `cat "$f"`, "source env/bin/activate && pytest", "PYTHONPATH=src pytest",
			"grep -r x .", "cat docs/*", "find . -type f | xargs wc -l", "cp -r docs out", "chmod -R u+w docs",
			`git "$SUB" --hard`, `curl "$URL"`, "tar xf a.txt", `cd "$X" && rm -rf y`,
			"cd $(mktemp -d); echo x > a.key", `cd "$X"; echo x > a.key`, "make; cd src; touch hr/x",
			"cat /proc/self/status /etc/os-release", "ls /usr/bin > /dev/shm/x",
		},
		checker.Ask:  {"echo x > ci/run.yml", "rm -rf ci", "curl https://api.test/", "tar xf a.txt -C ci", `echo "$X"`},
		checker.Deny: {"cat hr/pay.csv", "grep -r x hr", `git reset --hard "$REV"`, "rm -rf docs", "mv docs out", "touch /usr/x", `$TOOL; cat docs/x.key`},
	} {
		for _, command := range commands {
			if d := f.command(confined, command).Decision; d.Verdict != want {
				t.Errorf("%s: got %v about %v (%s), want %v", command, d.Verdict, d.Entity, d.Reason, want)
			}
		}
	}
	declared := slices.ContainsFunc(f.command(confined, "tar xf a.txt -C ci").Accesses, func(a toolcall.Access) bool {
		return a.Request.Open && a.Request.Access == checker.Write && a.Request.ID == "/ci/"
	})
	if !declared {
		t.Error("unpacking into a folder declares no open write beneath it")
	}
}

func TestPlacement(t *testing.T) {
	f := newFixture(t, confinedPolicy, nil, nil, toolcall.Options{})
	for command, want := range map[string]string{
		"go test ./... | tail": "deny",
		"git status":           "deny",
		"git push":             "ask",
		"cd src && timeout 9 git push 2>&1 | tail -3": "ask",
		"gh pr view 1 | jq .title | head":             "allow",
		"gh pr view 1; git push":                      "ask",
		"gh pr view 1; cat a.txt":                     "ask",
		"git add -A && git commit -m x && git push":   "ask",
		"gh pr view 1 | sort":                         "deny, split",
		"gh pr view 1 && ./run.sh":                    "deny, split",
		"gh pr view 1 | python3 -c 'print(1)'":        "deny, split",
		"gh pr view $(make n)":                        "deny, split",
		"bash run.sh; gh pr view":                     "deny, split",
		". ./run.sh; gh pr view":                      "deny, split",
		"$X; gh pr view":                              "deny, split",
		"sudo apt install jq | tail":                  "ask",
		"sudo sh -c 'make; make install'":             "ask",
		"sudo true; ./run.sh":                         "deny, split",
		"sudo true $(./run.sh)":                       "deny, split",
		"sudo ls | ./run.sh":                          "deny, split",
		"sudo sort":                                   "deny, split",
		"sudo $X":                                     "deny, split",
		"doas ./run.sh; gh pr view":                   "deny, split",
		"./gh pr view":                                "deny",
	} {
		result := f.command(confined, command)
		p := f.Placement(&result)
		got := p.Decision.Verdict.String()
		if p.Conflict != "" {
			got += ", split"
		}
		if got != want {
			t.Errorf("%s: got %s (%s), want %s", command, got, p.Decision.Reason, want)
		}
	}
}

func TestRunsUnseenCode(t *testing.T) {
	f := newFixture(t, testPolicy, nil, nil, toolcall.Options{})
	for command, want := range map[string]bool{
		"cat a.txt | sort": false, "git status": false, "go vet ./...": false, "bash -c 'ls src'": false,
		"npm test": true, "go test ./...": true, "bash run.sh": true, "other": true, "./cat a.txt": true, "cat $X": true, "timeout 5 make": true,
	} {
		if got := f.command(checker.Context{Tool: "Bash"}, command).RunsUnseenCode; got != want {
			t.Errorf("%s: got %v, want %v", command, got, want)
		}
	}
}
