package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// A manager says which files a package manager changes, and with which subcommands.
type manager struct {
	// manifest is rewritten by the subcommands in edits, and by those in installs if they name a package.
	manifest, edits string
	// lock is rewritten, and folder is filled, by the subcommands in installs.
	lock, folder, installs string
}

func managerOf(name string) manager {
	const nodeEdits, nodeInstalls = "version init link unlink", "install add uninstall remove ci update up upgrade dedupe prune rebuild install-test install-ci-test"
	switch name {
	case "npm":
		return manager{"package.json", nodeEdits + " pkg.set pkg.delete pkg.fix audit.fix", "package-lock.json", "node_modules", nodeInstalls + " audit.fix"}
	case "pnpm":
		return manager{"package.json", nodeEdits + " pkg.set pkg.delete pkg.fix", "pnpm-lock.yaml", "node_modules", nodeInstalls}
	case "yarn":
		return manager{"package.json", nodeEdits, "yarn.lock", "node_modules", nodeInstalls}
	case "bun":
		return manager{"package.json", "init", "bun.lock", "node_modules", nodeInstalls}
	case "uv":
		return manager{"pyproject.toml", "init add remove", "uv.lock", ".venv", "add remove sync lock venv pip.install pip.uninstall pip.sync"}
	case "poetry":
		return manager{"pyproject.toml", "init add remove", "poetry.lock", ".venv", "add remove install sync lock update"}
	case "pip", "pip3":
		return manager{folder: ".venv", installs: "install uninstall"}
	case "cargo":
		return manager{"Cargo.toml", "add remove", "Cargo.lock", "", "add remove update generate-lockfile"}
	case "go":
		return manager{"go.mod", "get mod.tidy mod.edit mod.init", "go.sum", "", "get mod.tidy"}
	case "bundle":
		return manager{"Gemfile", "add remove", "Gemfile.lock", "", "add remove install update lock"}
	case "composer":
		return manager{"composer.json", "require remove", "composer.lock", "vendor", "require remove install update"}
	}
	return manager{}
}

// packages follows the files that a package manager changes without naming them.
func (c *call) packages() {
	for _, w := range c.values("--python") {
		// Unless it is a version, it is the program to run.
		if strings.Trim(strings.TrimPrefix(strings.TrimPrefix(w.text, "python"), "pypy"), "0123456789.<>=,@t") != "" || w.open {
			c.launch(c.st, []word{w}, stream{}, false)
		}
	}
	if c.name == "yarn" && slices.Equal(c.path, []string{"workspace"}) && len(c.operands) > 1 {
		c.run(append([]word{literal("yarn")}, c.operands[1:]...), true)
	}
	m, sub := managerOf(c.name), strings.Join(c.path, ".")
	if c.name == "yarn" && len(c.args) == 0 {
		sub = "install"
	}
	if sub == "vendor" || sub == "mod.vendor" {
		c.fills("vendor")
	}
	installs := inList(m.installs, sub)
	// With no operand, npm version only prints.
	edits := inList(m.edits, sub) && (sub != "version" || len(c.operands) > 0)
	namesPackages := installs && m.folder == "node_modules" && len(c.operands) > 0 && !c.has("--no-save")
	switch {
	case (!installs && !edits) || c.has("--dry-run") || c.st.dir == "":
		return
	case c.has("--global", "--system", "--user", "--break-system-packages") || c.has("--location"):
		c.unknown("%s changes packages outside the project", c.title())
		return
	case edits || namesPackages:
		c.emit(File{Access: checker.Write, Path: Path{Text: c.nearest(m.manifest)}})
	}
	keepsLock := strings.Contains(sub, "ci") || strings.HasPrefix(sub, "pip.") || c.has("--frozen-lockfile", "--immutable", "--frozen", "--locked", "--no-save")
	if m.lock != "" && (installs || sub == "version") && !keepsLock && sub != "venv" {
		// It is written only if it is out of date.
		c.emit(Mention{Path: c.nearest(m.lock), MayWrite: true, Output: true, Purpose: true})
	}
	// pip installs into the environment that it is part of, which may be elsewhere.
	isElsewhere := m.manifest == "" && !c.disk.exists(c.nearest(m.folder))
	if installs && m.folder != "" && !isElsewhere && sub != "lock" && !c.has("--package-lock-only", "--lockfile-only") {
		c.fills(m.folder)
	}
}

// fills emits the writes beneath a folder of packages.
func (c *call) fills(folder string) {
	if c.st.dir != "" {
		c.emit(File{Access: checker.Write, Path: Path{Text: c.nearest(folder) + "/", Open: true}, Folder: true, Purpose: true})
	}
}

// nearest returns the path of a name in the working folder, or in the nearest one above, within the root, that has it.
func (c *call) nearest(name string) string {
	for dir := path.Clean(c.st.dir); strings.HasPrefix(dir, c.env.Root) && dir != path.Dir(dir); dir = path.Dir(dir) {
		if c.disk.exists(joinPath(dir, name)) {
			return joinPath(dir, name)
		}
	}
	return joinPath(c.st.dir, name)
}

// packageSource follows a package that is named by its URL, its repository or its folder.
func (c *call) packageSource(w word) {
	// A name may come first, as in name@url and "name @ url".
	if i := strings.Index(w.text, "://"); i >= 0 {
		c.fetch(w.after(strings.LastIndexAny(w.text[:i], "@+ =")+1), "", true)
		return
	}
	for prefix, host := range map[string]string{"github:": "github.com", "gitlab:": "gitlab.com", "bitbucket:": "bitbucket.org", "gist:": "gist.github.com"} {
		if strings.HasPrefix(w.text, prefix) || strings.Contains(w.text, "@"+prefix) {
			c.connect("https", literal(host), "")
			return
		}
	}
	c.apply(usage.AnyRead, w)
}

// launchedPackage follows the package that npx or its kin fetch, and returns the program that it runs.
func (c *call) launchedPackage(w word) word {
	if strings.Contains(w.text, ":") {
		c.packageSource(w)
		return literal("package")
	}
	// The version is no part of the name, as in prettier@3 or ruff==0.4.
	if i := strings.IndexAny(w.text[min(1, len(w.text)):], "@="); i >= 0 && !w.loose {
		return literal(w.text[:i+1])
	}
	return w
}
