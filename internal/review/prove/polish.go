package prove

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

const (
	// maxFiles is how many of today's files are looked at for an example, and
	// maxTries how many of those that seem to fit are put to the whole formula.
	maxFiles = 200_000
	maxTries = 40
)

// todaysFiles lists the files of the sides, with hidden ones and the policy's own last.
func (s *Space) todaysFiles() []string {
	var usual, others []string
	seen := map[string]bool{}
	for _, side := range slices.Backward(s.Sides) {
		for f := range side.World.Files() {
			switch {
			case len(seen) >= maxFiles:
				return append(usual, others...)
			case f.Link != "" || seen[f.ID]:
			case strings.Contains(f.ID, "/.") || strings.HasSuffix(f.ID, ".umw") || strings.HasSuffix(f.ID, ".world.yml"):
				others = append(others, f.ID)
			default:
				usual = append(usual, f.ID)
			}
			seen[f.ID] = true
		}
	}
	return append(usual, others...)
}

// polish moves a model to values that a person would have chosen.
func (s *Space) polish(m *solve.Model, entityType string) {
	prefer := func(kind cascade.DimKind, texts ...string) { firstOf(m, s.variable(cascade.DimKey{Kind: kind}), texts) }
	s.dropContext(m)
	switch entityType {
	case "file":
		prefer(cascade.DimAccess, "read", "write", "delete")
	case "network":
		prefer(cascade.DimMethod, "GET", "POST", "PUT", "DELETE", "PATCH", "HEAD")
		prefer(cascade.DimScheme, "https", "http", "ssh")
		prefer(cascade.DimPort, "443", "80", "8080", "22")
		prefer(cascade.DimPath, "/")
	}
	s.polishID(m, Subject{Type: entityType})
	s.dropContext(m)
	for _, t := range s.Contexts {
		if of := (Subject{Type: t, Context: true}); m.Get(s.id(of)).Present {
			s.polishID(m, of)
		}
	}
}

func firstOf(m *solve.Model, v solve.Var, texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return m.Try(solve.Change{Var: v, Value: solve.Text(text)}) })
}

func (s *Space) dropContext(m *solve.Model) {
	for _, v := range m.Present() {
		m.Try(solve.Change{Var: v})
	}
}

func (s *Space) polishID(m *solve.Model, of Subject) {
	v := s.id(of)
	if m.Pinned(v) && (of.Type != "file" || !s.isFolder(m.Get(v).Text)) {
		return
	}
	var actual []string
	if of.Type == "file" {
		actual = s.files()
	} else {
		for _, side := range slices.Backward(s.Sides) {
			for _, e := range side.World.Listed(of.Type) {
				actual = append(actual, e.ID)
			}
		}
	}
	// Trying one in each folder spreads the tries over the tree.
	tried := map[[2]string]bool{}
	for _, id := range actual {
		kind := [2]string{id}
		if of.Type == "file" {
			kind = [2]string{id[:strings.LastIndexByte(id, '/')], path.Ext(id)}
		}
		if !m.Near(v, id) || tried[kind] {
			continue
		}
		tried[kind] = true
		if firstOf(m, v, []string{id}) {
			return
		}
		if len(tried) == maxTries {
			break
		}
	}
	id := m.Get(v).Text
	switch of.Type {
	case "file":
		name := "new" + usualExtension(actual)
		respell(m, v, "/", "new", name, "new.txt")
		id = m.Get(v).Text
		if s.isFolder(id) {
			firstOf(m, v, []string{id + "/" + name, id + "/new.txt"})
		}
	case "network":
		if !firstOf(m, v, []string{"example.com", "example.org"}) {
			respell(m, v, ".", "www", "com")
		}
	case "recipient":
		local, host, _ := strings.Cut(id, "@")
		firstOf(m, v, []string{"someone@example.com", "someone@" + host, "someone" + id, local + "@example.com", "someone@" + id})
		local, host, _ = strings.Cut(m.Get(v).Text, "@")
		if strings.HasPrefix(host, ".") {
			firstOf(m, v, []string{local + "@other" + host})
		}
	default:
		if len(id) < 2 {
			firstOf(m, v, []string{"other", "other" + id, id + "other"})
		}
	}
}

func (s *Space) isFolder(id string) bool {
	return slices.ContainsFunc(s.Sides, func(side *Side) bool { return side.World.IsFolder(id) })
}

// respell puts a word where the shortest id has a stray letter or a gap, as in
// /src/a and /src/test_.py. The last part tries its own words first.
func respell(m *solve.Model, v solve.Var, separator, word string, last ...string) {
	parts := strings.Split(m.Get(v).Text, separator)
	for i, part := range parts {
		var choices []string
		stem, ext, dotted := strings.Cut(part, ".")
		if dotted {
			ext = "." + ext
		}
		switch {
		case part == "":
		case len(part) == 1 && i == len(parts)-1:
			choices = append(last, word)
		case len(stem) <= 1:
			choices = []string{word + ext, word + part}
			if stem == "" && strings.HasSuffix(part, "a") {
				choices = append(choices, strings.TrimSuffix(part, "a")+"_"+word)
			}
		case strings.ContainsAny(stem[len(stem)-1:], "_-"):
			choices = []string{stem + word + ext}
		case strings.ContainsAny(stem[:1], "_-"):
			choices = []string{word + part}
		}
		if strings.HasSuffix(part, ".") {
			choices = []string{word + part + "txt", part + word}
		}
		for _, parts[i] = range append(choices, part) {
			if firstOf(m, v, []string{strings.Join(parts, separator)}) {
				break
			}
		}
	}
}

func usualExtension(files []string) string {
	counts, best := map[string]int{}, ".txt"
	for _, id := range files[:min(len(files), 1000)] {
		if ext := path.Ext(id); len(ext) > 1 && !strings.HasSuffix(id, "/"+ext) && ext != ".umw" && ext != ".yml" {
			counts[ext]++
			if counts[ext] > counts[best] {
				best = ext
			}
		}
	}
	return best
}
