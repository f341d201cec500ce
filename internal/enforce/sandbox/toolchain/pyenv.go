package toolchain

import (
	"path"
	"strings"
)

// bashStart is a file that bash reads before a script, by its path from the home folder.
const bashStart = ".umwelt-bash-env"

// spareRehash keeps pyenv from renewing its shims after each `pip install`. They are
// read-only inside, and it would turn an installation that worked into a failure.
func (f *finder) spareRehash() {
	// A start file of the user's own is not replaced.
	if f.Home == "" || f.host["BASH_ENV"] != "" || !strings.Contains(f.env["PATH"], "pyenv/shims") {
		return
	}
	f.homeFiles[bashStart] = []byte("pyenv-rehash() { :; }\n")
	f.env["BASH_ENV"] = path.Join(f.Home, bashStart)
}
