package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/umwelt-policy/umwelt/"

// TestImportRules holds the packages to the picture in docs/architecture.md.
// It looks at all that a package links, not only at what it names.
func TestImportRules(t *testing.T) {
	files := []string{"cssparse", "world", "materialize", "cascade", "compile", "gopkg.in/yaml.v3", "github.com/tdewolff/parse"}
	calls := []string{"toolcall", "broker", "mvdan.cc/sh"}
	for pkg, banned := range map[string][]string{
		"checker":     {""},
		"cssparse":    slices.Concat(calls, []string{"world", "materialize", "cascade", "compile", "checker"}),
		"world":       slices.Concat(calls, []string{"materialize", "cascade", "compile", "checker"}),
		"materialize": slices.Concat(calls, []string{"cascade", "compile", "checker"}),
		"cascade":     slices.Concat(calls, []string{"materialize", "compile"}),
		"compile":     slices.Concat(calls, []string{"github.com/spf13/cobra"}),
		"toolcall":    slices.Concat(files, []string{"broker"}),
		"broker":      slices.Concat(files, []string{"github.com/jackc/pgx"}),
		"cmd/umwelt":  {"github.com/jackc/pgx", "go.opentelemetry.io/otel/sdk", "internal/testkit", "internal/testkit/gen", "testing"},
	} {
		out, err := exec.Command("go", "list", "-deps", "-f", `{{if or (not .Standard) (eq .ImportPath "testing")}}{{.ImportPath}}{{end}}`, module+pkg).Output()
		if err != nil {
			t.Fatal(pkg, err)
		}
		for dep := range strings.FieldsSeq(string(out)) {
			dep = strings.TrimPrefix(dep, module)
			if dep != pkg && slices.ContainsFunc(banned, func(b string) bool { return b == "" || dep == b || strings.HasPrefix(dep, b+"/") }) {
				t.Errorf("%s links %s", pkg, dep)
			}
		}
	}
}
