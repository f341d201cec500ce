// Package snapshot is the stored form of a materialized world, in YAML or JSON.
package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"gopkg.in/yaml.v3"
)

// Version is the newest format. It adds to an outline what the agent may do;
// any other snapshot is still written as WorldVersion.
const (
	Version      = 2
	WorldVersion = 1
)

// MaxSize is the largest snapshot that is read, in bytes.
const MaxSize = 256 << 20

// maxYAML bounds the commas and lines of a snapshot in YAML.
const maxYAML = 2_000_000

// Level says how much a snapshot holds.
type Level string

// Only a Full snapshot can be read as a world.
const (
	Summary Level = "summary"
	Outline Level = "outline"
	Full    Level = "full"
)

// The ways in which an entity or a scope comes to be in a world.
const (
	Explicit   = "explicit"
	Discovered = "discovered"
	Projected  = "projected"
	Included   = "included"
)

// Snapshot is a whole stored world. Paths and ids start at the world's root.
type Snapshot struct {
	Version int   `json:"snapshot" yaml:"snapshot"`
	Level   Level `json:"level" yaml:"level"`
	// Views is the number of readings that the world has; zero stands for one.
	Views int `json:"views,omitempty" yaml:"views"`
	// Inputs are the files that the world was read from, the outermost first.
	Inputs []string `json:"inputs,omitempty" yaml:"inputs"`
	// Packs are the built-in packs that an outline's policy imports.
	Packs  []Pack  `json:"packs,omitempty" yaml:"packs"`
	Counts []Count `json:"counts,omitempty" yaml:"counts"`
	// Attributes are those that selectors may test.
	Attributes []Names `json:"attributes,omitempty" yaml:"attributes"`
	// Discoveries are the scopes that were enumerated. On replay they hold
	// nothing, and only give their classes to what a projection holds.
	Discoveries []Scope `json:"discoveries,omitempty" yaml:"discoveries"`
	Projections []Scope `json:"projections,omitempty" yaml:"projections"`
	// Ignores is there only where it decides the classes of a projected file.
	Ignores  []Ignore `json:"ignores,omitempty" yaml:"ignores"`
	Mounts   []Mount  `json:"mounts,omitempty" yaml:"mounts"`
	Fixed    []Fixed  `json:"fixed,omitempty" yaml:"fixed"`
	Rules    []Rule   `json:"rules,omitempty" yaml:"rules"`
	Entities []Entity `json:"entities,omitempty" yaml:"entities"`
}

// Count is the number of entities of a type.
type Count struct {
	Type  string `json:"type" yaml:"type"`
	Count int    `json:"count" yaml:"count"`
}

// Names are the names of a type's attributes.
type Names struct {
	Type  string   `json:"type" yaml:"type"`
	Names []string `json:"names" yaml:"names"`
}

// Facts are classes and attributes in one view.
type Facts struct {
	Classes    []string          `json:"classes,omitempty" yaml:"classes"`
	Attributes map[string]string `json:"attributes,omitempty" yaml:"attributes"`
}

// Entity is one entity, with its facts in the outermost world.
type Entity struct {
	Type string `json:"type" yaml:"type"`
	ID   string `json:"id" yaml:"id"`
	// Harness stands in an outline, without an ID, for all of a harness's tools.
	// Except holds those whose rights differ.
	Harness string      `json:"harness,omitempty" yaml:"harness"`
	Except  []Exception `json:"except,omitempty" yaml:"except"`
	Facts   `yaml:",inline"`
	Rights  `yaml:",inline"`
	// Views holds the facts in each further view, unless all are the same.
	Views     []Facts  `json:"views,omitempty" yaml:"views"`
	Described bool     `json:"described,omitempty" yaml:"described"`
	Args      []Arg    `json:"args,omitempty" yaml:"args"`
	Usage     []string `json:"usage,omitempty" yaml:"usage"`
	// Link is the id of the file that a symbolic link leads to.
	Link       string `json:"link,omitempty" yaml:"link"`
	Provenance string `json:"provenance,omitempty" yaml:"provenance"`
	// From is the file that brought the entity.
	From string `json:"from,omitempty" yaml:"from"`
}

// Arg is one effect of a tool's argument.
type Arg struct {
	Name   string `json:"name" yaml:"name"`
	Effect string `json:"effect" yaml:"effect"`
}

// Scope is a set of ids that exist by pattern.
type Scope struct {
	Type    string `json:"type" yaml:"type"`
	Pattern `yaml:",inline"`
	// Rights are those of what a projection holds and no rule names.
	Rights `yaml:",inline"`
	// Gitignore says that the files which git ignores are left out.
	Gitignore  bool     `json:"gitignore,omitempty" yaml:"gitignore"`
	Classes    []string `json:"classes,omitempty" yaml:"classes"`
	Views      []Facts  `json:"views,omitempty" yaml:"views"`
	Provenance string   `json:"provenance,omitempty" yaml:"provenance"`
	From       string   `json:"from,omitempty" yaml:"from"`
}

