package worldpath

import "testing"

func TestWithDrive(t *testing.T) {
	for path, want := range map[string]string{
		"/c:/shop/a": `C:\shop\a`, "/c/shop": `C:\shop`, "/D:": `D:\`, "/c": `C:\`,
		"/cd/x": "/cd/x", "/c:x": "/c:x", "/1/x": "/1/x", "c/x": "c/x", "/": "/",
	} {
		if got := withDrive(path); got != want {
			t.Errorf("withDrive(%q) = %q, want %q", path, got, want)
		}
	}
}
