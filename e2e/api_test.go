package e2e

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// TestPublicPackagesLeakNoInternalType finds what another module can reach but
// cannot name: a type of an internal package, in a public signature or field, for
// which no public package has an alias.
func TestPublicPackagesLeakNoInternalType(t *testing.T) {
	exports := exportData(t)
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	checked := 0
	// reached says where each internal type shows, and aliased which have a public name.
	reached, aliased := map[string]string{}, map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(exports)) {
		if !isOurs(path) || isInternal(path) {
			continue
		}
		pkg, err := packages.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				checked++
				if alias, ok := pkg.Scope().Lookup(name).(*types.TypeName); ok && alias.IsAlias() {
					aliased[types.Unalias(alias.Type()).String()] = true
				}
				search := leakSearch{reached, pkg, map[types.Type]bool{}}
				search.walk(pkg.Name()+"."+name, pkg.Scope().Lookup(name).Type(), true)
			}
		}
	}
	for typ, where := range reached {
		if !aliased[typ] {
			t.Errorf("%s shows %s, which has no public name", where, typ)
		}
	}
	if checked < 100 {
		t.Errorf("only %d public names were found", checked)
	}
}

func isOurs(path string) bool     { return strings.HasPrefix(path, "github.com/umwelt-policy/umwelt/") }
func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

// exportData returns the compiled form of each public library, and of all that it imports.
func exportData(t *testing.T) map[string]string {
	t.Helper()
	list := func(args ...string) []string {
		cmd := exec.Command("go", append([]string{"list"}, args...)...)
		cmd.Dir = testkit.Repo()
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
	}
	public := slices.DeleteFunc(list("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."), isInternal)
	exports := map[string]string{}
	for _, line := range list(append([]string{"-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	return exports
}

type leakSearch struct {
	reached map[string]string
	pkg     *types.Package
	seen    map[types.Type]bool
}

// walk follows all that a caller can reach from a type. An exported type is
// entered only where it is declared, so that each leak is named once.
func (s leakSearch) walk(where string, typ types.Type, declared bool) {
	if s.seen[typ] {
		return
	}
	s.seen[typ] = true
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		s.named(where, typ, declared)
	case *types.Map:
		s.walk(where, typ.Key(), false)
		s.walk(where, typ.Elem(), false)
	case interface{ Elem() types.Type }:
		s.walk(where, typ.Elem(), false)
	case *types.Signature:
		for _, v := range slices.AppendSeq(slices.Collect(typ.Params().Variables()), typ.Results().Variables()) {
			s.walk(where, v.Type(), false)
		}
	case *types.Struct:
		for field := range typ.Fields() {
			// An embedded type lends its fields and methods, even if it is not exported itself.
			if field.Exported() || field.Embedded() {
				s.walk(where+"."+field.Name(), field.Type(), false)
			}
		}
	case *types.Interface:
		s.methods(where, slices.Collect(typ.Methods()))
	}
}

func (s leakSearch) named(where string, typ *types.Named, declared bool) {
	for argument := range typ.TypeArgs().Types() {
		s.walk(where, argument, false)
	}
	home := typ.Obj().Pkg()
	switch {
	case home == nil || !isOurs(home.Path()):
	case isInternal(home.Path()):
		s.reached[typ.String()] = where
		s.walk(where, typ.Underlying(), false)
		s.methods(where, slices.Collect(typ.Methods()))
	case home == s.pkg && (declared || !typ.Obj().Exported()):
		s.walk(where, typ.Underlying(), false)
		s.methods(where, slices.Collect(typ.Methods()))
	}
}

func (s leakSearch) methods(where string, methods []*types.Func) {
	for _, method := range methods {
		if method.Exported() {
			s.walk(where+"."+method.Name(), method.Type(), false)
		}
	}
}
