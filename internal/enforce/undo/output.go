package undo

import (
	"path"
	"strings"
)

// IsOutput says whether a file is a dependency, a cache or what a build makes, and so
// is not worth keeping. The name alone seldom proves that, so git must ignore it too.
func IsOutput(id string, isIgnored func(id string) bool) bool {
	mayBeOutput := false
	switch path.Ext(id) {
	case ".o", ".a", ".so", ".dylib", ".obj", ".lib", ".dll", ".exe", ".pdb", ".pyc", ".pyo", ".class", ".jar", ".beam",
		".wasm", ".test", ".map", ".tsbuildinfo", ".log", ".pid", ".coverage", ".eslintcache", ".DS_Store":
		mayBeOutput = true
	}
	for name := range strings.SplitSeq(id, "/") {
		switch name {
		case "node_modules", "__pycache__", "site-packages":
			return true
		case "build", "dist", "target", "bin", "obj", "vendor", "coverage", "htmlcov", "_build", "deps", "Pods", "DerivedData",
			".venv", "venv", ".tox", ".nox", ".cache", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular",
			".gradle", ".build", ".dart_tool", ".zig-cache", ".hypothesis", ".pytest_cache", ".mypy_cache", ".ruff_cache":
			mayBeOutput = true
		default:
			mayBeOutput = mayBeOutput || strings.HasSuffix(name, ".egg-info") || strings.HasPrefix(name, "cmake-build-")
		}
	}
	// The id may be that of the folder itself, which a line such as "build/" is about.
	return mayBeOutput && (isIgnored(id) || isIgnored(id+"/a"))
}
