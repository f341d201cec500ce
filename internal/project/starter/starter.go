// Package starter writes a first world and policy for a repository.
package starter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/gitignore"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

const (
	// searchDepth is how many folders down a project's marker file is looked for.
	searchDepth = 2
	// maxFolders keeps the world short.
	maxFolders = 30
	maxFile    = 1 << 20
)

// Survey is what was found in a repository.
type Survey struct {
	// Ecosystems names the languages and build tools.
	Ecosystems []string

	commands       []string
	fetched, built []string
	env            []string
	// litter is what tools leave in the root and in folders, those that git does not ignore.
	litter, folders []string
	toolchains      []toolchain
	// plainNpmrc excepts the root's .npmrc from the secrets if it only holds settings.
	plainNpmrc string
}

// A toolchain is a folder outside the repository that builds read.
type toolchain struct{ root, at string }

// Look surveys the repository in a folder.
func Look(dir string) (*Survey, error) {
	s := &Survey{litter: []string{".DS_Store"}}
	if err := s.look(dir, "."); err != nil {
		return nil, err
	}
	s.findFolders(dir)
	if text, err := textfile.Bytes(filepath.Join(dir, ".npmrc"), maxFile); err == nil && !bytes.Contains(text, []byte("_auth")) && !bytes.Contains(text, []byte("_password")) {
		s.plainNpmrc = `:not(:glob("/.npmrc"))`
	}
	if slices.Contains(s.Ecosystems, "Go") {
		s.findGo()
	}
	if slices.Contains(s.Ecosystems, "Rust") {
		s.addToolchain("~/.cargo/registry", "cargo-registry")
		s.addToolchain("~/.cargo/bin", "cargo-bin")
		s.addToolchain("~/.rustup", "rustup")
	}
	return s, nil
}

func add(list *[]string, items ...string) {
	for _, item := range items {
		if !slices.Contains(*list, item) {
			*list = append(*list, item)
		}
	}
}

func (s *Survey) look(root, dir string) error {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, e := range ecosystems {
		marks := func(entry os.DirEntry) bool {
			return slices.ContainsFunc(strings.Fields(e.markers), func(marker string) bool {
				ok, _ := path.Match(marker, entry.Name()) // the markers are well-formed
				return ok
			})
		}
		if !slices.ContainsFunc(entries, marks) {
			continue
		}
		if !slices.Contains(s.Ecosystems, e.name) {
			s.Ecosystems = append(s.Ecosystems, e.name)
			s.commands = append(s.commands, e.commands)
		}
		add(&s.litter, strings.Fields(e.litter)...)
		add(&s.env, strings.Fields(e.env)...)
		for _, name := range strings.Fields(e.fetched) {
			add(&s.fetched, path.Join(dir, name))
		}
		for _, name := range strings.Fields(e.built) {
			add(&s.built, path.Join(dir, name))
		}
	}
	if dir != "." && strings.Count(dir, "/")+1 == searchDepth {
		return nil
	}
	for _, entry := range entries {
		if sub := path.Join(dir, entry.Name()); entry.Name() != "testdata" && s.mayHoldSources(sub, entry) {
			if err := s.look(root, sub); err != nil && !errors.Is(err, os.ErrPermission) {
				return err
			}
		}
	}
	return nil
}

func (s *Survey) mayHoldSources(folder string, entry os.DirEntry) bool {
	name := entry.Name()
	// A name with template characters could not be written into a world.
	return entry.IsDir() && name[0] != '.' && name != "node_modules" && !strings.ContainsAny(name, "${}") && strconv.CanBackquote(name) &&
		!slices.Contains(s.fetched, folder) && !slices.Contains(s.built, folder)
}

