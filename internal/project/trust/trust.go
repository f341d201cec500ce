// Package trust keeps a policy that came with a clone from giving more than the
// defaults, until a person has accepted it. Call [Required] first.
package trust

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/format/secretsource"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// switchName is the file, in the person's configuration folder, that turns this on.
	// A flag on the user's hook would not reach a clone's own hook or MCP proxy.
	switchName = "govern-every-repository"
	switchText = "While this file is here, a repository's policy gives no more than umwelt's defaults until you run `umwelt trust` there.\n"

	recordVersion = 1
	maxFile       = 1 << 30
)

// Required reports whether the person has put every repository under umwelt.
func Required() bool { return len(userconfig.Find(userconfig.Personal(), switchName)) > 0 }

// Require turns [Required] on.
func Require() error {
	folders := userconfig.Personal()
	if len(folders) == 0 {
		return errors.New("there is no home folder for your settings; set HOME")
	}
	return write(filepath.Join(folders[0], switchName), []byte(switchText))
}

// Lift turns [Required] off. What has been trusted stays so.
func Lift() (err error) {
	for _, file := range userconfig.Find(userconfig.Personal(), switchName) {
		err = errors.Join(err, os.Remove(file))
	}
	return err
}

func write(file string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(file, data, 0o600)
}

// Policy is a compiled project, as a person is asked to trust it.
type Policy struct {
	// Files has the absolute paths of the world and the policies, and the variables.
	Files project.Options
	Table *checker.Table
	Root  string
}

// A record is what a person accepted of one project.
type record struct {
	Version int
	// Digests holds the SHA-256 of each file, by its path from the root.
	Digests map[string]string
}

// file returns where the policy's record is kept. The state folder is hidden from agents.
func (p Policy) file(state string) string {
	var names []string
	for _, file := range append([]string{p.Files.World}, p.Files.Policies...) {
		folder := filepath.Dir(file)
		if realPath, err := filepath.EvalSymlinks(folder); err == nil {
			folder = realPath
		}
		// A worktree with the same files needs no trust of its own.
		if main, ok := worldpath.InMainCheckout(folder); ok {
			folder = main
		}
		names = append(names, filepath.Join(folder, filepath.Base(file)))
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q", names, p.Files.Reading.Vars))
	return filepath.Join(state, "trusted", fmt.Sprintf("%x.json", key[:16]))
}

// Secrets returns where the value of each of the policy's secrets comes from, by its id.
func (p Policy) Secrets() map[string]secretsource.Source {
	sources := map[string]secretsource.Source{}
	for _, secret := range p.Table.Entities("secret") {
		source, _ := secret.Attribute("source")
		sources[secret.ID] = secretsource.Parse(source)
	}
	return sources
}

// digests covers the files that the table was built from, and the scripts that its secrets run.
func (p Policy) digests() map[string]string {
	digests := map[string]string{}
	for _, in := range p.Table.Inputs() {
		// A ceiling is the person's own, and a .gitignore changes too often to ask about.
		if !filepath.IsAbs(in.Path) && path.Base(in.Path) != ".gitignore" {
			digests[in.Path] = fmt.Sprintf("%x", in.SHA256)
		}
	}
	for _, source := range p.Secrets() {
		for _, script := range source.Scripts(p.Root) {
			// What lies elsewhere did not come with the repository.
			if rel, inside := worldpath.Rel(worldpath.Top(p.Root), script); inside {
				text, err := textfile.Bytes(script, maxFile)
				digests["script:"+filepath.ToSlash(rel)] = fmt.Sprintf("%x %t", sha256.Sum256(text), err == nil)
			}
		}
	}
	return digests
}

// Trusted reports whether a person has accepted the policy as it is now.
func (p Policy) Trusted(state string) bool {
	var accepted record
	text, err := os.ReadFile(p.file(state))
	if err != nil || json.Unmarshal(text, &accepted) != nil || accepted.Version != recordVersion {
		return false
	}
	// A hook's table may not have met all the role files yet, so it may have fewer.
	for name, digest := range p.digests() {
		if accepted.Digests[name] != digest {
			return false
		}
	}
	return true
}

// Accepting notes the policy as it is now, and returns the step that makes it trusted.
// So what changes while a person reads is not trusted with it.
func (p Policy) Accepting(state string) func() error {
	text, err := json.Marshal(record{recordVersion, p.digests()})
	return func() error {
		if err != nil {
			return err
		}
		return write(p.file(state), text)
	}
}

// Revoke forgets that the policy was accepted.
func (p Policy) Revoke(state string) error {
	if err := os.Remove(p.file(state)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
