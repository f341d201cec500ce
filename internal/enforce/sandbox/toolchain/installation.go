package toolchain

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// An installation is a folder such as ~/.cargo or /opt/conda. Credentials often
// lie at its top, beside the programs, so only the parts that are named here show.

// commonParts are what programs of any kind are made of.
const commonParts = "bin sbin lib lib32 lib64 libexec include share"

// A kind is a sort of installation that has further parts.
type kind struct {
	// marker is a path that only this kind has, and parts are patterns for the names at its top.
	marker, parts string
	// nested are paths further down.
	nested string
	// selfContained says that no link among its programs leads out of it.
	selfContained bool
	// whole says that it is unpacked from one archive and never written to.
	whole bool
	// vague says that a project may well have a folder with the marker's name.
	vague bool
}

var kinds = []kind{
	{marker: "pkg/tool", whole: true, selfContained: true},    // Go
	{marker: "lib/modules", whole: true, selfContained: true}, // Java 9 and later
	{marker: "jre/lib", whole: true, selfContained: true},
	{marker: "host/fxr", parts: "dotnet host packs sdk sdk-manifests shared templates"},
	{marker: "bin/m2.conf", parts: "boot", nested: "conf/logging"},
	{marker: "lib/node_modules"},
	{marker: "include/node"},
	{marker: "lib/rustlib"},
	{marker: "pyvenv.cfg", parts: "pyvenv.cfg"},
	{marker: "specifications", parts: "gems specifications extensions", vague: true},
	{marker: "conda-meta", parts: "ssl condabin compiler_compat go *-conda-*", nested: "etc/profile.d etc/fonts", selfContained: true},
	{marker: "Cellar", parts: "Cellar opt", nested: "etc/ca-certificates etc/openssl@3", selfContained: true},
	// pyenv, rbenv and their kin; asdf and mise.
	{marker: "shims", parts: "shims versions installs plugins version *env.d", vague: true},
	{marker: "installs", parts: "installs plugins", vague: true},
	{marker: "nvm.sh", parts: "nvm.sh nvm-exec alias versions"},
	{marker: "toolchains", parts: "toolchains settings.toml update-hashes", vague: true}, // rustup
	{marker: "bin/volta-shim", parts: "tools layout.v*"},
}

// versionFolders hold an installation for each version, at most versionDepth folders down.
const (
	versionFolders = "versions installs"
	versionDepth   = 2
)

// privateFiles are where an installation's own package manager keeps credentials.
var privateFiles = []string{"etc/npmrc", "etc/gemrc", "pip.conf", "conda-meta"}

// sharedFolders are those in the home folder where programs of every sort keep their data.
var sharedFolders = []string{".local/share", ".local/state", ".config", ".cache", "Desktop", "Documents", "Downloads"}

// isShared reports whether a folder holds much more than one installation.
func (f *finder) isShared(dir string) bool {
	if worldpath.Within(f.Root, dir) || dir == "/tmp" || dir == "/opt" || worldpath.Within(f.Cache, dir) {
		return true
	}
	for _, name := range []string{"XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"} {
		if worldpath.Within(f.host[name], dir) {
			return true
		}
	}
	return slices.ContainsFunc(sharedFolders, func(name string) bool { return worldpath.Within(f.inHome(name), dir) })
}

// add shows a real path inside.
func (f *finder) add(realPath string) {
	if !f.provided(realPath) && !f.isShared(realPath) {
		f.folders = append(f.folders, realPath)
	}
}

// kindsOf returns the kinds that a folder with some entries is of.
func (f *finder) kindsOf(prefix string, entries []fs.DirEntry) (found []kind) {
	for _, k := range kinds {
		first, _, _ := strings.Cut(k.marker, "/")
		listed := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == first })
		if listed && f.exists(prefix+"/"+k.marker) && (!k.whole || f.hasCompiler(prefix)) {
			found = append(found, k)
		}
	}
	return found
}