// findFolders lists the root's folders of sources. Litter in an ignored one would bring that into sight.
func (s *Survey) findFolders(root string) {
	var ignores gitignore.Stack
	if source, _, err := textfile.Read(filepath.Join(root, ".gitignore"), ".gitignore", maxFile); err == nil {
		ignores = append(ignores, new(gitignore.Parser).Parse("", source, new(diag.List)))
	}
	entries, _ := os.ReadDir(root) // it has just been read
	for _, entry := range entries {
		if name := entry.Name(); s.mayHoldSources(name, entry) && !ignores.Ignores("", name, true) && len(s.folders) < maxFolders {
			s.folders = append(s.folders, glob.Escape(name))
		}
	}
}

// findGo asks the go command where its modules and its own files are.
func (s *Survey) findGo() {
	cmd := exec.Command("go", "env", "GOMODCACHE", "GOROOT")
	// Outside any module, so that a go.mod cannot make it fetch another toolchain.
	cmd.Dir, cmd.Env = os.TempDir(), append(os.Environ(), "GOTOOLCHAIN=local")
	out, _ := cmd.Output() // without Go, the usual place stands in
	modules, goroot, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	s.addToolchain(cmp.Or(strings.TrimSpace(modules), "~/go/pkg/mod"), "go-modules")
	if goroot != "" && !strings.HasPrefix(goroot, "/usr/") {
		s.addToolchain(goroot, "go")
	}
}

func (s *Survey) addToolchain(dir, name string) {
	if home, err := os.UserHomeDir(); err == nil {
		if rest, ok := strings.CutPrefix(dir, home+string(filepath.Separator)); ok {
			dir = "~/" + rest
		}
	}
	s.toolchains = append(s.toolchains, toolchain{filepath.ToSlash(dir), "/.toolchain/" + name})
}

// World returns the text of the world file.
func (s *Survey) World() string {
	var b strings.Builder
	b.WriteString(`# What exists for an agent here. The policy says what it may do.
harnesses: [` + strings.Join(harness.HookedNames(), ", ") + `]   # their built-in tools

discover:
  - {matcher: filesystem, root: "."}   # every file, but for .git and what git ignores
  # What tools leave among the sources. A command that crosses an absent file, such as grep -r, is refused.
`)
	patterns := strconv.Quote("/" + choice(s.litter))
	if len(s.folders) > 0 {
		patterns += ", " + strconv.Quote("/"+choice(s.folders)+"/**/"+choice(s.litter))
	}
	fmt.Fprintf(&b, "  - {matcher: filesystem, root: \".\", gitignore: false, include: [%s]}\n", patterns)
	b.WriteString(`
projections:
  # Any of these exists; the policy asks about those that it does not name.
  - {type: tool, match: "*"}
  - {type: skill, match: "*"}
  - {type: exec, match: "*"}
  - {type: network, match: "*"}
`)
	for _, folder := range harness.OwnFolders() {
		fmt.Fprintf(&b, "  # %s\n  - {type: file, root: %q, at: %s}\n", folder.Why, folder.Root, folder.At)
	}
	b.WriteString(`  # What lies outside this folder does not exist, not even /tmp. To lend a folder:
  # - {type: file, root: /tmp/scratch, at: /.scratch}
  # To use git inside the sandbox, add the next line, and make /.git/hooks/ and /.git/config "editable: ask".
  # - {type: file, root: .git}
`)
	if folders := slices.Concat(s.fetched, s.built); len(folders) > 0 {
		b.WriteString("  # Dependencies and build output, even where git ignores them.\n")
		for _, folder := range folders {
			fmt.Fprintf(&b, "  - {type: file, root: %q}\n", "./"+folder)
		}
	}
	if len(s.toolchains)+len(s.env) > 0 {
		b.WriteString("  # What builds need from outside the repository.\n")
	}
	for _, t := range s.toolchains {
		fmt.Fprintf(&b, "  - {type: file, root: %q, at: %s}\n", t.root, t.at)
	}
	if len(s.env) > 0 {
		fmt.Fprintf(&b, "  - {type: env, match: %q}\n", choice(s.env))
	}
	return b.String()
}

func choice(patterns []string) string {
	if len(patterns) == 1 {
		return patterns[0]
	}
	return "{" + strings.Join(patterns, ",") + "}"
}

