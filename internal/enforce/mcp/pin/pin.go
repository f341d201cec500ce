// Package pin writes a server's tools into a world file, each with a digest of
// what the client is shown and a first guess at what its arguments touch.
package pin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	utf "golang.org/x/text/encoding/unicode"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
	"github.com/umwelt-policy/umwelt/world"
)

const (
	// maxWorld is the size in bytes of the largest world file, and maxName that of a tool's or an argument's name.
	maxWorld = 8 << 20
	maxName  = 256
)

// Tool is one of a server's tools, as a world holds it.
type Tool struct {
	Name, Digest string
	// Prose is what the model will read of the tool, for a person to read first.
	Prose string
	// Args is nil where what is built in says more than `args` could.
	Args []Arg
	// Server is the name by which a harness knows the tool's server, or "".
	Server string
}

// Arg is a guess at what an argument touches.
type Arg struct{ Name, Effect string }

// Change says what pinning did to one tool.
type Change struct {
	Tool
	// Was is the digest that the world held, or "".
	Was string
}

// Fetch starts a server and returns its tools. It calls none of them.
func Fetch(ctx context.Context, g *gate.Gate, target upstream.Target) ([]Tool, error) {
	// Some servers list a tool only to a client that could use it.
	client := mcp.NewClient(upstream.Self(), &mcp.ClientOptions{Capabilities: upstream.Capable()})
	server, err := target.Connect(ctx, g, upstream.Dial{Client: client})
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	listed, err := server.Tools(ctx)
	if err != nil {
		return nil, errors.New(g.Scrubber().String("cannot list the server's tools: " + target.Hide(err.Error())))
	}
	var tools []Tool
	seen := map[string]bool{}
	serverName := ServerName(".", target)
	if g.Scrubber().String(serverName) != serverName {
		serverName = "" // a secret on the command line must not reach the world file
	}
	for _, t := range listed.All() {
		if !writable(t.Name) || g.Scrubber().String(t.Name) != t.Name {
			fmt.Fprintf(target.Stderr, "umwelt: the tool %.80q is left out: a world cannot hold its name\n", g.Scrubber().String(t.Name))
			continue
		}
		if seen[t.Name] {
			return nil, fmt.Errorf("the server lists the tool %q twice, so it cannot be pinned", t.Name)
		}
		seen[t.Name] = true
		args := slices.DeleteFunc(guess(&t.Tool), func(a Arg) bool { return g.Scrubber().String(a.Name) != a.Name })
		if target.IsComponent {
			// Its paths are ids, and what it does with them is judged as it is done.
			args = withoutEffects(args)
		}
		tools = append(tools, Tool{Name: t.Name, Digest: t.Digest, Prose: g.Scrubber().String(prose(&t.Tool)), Args: args, Server: serverName})
	}
	return tools, nil
}

// prose returns a tool's description, and then each other text of more than a
// word: an instruction can as well stand in an argument's description or default.
func prose(t *mcp.Tool) string {
	var lines []string
	var walk func(place string, value any)
	walk = func(place string, value any) {
		switch v := value.(type) {
		case string:
			place = strings.TrimSuffix(place, ".description")
			if len(strings.Fields(v)) > 1 || strings.ContainsFunc(v, func(r rune) bool { return r > unicode.MaxASCII }) {
				lines = append(lines, fmt.Sprintf("- %s: %s", place, v))
			}
		case []any:
			for _, item := range v {
				walk(place, item)
			}
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				walk(place, key)
				walk(strings.TrimSuffix(place+"."+key, ".properties"), v[key])
			}
		}
	}
	walk("title", t.Title)
	if t.Annotations != nil && t.Annotations.Title != t.Title {
		walk("title", t.Annotations.Title)
	}
	walk("input", t.InputSchema)
	walk("output", t.OutputSchema)
	return strings.TrimSpace(t.Description + "\n" + strings.Join(lines, "\n"))
}

// writable reports whether a name means only itself in a world file.
func writable(name string) bool {
	odd := func(r rune) bool { return !unicode.IsPrint(r) || r == '{' || r == '*' }
	return name != "" && len(name) <= maxName && strings.TrimSpace(name) == name && !strings.ContainsFunc(name, odd)
}

// Write pins tools in a world file, which it makes if there is none. The file
// is replaced only by one that loads and still holds every tool that it held.
func Write(path string, reading world.Options, tools []Tool) ([]Change, error) {
	raw, err := textfile.Bytes(path, maxWorld)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	isNew := err != nil
	text, err := io.ReadAll(textfile.Decode(bytes.NewReader(raw)))
	if err != nil {
		return nil, err
	}
	edited, changes, err := edit(string(text), tools)
	if err != nil {
		return nil, fmt.Errorf("%s:%w; the file is unchanged", path, err)
	}
	if edited == string(text) {
		return nil, nil
	}
	data, err := encodeLike(raw, edited)
	if err != nil {
		return nil, err
	}
	var before []world.Entity
	if !isNew {
		if w, _, _ := world.Load(path, reading); w != nil { // its faults show in the draft too
			before = w.Listed("tool")
		}
	}
	if err := try(path, reading, data, before); err != nil {
		return nil, fmt.Errorf("cannot pin in %s: %w; the file is unchanged", path, err)
	}
	return changes, atomicfile.Write(path, data, 0o644)
}

// encodeLike encodes text as the file was.
func encodeLike(file []byte, text string) ([]byte, error) {
	switch {
	case bytes.HasPrefix(file, []byte("\xef\xbb\xbf")):
		text = "\ufeff" + text
	case bytes.HasPrefix(file, []byte("\xff\xfe")):
		return utf.UTF16(utf.LittleEndian, utf.UseBOM).NewEncoder().Bytes([]byte(text))
	case bytes.HasPrefix(file, []byte("\xfe\xff")):
		return utf.UTF16(utf.BigEndian, utf.UseBOM).NewEncoder().Bytes([]byte(text))
	}
	return []byte(text), nil
}

// try loads a draft beside the world, where its paths mean the same.
func try(path string, reading world.Options, data []byte, before []world.Entity) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".pin-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Close()); err != nil {
		return err
	}
	w, diags, err := world.Load(draft.Name(), reading)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(diags, func(d *diag.Diagnostic) bool { return d.Severity == diag.Error }); i >= 0 {
		return fmt.Errorf("it would then have an error: %s; if it includes a world, pin in that one with -w", diags[i].Message)
	}
	for _, e := range before {
		if _, kept := w.Entity("tool", e.ID); !kept {
			return fmt.Errorf("listing tools here would take away tool#%s, which it includes; pin in the included world with -w", e.ID)
		}
	}
	return nil
}

// withoutEffects says of each of a tool's own arguments that it touches nothing.
func withoutEffects(guessed []Arg) []Arg {
	for i, a := range guessed {
		name, _, _ := strings.Cut(a.Name, ".")
		guessed[i] = Arg{name, "none"}
	}
	return slices.Compact(guessed)
}
