package cascade

import (
	"crypto/sha256"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/world"
)

// packLayer holds the built-in packs. It comes before every other layer and
// rule, wherever they are imported, and no policy can spell its name.
var packLayer = Layer{Name: packs.Prefix + "packs", Position: 1}

// readPack reads the built-in pack that an @import names.
func (l *loader) readPack(name cssparse.Value) *policyFile {
	if file, known := l.files[name.Text]; known {
		return file
	}
	short := strings.TrimPrefix(name.Text, packs.Prefix)
	text, found := packs.Text(short)
	if !found {
		d := l.diags.Errorf(name.Span, "there is no built-in pack %q", short)
		l.offer(d, short, packs.Names, "the packs are "+strings.Join(packs.Names(), ", "))
		return nil
	}
	// All files are read before any statement is, so this is the first layer to be named.
	l.layers[packLayer.Name] = packLayer
	l.sheet.Packs = append(l.sheet.Packs, world.Input{Path: name.Text, SHA256: sha256.Sum256([]byte(text))})
	file := &policyFile{pack: true}
	l.files[name.Text] = file
	l.parse(file, &diag.Source{Name: name.Text, Text: text}, "", 0)
	return file
}

// importPack reads a pack's statements into a layer, once however often it is imported there.
func (l *loader) importPack(file *policyFile, layer Layer) {
	if file.layers == nil {
		file.layers = map[Layer]bool{}
	}
	if !file.layers[layer] {
		file.layers[layer] = true
		l.statements(file.tree.Nodes, place{file: file, into: &l.sheet.Rules, layer: layer})
	}
}
