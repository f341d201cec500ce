package toolchain

import (
	"cmp"
	"io/fs"
	"path"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// This file finds where programs are installed. The user chose PATH and the other
// variables, so those are believed. The project's files and the command's first
// word are the agent's, so they bring in only what is plainly a toolchain.

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// programFolders are the usual names of a folder that holds only programs.
const programFolders = "bin sbin .bin shims condabin libexec exe"

// maxLoosePrograms is the most entries that a folder on PATH with another name may have.
const maxLoosePrograms = 256

// installedAt lists the places of installations that PATH need not lead to. See [finder.locate].
var installedAt = []string{
	"$GOROOT", "$JAVA_HOME", "$M2_HOME", "$MAVEN_HOME", "$GRADLE_HOME", "$VIRTUAL_ENV", "$CONDA_PREFIX", "$DOTNET_ROOT", "$GEM_HOME", "$NVM_DIR",
	"$RUSTUP_HOME ~/.rustup", "$MISE_DATA_DIR $XDG_DATA_HOME/mise ~/.local/share/mise", "$ASDF_DATA_DIR ~/.asdf",
}

// storedAt lists folders that hold nothing but installations.
var storedAt = []string{"$UV_PYTHON_INSTALL_DIR $XDG_DATA_HOME/uv/python ~/.local/share/uv/python"}

// packageStores are readable by every user, and hold their programs' loaders and libraries.
var packageStores = []string{"/nix/store", "/gnu/store"}

// versionFiles choose a toolchain for all that is beneath their folder.
const versionFiles = ".python-version .ruby-version .node-version .nvmrc .java-version .go-version .tool-versions rust-toolchain rust-toolchain.toml"

// oftenLinked are the programs that installers link from /usr/bin, which is too large to list at each start.
const oftenLinked = "java node python python3 go"

func (f *finder) findPrograms() {
	for _, store := range packageStores {
		if f.look(store).mode.IsDir() {
			f.folders = append(f.folders, store)
		}
	}
	f.env["PATH"] = cmp.Or(f.host["PATH"], defaultPath)
	for dir := range strings.SplitSeq(f.env["PATH"], ":") {
		f.addProgramFolder(dir)
	}
	for name := range strings.FieldsSeq(oftenLinked) {
		f.addProgram(f.resolve("/usr/bin/" + name))
	}
	for _, places := range installedAt {
		if at, ok := f.chosenFolder(f.locate(places)); ok {
			f.addInstallation(at)
		}
	}
	for _, places := range storedAt {
		if at, ok := f.chosenFolder(f.locate(places)); ok && !f.provided(at) && !f.isShared(at) {
			f.addPart(at, versionDepth)
		}
	}
	for dir := range strings.SplitSeq(f.host["LD_LIBRARY_PATH"]+":"+f.host["PKG_CONFIG_PATH"], ":") {
		if !matchesAny("lib lib32 lib64 pkgconfig *-linux-gnu", path.Base(dir)) {
			continue
		}
		if at, ok := f.chosenFolder(dir); ok {
			f.add(at)
		}
	}
	f.addVersionFiles()
	f.addProjectEnvironments()
	f.addCommand()
}

// chosenFolder returns the real path of a folder that the user named, and keeps the links to it.
func (f *finder) chosenFolder(name string) (string, bool) {
	at := f.resolve(name)
	if !at.isDir || f.throughRoot(at) {
		return "", false
	}
	f.keepLinks(at)
	return at.realPath, true
}

// addProgramFolder adds a folder on PATH.
func (f *finder) addProgramFolder(name string) {
	// Under WSL, PATH holds Windows' own folders, whose programs cannot be confined.
	if len(name) > len("/mnt/c/") && strings.HasPrefix(name, "/mnt/") && name[len("/mnt/c")] == '/' {
		return
	}
	dir, ok := f.chosenFolder(name)
	if !ok || worldpath.Within(dir, f.Root) || worldpath.WithinAny(dir, packageStores) || f.seen[dir+"/"] {
		return
	}
	f.seen[dir+"/"] = true
	if f.provided(dir) && !worldpath.Within(dir, "/usr/local") {
		return
	}
	usual := matchesAny(programFolders, path.Base(dir))
	prefix := dir
	if usual {
		prefix = path.Dir(dir)
	}
	// A package manager's thousands of links all stay within its own folder.
	if selfContained := f.addInstallation(prefix); selfContained && usual {
		return
	}
	entries := list(dir)
	if !usual && len(entries) > maxLoosePrograms {
		return
	}
	whole := usual && f.addPrograms(dir)
	for _, e := range entries {
		program := path.Join(dir, e.Name())
		if e.Type()&fs.ModeSymlink != 0 {
			f.addProgram(f.resolve(program))
		} else if !whole && f.isProgram(program) {
			f.add(program)
		}
	}
}

// addPrograms adds a folder of programs: whole, unless someone keeps settings or keys in it too.
func (f *finder) addPrograms(dir string) (whole bool) {
	if worldpath.WithinAny(dir, f.folders) || f.provided(dir) {
		return true
	}
	entries := list(dir)
	whole = !f.isShared(dir)
	for _, e := range entries {
		whole = whole && !looksPrivate(e.Name())
	}
	if whole {
		f.add(dir)
		return true
	}
	for _, e := range entries {
		if program := path.Join(dir, e.Name()); f.isProgram(program) {
			f.add(program)
		}
	}
	return false
}

// looksPrivate reports whether a name among programs may be that of settings or a key.
func looksPrivate(name string) bool {
	switch path.Ext(name) {
	case ".env", ".pem", ".key", ".token", ".json", ".toml", ".yml", ".yaml", ".txt", ".ini":
		return true
	}
	// pyenv keeps the pattern for its shims beside them.
	isDotFile := name[0] == '.' && !strings.HasSuffix(name, "-shim")
	return isDotFile || strings.HasPrefix(name, "id_") || name == "credentials" || name == "secrets" || name == "token"
}

func (f *finder) isProgram(realPath string) bool {
	mode := f.look(realPath).mode
	return mode.IsRegular() && mode&0o111 != 0 && !looksPrivate(path.Base(realPath))
}

// addProgram adds what a link among the user's programs leads to.
func (f *finder) addProgram(at place) {
	if at.realPath == "" || f.throughRoot(at) || !f.isProgram(at.realPath) {
		return
	}
	f.keepLinks(at)
	if f.provided(at.realPath) || worldpath.WithinAny(at.realPath, f.folders) {
		return
	}
	// A Node package finds its dependencies in the outermost node_modules.
	if before, _, found := strings.Cut(at.realPath, "/node_modules/"); found {
		f.add(before + "/node_modules")
		return
	}
	f.add(at.realPath)
	f.addInstallation(prefixOf(at.realPath))
}

// prefixOf returns the folder in which a program is installed.
func prefixOf(program string) string {
	dir := path.Dir(program)
	if matchesAny(programFolders, path.Base(dir)) {
		return path.Dir(dir)
	}
	return dir
}

// addToolchainOf adds the installation of a program that the agent may have
// chosen, if it is of a known kind. Another project's bin and lib are not.
func (f *finder) addToolchainOf(program string) {
	at := f.resolve(program)
	if at.realPath == "" || !f.isProgram(at.realPath) {
		return
	}
	prefix := prefixOf(at.realPath)
	if f.provided(prefix) || worldpath.WithinAny(prefix, f.folders) || f.isToolchain(prefix) {
		f.keepLinks(at)
		f.addInstallation(prefix)
	}
}

func (f *finder) addCommand() {
	if !strings.Contains(f.Program, "/") {
		return
	}
	program := f.Program
	if !path.IsAbs(program) {
		program = f.Dir + "/" + program
	}
	f.addToolchainOf(program)
	f.addInterpreter(prefixOf(program))
}

// addInterpreter adds the Python of a virtual environment, if a folder is one.
func (f *finder) addInterpreter(dir string) {
	if !f.exists(dir + "/pyvenv.cfg") {
		return
	}
	f.addToolchainOf(dir + "/bin/python")
	// An environment made with --copies finds its library by this line alone.
	for line := range strings.Lines(string(readSettings(dir + "/pyvenv.cfg"))) {
		if name, value, _ := strings.Cut(line, "="); strings.TrimSpace(name) == "home" {
			f.addToolchainOf(strings.TrimSpace(value) + "/python3")
		}
	}
}

// maxProjectFolders is how many of a folder's subfolders are tried as virtual environments.
const maxProjectFolders = 64

// addProjectEnvironments adds the interpreters of the virtual environments near
// the working folder and the root, since a script may activate any of them.
func (f *finder) addProjectEnvironments() {
	for dir := cmp.Or(f.Dir, f.Root); worldpath.Within(dir, f.Root) && dir != "/"; dir = path.Dir(dir) {
		f.addInterpreter(dir + "/.venv")
		f.addInterpreter(dir + "/venv")
		tried := 0
		for _, e := range list(dir) {
			if e.IsDir() && e.Name() != ".git" && tried < maxProjectFolders {
				tried++
				f.addInterpreter(dir + "/" + e.Name())
				f.addInterpreter(dir + "/" + e.Name() + "/.venv")
			}
		}
	}
	f.addInterpreter(path.Clean(f.host["VIRTUAL_ENV"]))
}

// addVersionFiles adds the files above the root that a version manager would find.
func (f *finder) addVersionFiles() {
	add := func(dir string) {
		for name := range strings.FieldsSeq(versionFiles) {
			at := f.resolve(dir + "/" + name)
			// One that is a link could lead to any file.
			if at.realPath != "" && !at.isDir && path.Base(at.realPath) == name {
				f.keepLinks(at)
				f.add(at.realPath)
			}
		}
	}
	for dir := path.Dir(f.Root); dir != "/"; dir = path.Dir(dir) {
		add(dir)
	}
	if f.Home != "" {
		add(f.Home)
	}
}