// Pattern spells a set of ids: those that match and are not excluded, are in
// all of And and in none of Not.
type Pattern struct {
	// Root is the id of the folder from which a file's globs start.
	Root string `json:"root,omitempty" yaml:"root"`
	// Up replaces Root if that folder lies above the world's root: it is the
	// root's path from there.
	Up string `json:"up,omitempty" yaml:"up"`
	// Match holds globs. With none, every id matches.
	Match   []string `json:"match,omitempty" yaml:"match"`
	Exclude []string `json:"exclude,omitempty" yaml:"exclude"`
	// NoGit leaves out all that is named .git, or lies beneath that.
	NoGit bool      `json:"nogit,omitempty" yaml:"nogit"`
	And   []Pattern `json:"and,omitempty" yaml:"and"`
	Not   []Pattern `json:"not,omitempty" yaml:"not"`
}

// Ignore is the lines of one .gitignore. Folder, which holds it, and Root, the
// world's, are paths from the highest folder whose .gitignore applies.
type Ignore struct {
	Folder string   `json:"folder,omitempty" yaml:"folder"`
	Root   string   `json:"root,omitempty" yaml:"root"`
	Lines  []string `json:"lines" yaml:"lines"`
}

// Mount places a folder at an id.
type Mount struct {
	At   string `json:"at" yaml:"at"`
	Root string `json:"root" yaml:"root"`
}

// Fixed is one selector and its clamps.
type Fixed struct {
	Selector string            `json:"selector" yaml:"selector"`
	Clamps   map[string]string `json:"clamps" yaml:"clamps"`
	// Down, Up, Apart and Mounts say where the selector's paths start from.
	Down      string   `json:"down,omitempty" yaml:"down"`
	Up        string   `json:"up,omitempty" yaml:"up"`
	Apart     bool     `json:"apart,omitempty" yaml:"apart"`
	Mounts    []string `json:"mounts,omitempty" yaml:"mounts"`
	Generated bool     `json:"generated,omitempty" yaml:"generated"`
	Guard     bool     `json:"guard,omitempty" yaml:"guard"`
	From      string   `json:"from,omitempty" yaml:"from"`
}

// Folder is the type of an outline's entry that gives the files beneath it their
// rights. A JSON list of entities starts with one that has none, which lets each
// real entry bring its own comma.
const Folder = "dir"

// Is reports whether a text is meant as a snapshot: its top level has the key
// "snapshot".
func Is(text string) bool {
	if isJSON(text) {
		decoder := json.NewDecoder(strings.NewReader(text))
		_, err := decoder.Token()
		for err == nil && decoder.More() {
			var key json.Token
			if key, err = decoder.Token(); key == "snapshot" {
				return true
			}
			err = errors.Join(err, decoder.Decode(new(json.RawMessage)))
		}
		return false
	}
	return strings.HasPrefix(text, "snapshot:") || strings.Contains(text, "\nsnapshot:")
}

func isJSON(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "{") }

// Parse reads a snapshot of any level.
func Parse(text string) (*Snapshot, error) {
	if !Is(text) {
		return nil, errors.New(`it has no "snapshot" key`)
	}
	s := &Snapshot{}
	err := decode(text, s)
	switch {
	case s.Version > Version:
		return nil, fmt.Errorf("its format is version %d, which is newer than this umwelt's %d", s.Version, Version)
	case err != nil:
		return nil, err
	case s.Version < 1:
		return nil, fmt.Errorf("%d is not a version", s.Version)
	case s.Level != Summary && s.Level != Outline && s.Level != Full:
		return nil, fmt.Errorf("unknown level %q", s.Level)
	}
	if len(s.Entities) > 0 && s.Entities[0].Type == Folder && s.Entities[0].May == "" {
		s.Entities = s.Entities[1:]
	}
	return s, nil
}

func decode(text string, s *Snapshot) error {
	var err, rest error
	if isJSON(text) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(s)
		_, rest = decoder.Token()
	} else if Crowded(text, maxYAML) {
		return fmt.Errorf("it has more than %d commas and lines, which is too many for YAML; use --format json", maxYAML)
	} else {
		decoder := yaml.NewDecoder(strings.NewReader(text))
		decoder.KnownFields(true)
		if err = decoder.Decode(s); err == nil {
			rest = decoder.Decode(&yaml.Node{})
		}
	}
	if err == nil && !errors.Is(rest, io.EOF) {
		return errors.New("more text follows its end")
	}
	return err
}

// Crowded reports whether YAML has more commas and lines than a limit. The
// parser takes some 200 bytes for each value, so this is asked before it runs.
func Crowded(text string, limit int) bool {
	return strings.Count(text, ",")+strings.Count(text, "\n") > limit
}