// Policy returns the text of the policy.
func (s *Survey) Policy() string {
	var b strings.Builder
	b.WriteString(`/* What an agent may do here. A grant takes effect only where it is an exception
   to every denial that also matches. After a change, run: umwelt check */

/* Whatever is not named below needs a person's approval. */
tool, skill, exec, network { allow: ask; }

/* These tools are judged by the files, programs and hosts that they touch. */
tool.read, tool.write, tool.shell, tool.skill, tool.bookkeeping { allow: true; }
tool#WebFetch, tool#web_fetch, tool#Agent, tool#Task { allow: true; }

/* Sources are editable. Secrets are hidden. */
file { editable: true; }
file:glob("{.env,.env.*,*.env}"):not(:glob("*.{example,sample,template,dist}")),
file:glob("*.{pem,key,p12,pfx,jks,keystore,ppk,kdbx}"):not(:glob("**/{testdata,fixtures,node_modules,vendor,site-packages,.toolchain}/")),
file:glob("{id_rsa,id_dsa,id_ecdsa,id_ed25519,*.tfstate,credentials.json,service-account.json,secrets.{json,yml,yaml,toml}}"),
file:glob("{.netrc,_netrc,.pypirc,.pgpass,.git-credentials,.htpasswd,.vault-token,kubeconfig}"),
file:glob("{/secrets/,**/.ssh/,**/.aws/,**/.kube/config,**/.docker/config.json}"),
file:glob(".npmrc")` + s.plainNpmrc + ` {
  visible: false;
  reason: "it may hold secrets";
}

/* What runs on other machines, or without being asked for. */
file:glob("{/.github/workflows/,/.gitlab-ci.yml,/.circleci/,/.husky/,/.githooks/,/.pre-commit-config.yaml,.envrc}") { editable: ask; }
`)
	if len(s.fetched) > 0 {
		patterns := make([]string, len(s.fetched))
		for i, folder := range s.fetched {
			patterns[i] = "/" + glob.Escape(folder) + "/"
		}
		fmt.Fprintf(&b, "\n/* Dependencies are for reading. */\nfile:glob(%s) { editable: ask; }\n", cssparse.Quote(choice(patterns)))
	}
	if len(s.toolchains) > 0 {
		b.WriteString(`file:glob("/.toolchain/") { editable: false; }` + "\n")
	}
	b.WriteString(`
/* Everyday commands. The files that they name are judged by the rules above. */
exec:is(#cd, #pushd, #popd, #pwd, #echo, #printf, #true, #false, #test, #date, #sleep, #seq, #which, #type, #uname),
exec:is(#ls, #tree, #find, #du, #stat, #file, #basename, #dirname, #realpath, #readlink),
exec:is(#cat, #head, #tail, #nl, #wc, #grep, #rg, #diff, #cmp, #comm, #sort, #uniq, #cut, #tr, #awk, #jq),
exec:is(#sed, #tee, #mkdir, #touch, #cp, #mv, #rm, #rmdir, #chmod),
exec#git:is(:command(status), :command(diff), :command(log), :command(show), :command(blame), :command(grep)),
exec#git:is(:command(rev-parse), :command(rev-list), :command(merge-base), :command(ls-files), :command(stash list)),
exec#git:is(:args("branch"), :args("branch -a"), :args("branch --show-current"), :args("remote -v")),
exec#git:is(:command(add), :command(commit)) { allow: true; }
file[access="delete"] { ask-above: 25; }
`)
	if len(s.commands) > 0 {
		fmt.Fprintf(&b, "\n/* The usual commands of %s. They run code that the agent can edit;\n   to confine what that code does, install the hook with --sandbox. */\n", strings.Join(s.Ecosystems, ", "))
		for _, lines := range s.commands {
			b.WriteString(strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",\n") + " { allow: true; }\n")
		}
	}
	if len(s.env) > 0 {
		b.WriteString("env { allow: true; }\n")
	}
	return b.String()
}
