package fsserver

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestAbsolute(t *testing.T) {
	root := testkit.Tree(t, map[string]string{"one/cafe\u0301/x": "", "two/deep/y": "", "one/\u212b": "", "one/A\u030a": ""})
	t.Setenv("HOME", root+"/home")
	folders := func() ([]string, error) { return []string{root + "/one", root + "/two/deep"}, nil }
	for given, want := range map[string]string{
		"":              "/one",
		"y":             "/one/y",
		"../deep/y":     "/two/deep/y",
		"../elsewhere":  "/elsewhere",
		"~/a/../b":      "/home/b",
		"caf\u00e9/new": "/one/cafe\u0301/new",
		root + "/x/..":  "",
		"\u00c5":        "ambiguous",
	} {
		one, _ := json.Marshal(given)
		args := map[string]json.RawMessage{"path": one, "paths": json.RawMessage("[" + string(one) + "]")}
		var path string
		var paths []string
		err := Absolute(args, folders)
		if want == "ambiguous" && err != nil {
			continue
		}
		if json.Unmarshal(args["path"], &path) != nil || json.Unmarshal(args["paths"], &paths) != nil || path != root+want || paths[0] != path {
			t.Errorf("%q: %s, %v; want %q", given, args, err, want)
		}
	}
}

func TestUnknownFormatsAndErrorsNameNothing(t *testing.T) {
	root := testkit.Tree(t, map[string]string{"secret": ""})
	for _, tool := range []string{"list_directory", "list_directory_with_sizes", "directory_tree", "search_files"} {
		if text, err := Filter(tool, root, "- secret", func(string) bool { return true }); err == nil {
			t.Errorf("%s passed %q", tool, text)
		}
	}
	if text := Failure(root, "EACCES: scandir '"+root+"/secret'"); strings.Contains(text, "secret") {
		t.Error(text)
	}
}

// FuzzFilter checks that no text from the server gets a hidden name through.
func FuzzFilter(f *testing.F) {
	root, err := filepath.EvalSymlinks(f.TempDir())
	for _, name := range []string{"open", "HIDDEN", "HIDDEN\n[FILE] open"} {
		if err != nil || os.WriteFile(filepath.Join(root, name), nil, 0o644) != nil {
			f.Fatal("cannot make the tree")
		}
	}
	f.Add("[FILE] HIDDEN\n[FILE] open\n\nCombined size: HIDDEN")
	f.Add(`[{"name":"HIDDEN/../open","type":"file"},{"name":"open","type":"HIDDEN","children":[{"name":"HIDDEN"}]}]`)
	f.Add("ROOT/open\nROOT/HIDDEN/../open\nROOT/open\nHIDDEN")
	f.Fuzz(func(t *testing.T, text string) {
		for _, tool := range []string{"list_directory", "list_directory_with_sizes", "directory_tree", "search_files"} {
			got, _ := Filter(tool, root, strings.ReplaceAll(text, "ROOT", root), func(path string) bool { return path == filepath.Join(root, "open") })
			if strings.Contains(got, "HIDDEN") {
				t.Errorf("%s: %q", tool, got)
			}
		}
	})
}
