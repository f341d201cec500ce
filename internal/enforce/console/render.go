package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

//go:embed page static
var files embed.FS

// The templates are parsed at the first request, since every hook starts this same program.
var (
	parsing   sync.Once
	templates *template.Template
)

func parseTemplates() {
	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"visible": visible, "count": wording.Count, "key": key, "shorten": wording.Shorten, "base": filepath.Base, "fromHome": fromHome,
		"iso":   func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"clock": func(t time.Time) string { return t.Local().Format("15:04") },
		"minus": func(a, b int) int { return a - b },
	}).ParseFS(files, "page/*.html"))
}

// render sends a template whole or not at all.
func render[T any](w http.ResponseWriter, status int, name string, view T) error {
	parsing.Do(parseTemplates)
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, name, view); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = text.WriteTo(w) // the browser has gone
	return nil
}

// serveStatic names each type itself. The system's table may be wrong, as on Windows, and would be built at each hook's start.
func serveStatic(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	data, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	types := map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}
	w.Header().Set("Content-Type", types[filepath.Ext(name)])
	_, _ = w.Write(data) // the browser has gone
}

// visible returns an agent's text as HTML in which every character can be seen. One that
// shows nothing, or that changes how others are shown, becomes a mark with its number.
func visible(text string) template.HTML {
	var html strings.Builder
	for text != "" {
		end := strings.IndexFunc(text, needsMark)
		if end < 0 {
			end = len(text)
		}
		html.WriteString(template.HTMLEscapeString(text[:end]))
		r, size := utf8.DecodeRuneInString(text[end:])
		switch {
		case size == 0:
		case r == '\n':
			// The mark tells a new line from a long one that wraps.
			html.WriteString(`<span class="eol"></span>` + "\n")
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&html, `<span class="mark">\x%02X</span>`, text[end])
		default:
			fmt.Fprintf(&html, `<span class="mark">U+%04X</span>`, r)
		}
		text = text[end+size:]
	}
	return template.HTML(html.String()) // all of the text has been escaped
}

func needsMark(r rune) bool {
	if r < utf8.RuneSelf {
		return r != '\t' && unicode.IsControl(r)
	}
	// The last of these is a Braille pattern without dots.
	showsNothing := unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) || r == '\u2800'
	// IsPrint is false for controls, for format characters such as those that turn text round, and for odd spaces.
	return !unicode.IsPrint(r) || showsNothing || r == utf8.RuneError
}

// fromHome writes a path in the home folder with "~".
func fromHome(path string) string {
	home, err := os.UserHomeDir()
	if rest, isInside := worldpath.Beneath(home, path); err == nil && isInside {
		return "~" + rest
	}
	return path
}

// key returns a name by which the page's script knows an element again.
func key(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}
