// Package toolchain finds what a confined command needs from outside the world
// to do real work: the programs that it would run on the host, build caches, and
// the user's harmless settings. Call [Find] once for each run.
//
// It writes nothing outside the project's own cache, and never runs a program.
package toolchain

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Request describes one run. Its paths are real and absolute.
type Request struct {
	// Env is the host's environment.
	Env []string
	// Root is the world's root, Dir the working folder, and Home the user's home
	// folder, or "". Program is the command's first word.
	Root, Dir, Home, Program string
	// Cache is a folder that is private to the project, lasts between runs, and
	// is writable inside at this same path. With "", no cache lasts.
	Cache string
	// GitTop is the top of a checkout that holds the root, or "".
	GitTop string
}

// Found is what the sandbox adds for a run.
type Found struct {
	// Folders are real paths to mount read-only at their own paths. A few are
	// single files. None holds another, and none lies in the root or the system's folders.
	Folders []string
	// Concealed are files with credentials that lie in the system's folders, and must not show.
	Concealed []string
	// Links are the symbolic links on the way to them, with their targets.
	Links map[string]string
	// Env holds PATH, the toolchains' own variables, and those that place the caches.
	Env []string
	// HomeFiles are settings without their credentials, by path from the home folder.
	HomeFiles map[string][]byte

	// cache is [Request.Cache], and shared holds the host's caches from which [Found.Fill] copies.
	cache  string
	shared []sharedCache
}

// A finder collects the answer to one request.
type finder struct {
	Request
	// host is the host's environment, and env the one being made.
	host, env map[string]string
	folders   []string
	links     map[string]string
	homeFiles map[string][]byte
	shared    []sharedCache
	// steps remembers each path that has been looked at, and seen each installation.
	steps map[string]step
	seen  map[string]bool
}

// Find returns the toolchains, caches and settings for a run.
func Find(r Request) (Found, error) {
	if !filepath.IsAbs(r.Root) {
		return Found{}, fmt.Errorf("the world's root %q is not an absolute path", r.Root)
	}
	f := &finder{
		Request: r, host: map[string]string{}, env: map[string]string{}, links: map[string]string{},
		homeFiles: map[string][]byte{}, steps: map[string]step{}, seen: map[string]bool{},
	}
	for _, pair := range r.Env {
		name, value, _ := strings.Cut(pair, "=")
		f.host[name] = value
	}
	f.passVariables()
	f.findPrograms()
	f.spareRehash()
	f.carrySettings()
	f.carryGitSettings()
	f.reachGitTop()
	f.placeCaches()
	found := Found{Folders: worldpath.Outermost(f.folders), Links: f.links, HomeFiles: f.homeFiles, cache: r.Cache, shared: f.shared}
	// Container images keep Cargo's home, and so its token, under /usr/local.
	for _, name := range []string{f.locate("$CARGO_HOME/credentials.toml"), f.locate("$CARGO_HOME/credentials"), f.locate("$CARGO_HOME/config.toml"), "/usr/etc/npmrc"} {
		if worldpath.WithinAny(name, systemFolders) {
			found.Concealed = append(found.Concealed, name)
		}
	}
	// A link in a mounted folder is there already.
	maps.DeleteFunc(found.Links, func(link, _ string) bool { return worldpath.WithinAny(link, found.Folders) })
	for _, name := range slices.Sorted(maps.Keys(f.env)) {
		found.Env = append(found.Env, name+"="+f.env[name])
	}
	return found, nil
}
