package toolchain

import (
	"os"
	"path"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A confined command builds into the project's own cache, and nothing on the
// host ever reads that. What the host has already is copied there on first use.

// A cache is where one tool keeps downloads or build results.
type cache struct {
	// name is its folder in the project's cache. XDG_CACHE_HOME is "xdg" there.
	name string
	// host is where the host has it. See [finder.locate].
	host string
	// variable, if any, tells the tool where it is.
	variable string
	// linked says that the tool writes the cache's path into what it builds. The cache
	// then keeps the host's path, as a link, so that builds inside and outside agree.
	linked bool
	// inHome, if any, is where the tool looks for it inside when no variable can tell it.
	inHome string
	// entries are patterns for what may be copied from the host's. A folder is
	// copied whole. A pattern that ends in "/**" stands for each file beneath.
	entries string
	// private, if any, reports whether a file of the host's must not be copied.
	private func(file *os.File, size int64) bool
}

func underXDG(name string) string { return "$XDG_CACHE_HOME/" + name + " ~/.cache/" + name }

var caches = []cache{
	{name: "xdg/go-build", host: "$GOCACHE " + underXDG("go-build"), entries: "??/*-[ad]", private: isTestOutput},
	{
		name: "go-mod", host: "$GOMODCACHE $GOPATH/pkg/mod ~/go/pkg/mod", variable: "GOMODCACHE", linked: true,
		entries: "cache/download/** *@v* */*@v* */*/*@v* */*/*/*@v* */*/*/*/*@v* */*/*/*/*/*@v* */*/*/*/*/*/*@v* */*/*/*/*/*/*/*@v*",
	},
	{name: "npm", host: "$npm_config_cache $NPM_CONFIG_CACHE ~/.npm", variable: "npm_config_cache", entries: "_cacache/index-v5/** _cacache/content-v2/**", private: isSignedInRequest},
	{name: "pnpm", host: "$PNPM_HOME/store $XDG_DATA_HOME/pnpm/store ~/.local/share/pnpm/store", linked: true, entries: "v*/files/** v*/index/**"},
	{name: "xdg/pnpm", host: underXDG("pnpm"), entries: "metadata*/**"},
	{name: "xdg/yarn", host: "$YARN_CACHE_FOLDER " + underXDG("yarn"), entries: "v6/npm-*"},
	{name: "yarn", host: "~/.yarn/berry/cache", linked: true, entries: "*.zip"},
	{name: "bun", host: "$BUN_INSTALL_CACHE_DIR ~/.bun/install/cache", variable: "BUN_INSTALL_CACHE_DIR", entries: "[^@]*@* @*/*@* *.npm"},
	{name: "xdg/node", host: underXDG("node"), entries: "corepack/lastKnownGood.json corepack/v1/*/*"},
	{name: "xdg/node-gyp", host: underXDG("node-gyp"), entries: "*"},
	{name: "xdg/ms-playwright", host: underXDG("ms-playwright"), entries: "*-[0-9]*"},
	{name: "xdg/pip", host: "$PIP_CACHE_DIR " + underXDG("pip"), entries: "http/** http-v2/** wheels/*/*/*/*", private: isSignedInRequest},
	{name: "xdg/uv", host: "$UV_CACHE_DIR " + underXDG("uv"), entries: "archive-v*/* simple-v*/** wheels-v*/pypi/* wheels-v*/index/*/*", private: isSignedInRequest},
	{name: "cargo/registry", host: "$CARGO_HOME/registry ~/.cargo/registry", inHome: ".cargo/registry", entries: "cache/** index/*/config.json index/*/.cache/**"},
	{name: "cargo/git", host: "$CARGO_HOME/git ~/.cargo/git", inHome: ".cargo/git", entries: "db/*"},
	{name: "maven", host: "~/.m2/repository", inHome: ".m2/repository", entries: "*/**"},
	{
		name: "gradle", host: "$GRADLE_USER_HOME ~/.gradle", variable: "GRADLE_USER_HOME",
		entries: "wrapper/dists/* caches/modules-2/metadata-* caches/modules-2/files-*/*/*/*",
	},
	{name: "nuget", host: "$NUGET_PACKAGES ~/.nuget/packages", variable: "NUGET_PACKAGES", linked: true, entries: "*/*"},
	{name: "xdg/ccache", host: "$CCACHE_DIR " + underXDG("ccache"), entries: "?/?/*[MR]"},
}

// cargoLocks guard cargo's cache, so they must be shared as widely as it is.
var cargoLocks = []string{".package-cache", ".package-cache-mutate"}

// A sharedCache is one that the host has too.
type sharedCache struct {
	*cache
	// from is the real path of the host's.
	from string
}

// placeCaches points each tool at the project's own cache.
func (f *finder) placeCaches() {
	if f.Cache == "" {
		return
	}
	f.readGoPlaces()
	f.env["XDG_CACHE_HOME"] = f.Cache + "/xdg"
	for i := range caches {
		c := &caches[i]
		host := f.locate(c.host)
		// The user keeps this one in the project, where the policy governs it.
		if c.variable != "" && worldpath.Within(host, f.Root) && !worldpath.Within(f.Home, f.Root) {
			f.env[c.variable] = host
			continue
		}
		at := f.resolve(host)
		if at.isDir && !f.throughRoot(at) {
			f.shared = append(f.shared, sharedCache{c, at.realPath})
		}
		f.placeCache(c, host)
	}
	if f.links[f.inHome(".cargo/registry")] != "" {
		for _, lock := range cargoLocks {
			f.links[f.inHome(".cargo/"+lock)] = f.Cache + "/cargo/" + lock
		}
	}
}

// placeCache makes a tool find one cache. host is where the host has it, or would.
func (f *finder) placeCache(c *cache, host string) {
	inside, link := f.Cache+"/"+c.name, ""
	switch {
	case c.inHome != "":
		link = f.inHome(c.inHome)
	case c.linked:
		link = host
	}
	if realPath, ok := f.placeForLink(link); ok && f.makeCache(c.name) {
		f.links[realPath], inside = inside, link
	}
	if c.variable != "" {
		f.env[c.variable] = inside
	}
	if c.name == "pnpm" {
		// Left alone, pnpm would move its store into the project, since it cannot hard-link across mounts.
		f.homeFiles[".config/pnpm/rc"] = []byte("store-dir=" + inside + "\n")
		f.env["pnpm_config_store_dir"] = inside
	}
}

// placeForLink returns where a new link must stand for a path to lead to it.
// None can stand in a folder that comes from the host.
func (f *finder) placeForLink(name string) (string, bool) {
	if name == "" {
		return "", false
	}
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if at := f.resolve(dir); at.isDir {
			f.keepLinks(at)
			name = at.realPath + name[len(dir):]
			break
		}
	}
	return name, !f.provided(name) && !worldpath.WithinAny(name, f.folders)
}

// makeCache makes a folder for a link to lead to. A confined command may have left links on the way.
func (f *finder) makeCache(name string) bool {
	if f.exists(f.Cache + "/" + name) {
		return true
	}
	root, err := os.OpenRoot(f.Cache)
	if err != nil {
		return false
	}
	defer root.Close()
	return root.MkdirAll(name, 0o700) == nil
}

// readGoPlaces adds to the host's environment what `go env -w` says of Go's caches.
func (f *finder) readGoPlaces() {
	for line := range strings.Lines(string(f.hostSettings(f.locate(goSettings)))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if matchesAny("GOCACHE GOMODCACHE GOPATH", name) && f.host[name] == "" {
			f.host[name] = value
		}
	}
	f.host["GOPATH"], _, _ = strings.Cut(f.host["GOPATH"], ":")
}
