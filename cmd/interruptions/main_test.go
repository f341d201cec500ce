package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestCountsEachKindOfAnswer(t *testing.T) {
	testkit.Need(t, "git")
	dir := testkit.Tree(t, map[string]string{"calls.jsonl": `{"conversation":"a","tool":"Read","args":{"file_path":"$ROOT/go.mod"}}
{"conversation":"a","tool":"Bash","args":{"command":"cat go.mod"}}
{"conversation":"a","tool":"Bash","args":{"command":"cat .env"}}
{"conversation":"a","tool":"Read","args":{"file_path":"$HOME/notes.txt"}}
{"conversation":"a","tool":"Read","args":{"file_path":"$ROOT/../other/a.go"}}
`})
	t.Setenv("XDG_CACHE_HOME", dir)
	var out strings.Builder
	if err := run(options{umwelt: testkit.Binary(t)}, []string{filepath.Join(dir, "calls.jsonl")}, &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"2 of 4 calls interrupted (50.0%): 1 asked, 1 denied", "1 that name another checkout, of which 1 were"} {
		if strings.Count(out.String(), want) != 2 {
			t.Errorf("want %q for both settings, got:\n%s", want, &out)
		}
	}
}

func TestLearnsFromHalfOfTheConversations(t *testing.T) {
	testkit.Need(t, "git")
	dir := testkit.Tree(t, map[string]string{"calls.jsonl": `{"conversation":"b","tool":"Bash","args":{"command":"git status -s"}}
{"conversation":"a","tool":"Bash","args":{"command":"git status"}}
{"conversation":"b","tool":"Bash","args":{"command":"ls"}}
`})
	t.Setenv("XDG_CACHE_HOME", dir)
	var out strings.Builder
	if err := run(options{umwelt: testkit.Binary(t), learn: true}, []string{filepath.Join(dir, "calls.jsonl")}, &out); err != nil {
		t.Fatal(err)
	}
	// Only the held-out conversation has ls, so no rule may know of it.
	if want := "1 rules from 1 observed calls. Of 2 other calls, 2 asked before and 1 after: 50.0%"; strings.Count(out.String(), want) != 2 {
		t.Errorf("want %q for both settings, got:\n%s", want, &out)
	}
}