// hasCompiler tells Go and Java from a project that happens to have a folder with a marker's name.
func (f *finder) hasCompiler(prefix string) bool {
	return f.exists(prefix+"/bin/go") || f.exists(prefix+"/bin/java")
}

// isToolchain reports whether a folder is an installation of a known kind.
func (f *finder) isToolchain(prefix string) bool {
	isPython := func(e fs.DirEntry) bool {
		return matchesAny("python* pypy*", e.Name()) && f.exists(prefix+"/lib/"+e.Name()+"/os.py")
	}
	isPlain := func(k kind) bool { return !k.vague }
	return slices.ContainsFunc(f.kindsOf(prefix, list(prefix)), isPlain) || slices.ContainsFunc(list(prefix+"/lib"), isPython)
}

// addInstallation adds the parts of a folder that its programs need.
func (f *finder) addInstallation(prefix string) (selfContained bool) {
	selfContained, seen := f.seen[prefix]
	if seen || f.provided(prefix) || worldpath.WithinAny(prefix, f.folders) {
		return selfContained
	}
	f.seen[prefix] = false
	if f.isShared(prefix) {
		// `pip install --user` puts a program's packages here.
		if prefix == f.inHome(".local") && f.look(prefix+"/lib").mode.IsDir() {
			f.add(prefix + "/lib")
		}
		return false
	}
	entries, parts := list(prefix), commonParts
	for _, k := range f.kindsOf(prefix, entries) {
		if k.whole {
			f.add(prefix)
		}
		selfContained = selfContained || k.selfContained
		parts += " " + k.parts
		for name := range strings.FieldsSeq(k.nested) {
			f.addNamedPart(prefix + "/" + name)
		}
	}
	f.seen[prefix] = selfContained
	for _, e := range entries {
		switch part := prefix + "/" + e.Name(); {
		case !matchesAny(parts, e.Name()):
		case e.Name() == "bin" && e.IsDir() && parts == commonParts:
			// Nothing says that this is a toolchain, so it may be someone's own scripts.
			f.addPrograms(part)
		default:
			f.addNamedPart(part)
		}
	}
	f.addInterpreter(prefix)
	return selfContained
}

// addNamedPart adds one part of an installation, which may be a link such as lib64.
func (f *finder) addNamedPart(part string) {
	at := f.resolve(part)
	// A link that leads out of the installation to another name may lead anywhere.
	staysPart := worldpath.Within(at.realPath, path.Dir(part)) || path.Base(at.realPath) == path.Base(part)
	if at.realPath == "" || !staysPart || at.realPath == path.Dir(part) || f.throughRoot(at) {
		return
	}
	f.keepLinks(at)
	if matchesAny(versionFolders, path.Base(part)) {
		f.addPart(at.realPath, versionDepth)
	} else {
		f.add(at.realPath)
	}
}

// addPart adds a folder of installations: whole if none of them has a private
// file, since each mount costs time, and else one by one.
func (f *finder) addPart(dir string, depth int) {
	if !f.holdsPrivate(dir, depth) {
		f.add(dir)
		return
	}
	if f.exists(dir+"/bin") || depth == 0 {
		f.addInstallation(dir)
		return
	}
	for _, e := range list(dir) {
		if child := dir + "/" + e.Name(); e.IsDir() {
			f.addPart(child, depth-1)
		} else if e.Type()&fs.ModeSymlink != 0 {
			f.keepLinks(f.resolve(child))
		}
	}
}

func (f *finder) holdsPrivate(dir string, depth int) bool {
	if f.exists(dir+"/bin") || depth == 0 {
		return slices.ContainsFunc(privateFiles, func(name string) bool { return f.exists(dir + "/" + name) })
	}
	return slices.ContainsFunc(list(dir), func(e fs.DirEntry) bool { return e.IsDir() && f.holdsPrivate(dir+"/"+e.Name(), depth-1) })
}
