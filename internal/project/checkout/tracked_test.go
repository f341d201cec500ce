package checkout

import "testing"

func TestFollow(t *testing.T) {
	links := map[string]string{
		"a/file": "../b/x", "a/folder": "../b/c", "through": "a/folder/../y", "chain": "a/file",
		"loop": "loop", "up": "../x", "absolute": "/etc/passwd",
	}
	for name, want := range map[string]string{
		"plain/x": "plain/x", "a/file": "b/x", "a/folder/z": "b/c/z", "chain": "b/x",
		// As in the kernel, ".." starts from where a link leads.
		"through": "b/y",
		"loop":    "", "up": "", "absolute": "",
	} {
		if got := follow(name, links); got != want {
			t.Errorf("%s leads to %q, want %q", name, got, want)
		}
	}
}
