package starter

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/project/importer"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// searchDepth is how many folders down a project's marker file is looked for.
	searchDepth = 2
	maxNpmrc    = 1 << 20
)

// Survey is what was found in a repository.
type Survey struct {
	// Ecosystems names the languages and build tools.
	Ecosystems []string
	// Settings names the files, of Claude Code or of projects in subfolders, whose rules were taken over, and Notes
	// says which of those rules were changed or left out.
	Settings []string
	Notes    diag.List

	packs []string
	// toolchains are the ids of Go's folders, where the pack does not expect them.
	toolchains []string
	// plainNpmrc says that the root's .npmrc holds only settings.
	plainNpmrc bool
	imported   importer.Imported
	// nestedRules repeat the policies of projects in subfolders.
	nestedRules []nestedRule
}

// Look surveys the repository in a folder.
func Look(dir string) (*Survey, error) {
	target, err := importer.TargetAt(dir)
	if err != nil {
		return nil, err
	}
	s, err := survey(dir, target)
	if err != nil {
		return nil, err
	}
	return s, s.findNested(dir, "")
}

// survey is [Look] without the policies in subfolders.
func survey(dir string, target importer.Target) (*Survey, error) {
	s := &Survey{packs: []string{"base", "secrets", "git", "github"}}
	if err := s.findEcosystems(dir, 0); err != nil {
		return nil, err
	}
	if slices.Contains(s.packs, "go") {
		s.findGo(target)
	}
	text, err := textfile.Bytes(filepath.Join(dir, ".npmrc"), maxNpmrc)
	s.plainNpmrc = err == nil && !holdsLogin(string(text))
	return s, s.takeOverSettings(target)
}

func (s *Survey) findEcosystems(dir string, depth int) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range ecosystems {
		if slices.Contains(s.Ecosystems, e.name) || !slices.ContainsFunc(entries, e.isMarker) {
			continue
		}
		s.Ecosystems = append(s.Ecosystems, e.name)
		if !slices.Contains(s.packs, e.pack) {
			s.packs = append(s.packs, e.pack)
		}
	}
	for _, entry := range entries {
		if depth == searchDepth || !mayHoldSources(entry) {
			continue
		}
		if err := s.findEcosystems(filepath.Join(dir, entry.Name()), depth+1); err != nil && !errors.Is(err, os.ErrPermission) {
			return err
		}
	}
	return nil
}

func (e ecosystem) isMarker(entry os.DirEntry) bool {
	return slices.ContainsFunc(strings.Fields(e.markers), func(marker string) bool {
		ok, _ := path.Match(marker, entry.Name()) // the markers are well-formed
		return ok
	})
}

func mayHoldSources(entry os.DirEntry) bool {
	others := []string{"node_modules", "vendor", "venv", "testdata", "target", "dist", "build"}
	return entry.IsDir() && entry.Name()[0] != '.' && !slices.Contains(others, entry.Name())
}

// holdsLogin says whether an .npmrc has a credential, and not just the name of a variable.
func holdsLogin(npmrc string) bool {
	for line := range strings.Lines(npmrc) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		isLogin := strings.Contains(key, "_auth") || strings.Contains(key, "_password") || strings.Contains(value, "@")
		if isLogin && !strings.Contains(value, "${") {
			return true
		}
	}
	return false
}

// findGo asks the go command where its modules and its own files are.
func (s *Survey) findGo(target importer.Target) {
	cmd := exec.Command("go", "env", "GOMODCACHE", "GOROOT")
	// Outside any module, so that a go.mod cannot make it fetch another toolchain.
	cmd.Dir, cmd.Env = os.TempDir(), append(os.Environ(), "GOTOOLCHAIN=local")
	out, _ := cmd.Output() // without Go, there is nothing to read
	disk := worldpath.New(target.Root, packs.Outside(), worldpath.Options{Home: target.Home})
	usual := []string{
		"/.home/go/pkg/mod/", "/.home/sdk/", "/.home/.asdf/", "/.home/.local/share/mise/",
		"/.outside/go/pkg/mod/", "/.outside/usr/", "/.outside/opt/homebrew/", "/.outside/nix/store/",
	}
	for line := range strings.Lines(string(out)) {
		at, err := disk.Resolve(strings.TrimSpace(line), true)
		if err != nil || !at.IsDir() || worldpath.Within(at.Path, target.Root) || worldpath.Within(target.Home, at.Path) {
			continue
		}
		id, _ := disk.ID(at.Path)
		if id != "" && !slices.ContainsFunc(usual, func(folder string) bool { return strings.HasPrefix(id+"/", folder) }) {
			s.toolchains = append(s.toolchains, id)
		}
	}
}

// takeOverSettings translates the project's rules for Claude Code.
func (s *Survey) takeOverSettings(target importer.Target) error {
	target.HasBase = true
	for _, name := range settingsNames() {
		source, _, err := textfile.Read(filepath.Join(target.Root, name), name, jsonc.MaxSize)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		// A file that does not parse may hold a denial, so the importer gets to report it.
		settings, err := jsonc.Parse(source.Text)
		if strings.TrimSpace(source.Text) == "" || (err == nil && !hasPermissions(settings.Find("/permissions"))) {
			continue
		}
		target.Personal, target.Mounts = strings.Contains(name, ".local."), s.imported.Mounts
		imported, notes := importer.ClaudeSettings(source, target)
		s.Notes = append(s.Notes, notes...)
		if imported.Policy != "" {
			s.imported.Policy += "\n/* From " + name + ". */\n" + imported.Policy
		}
		if imported.Policy != "" || len(imported.Mounts) > len(s.imported.Mounts) {
			s.Settings, s.imported.Mounts = append(s.Settings, name), imported.Mounts
		}
	}
	return nil
}

func hasPermissions(member *hujson.Value) bool { return member != nil && member.Value.Kind() != 'n' }
