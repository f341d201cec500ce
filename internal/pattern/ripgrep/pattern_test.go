package ripgrep

import "testing"

// FuzzGlob holds a glob to what it says of a file: what it brings back is
// searched, and one that only excludes brings nothing back.
func FuzzGlob(f *testing.F) {
	f.Add("*.{go,md}", "src", "a/b.go")
	f.Add("!/src/**", "/src", "é[")
	f.Fuzz(func(t *testing.T, glob, folder, file string) {
		keep, force := Search{Globs: []string{glob}, Folder: folder}.Filters()
		if force(file, false) && (!keep(file, false) || (len(glob) > 0 && glob[0] == '!')) {
			t.Errorf("%q brings back %q", glob, file)
		}
	})
}
