package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/umwelt-policy/umwelt/"

// A part is a row of the table in docs/architecture.md.
type part struct {
	// packages names each package in full, so that a new one must be placed here.
	packages string
	// imports are the packages of ours that these may import. "a/..." is a and all beneath it.
	imports string
}

// Sets of imports that several parts share.
const (
	foundation = " internal/base/... internal/pattern/... internal/format/... internal/worldpath internal/harness checker"
	calls      = foundation + " internal/shell/... internal/net/... toolcall"
	// An enforcer gets the broker's types from package broker, and the broker itself from the gate.
	enforcer = calls + " broker broker/audit internal/enforce/gate internal/enforce/caps internal/project/prompt"

	compiler = foundation + " cssparse world materialize cascade compile"
)

var parts = []part{
	{"checker", ""},
	{"internal/base/{atomicfile,detach,diag,system,textfile,userconfig,version,walk,wording}", "internal/base/..."},
	{"internal/pattern/{automata,gitignore,glob,ripgrep,spelling}", "internal/base/... internal/pattern/..."},
	{"internal/format/{acc,argeffect,decimal,gitindex,gitconfig,jsonc,login,secretsource,snapshot,strictjson}", "internal/base/... internal/format/..."},
	{"internal/format/logged", "checker"},
	{"internal/harness", "internal/base/... checker"},
	{"internal/worldpath", "internal/base/... checker internal/harness"},
	{"internal/shell internal/shell/{gitrepo,usage}", foundation + " internal/shell/..."},
	{"internal/net/{calltext,outbound,requested,reserved,secret,weburl}", foundation + " internal/net/..."},
	{"toolcall", calls},

	{"cssparse", "internal/base/..."},
	{"world", "internal/base/... internal/pattern/... internal/format/... internal/worldpath internal/harness cssparse"},
	{"materialize", "internal/base/... internal/format/... world"},
	{"internal/project/packs", ""},
	{"cascade", foundation + " cssparse world internal/project/packs"},
	{"compile", foundation + " world cascade"},
	{
		"internal/project internal/project/{affected,checkout,denylist,git,importer,prompt,reformat,starter,tablecache,trust}",
		compiler + " internal/shell/usage internal/net/weburl internal/project/...",
	},
	{
		"internal/review/{diff,explain,lint,lsp,overview,prove,query,replay,sample,solve,sqlitedb,suggest,transcript}",
		compiler + calls + " internal/project/... internal/review/...",
	},

	{"broker/{credential,store}", ""},
	{"broker/audit", "internal/format/strictjson"},
	{"broker/store/postgres", "broker/store"},
	{"broker broker/internal/{keys,ledger,sqlite}", calls + " broker/audit broker/credential broker/store broker/internal/... internal/enforce/inward internal/enforce/own"},
	{"broker/grants", compiler + " broker internal/project"},

	{"internal/enforce/inward", "checker toolcall"},
	{"internal/enforce/caps", "checker"},
	{"internal/enforce/voucher", ""},
	{"internal/enforce/{own,undo}", "internal/base/... internal/format/gitindex internal/worldpath"},
	{"internal/enforce/gate internal/enforce/gate/client", enforcer + " broker/grants internal/project/... internal/enforce/inward internal/enforce/gate/client internal/enforce/own internal/enforce/undo"},
	{"internal/enforce/{egress,service}", enforcer},
	{"internal/enforce/notifier", enforcer},
	{"internal/enforce/console", enforcer + " internal/enforce/notifier internal/enforce/undo"},
	{"internal/enforce/hook", enforcer + " internal/enforce/voucher"},
	{"internal/enforce/hook/resident/thin", ""},
	{"internal/enforce/hook/resident", "internal/base/... internal/enforce/gate/client internal/enforce/hook/resident/thin"},
	{"internal/enforce/wasi", enforcer + " internal/enforce/egress internal/enforce/wasi/wire"},
	// These run beside a guest's code, and have no way to the gate.
	{"internal/enforce/wasi/{engine,preview2,typed,wire}", "internal/enforce/wasi/preview2 internal/enforce/wasi/typed internal/enforce/wasi/wire"},
	{"internal/enforce/sandbox internal/enforce/sandbox/{inside,notify,trace}", enforcer + " internal/enforce/egress internal/enforce/sandbox/..."},
	{"internal/enforce/sandbox/{gitview,toolchain}", foundation},
	{"internal/enforce/sandbox/{diagnose,network}", enforcer + " internal/enforce/egress"},
	{"internal/enforce/run/front", ""},
	{"internal/enforce/run", enforcer + " internal/enforce/run/front internal/enforce/egress internal/enforce/sandbox internal/enforce/wasi/..."},
	{"internal/enforce/run/whole", enforcer + " internal/enforce/hook/... internal/enforce/run/front internal/enforce/sandbox internal/enforce/voucher"},
	{"internal/enforce/mcp internal/enforce/mcp/{frames,fsserver,scrub,upstream,warden}", enforcer + " internal/enforce/mcp/... internal/enforce/sandbox"},
	// These two set an enforcer up, and decide no call: `doctor` is handed a project, and `pin` edits a world file.
	{"internal/enforce/hook/wiring", enforcer + " internal/enforce/hook internal/project internal/project/denylist cascade"},
	{"internal/enforce/mcp/pin", enforcer + " internal/enforce/mcp/... world"},

	{"internal/cli internal/cli/{auditlog,daemon,insight}", compiler + calls + " internal/cli/auditlog internal/cli/insight broker/... internal/project/... internal/review/... internal/enforce/..."},
	{"cmd/umwelt", "internal/cli"},
	{"cmd/interruptions e2e/defaults", ""},
	{"packages/npm/wasm", foundation + " toolcall internal/project internal/review/query"},
	{"cmd/umwelt-broker", "internal/cli/daemon"},

	{"cmd/attacker cmd/attacker/switches", "broker/... cmd/attacker/switches internal/testkit/demo"},
	{"examples/{agentdojo,confused-deputy,confused-deputy/codehost,docs-agent,mass-deletion,release-notes,research,support,weather}", "checker toolcall broker/... internal/testkit/demo"},
	{
		"internal/testkit internal/testkit/{demo,gen,guests,pgtest} internal/project/projecttest internal/enforce/egress/egresstest",
		foundation + " broker/... internal/testkit internal/project internal/enforce/egress",
	},
}

// holds reports whether a part names a package, spelling out "a/{b,c}".
func (p part) holds(pkg string) bool {
	return slices.ContainsFunc(strings.Fields(p.packages), func(word string) bool {
		folder, names, _ := strings.Cut(strings.TrimSuffix(word, "}"), "{")
		name, inFolder := strings.CutPrefix(pkg, folder)
		return inFolder && slices.Contains(strings.Split(names, ","), name)
	})
}

func (p part) allows(imported string) bool {
	return slices.ContainsFunc(strings.Fields(p.imports), func(word string) bool {
		folder, andBeneath := strings.CutSuffix(word, "/...")
		return imported == folder || (andBeneath && strings.HasPrefix(imported, folder+"/"))
	})
}

// importFaults returns the rules that one file of a package breaks.
func importFaults(pkg string, file *ast.File) []string {
	i := slices.IndexFunc(parts, func(p part) bool { return p.holds(pkg) })
	if i < 0 {
		return []string{"its package is in no part; place it in `parts` and in docs/architecture.md"}
	}
	var faults []string
	named := map[string]string{}
	for _, spec := range file.Imports {
		full, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
		imported, ours := strings.CutPrefix(full, module)
		if !ours {
			continue
		}
		if !parts[i].allows(imported) {
			faults = append(faults, "it may not import "+imported)
		}
		name := path.Base(imported)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		named[name] = imported
	}
	if !strings.HasPrefix(pkg, "internal/enforce/") || pkg == "internal/enforce/gate" {
		return faults
	}
	// Enforcers need these two packages for their types, so the import alone says too little.
	ast.Inspect(file, func(n ast.Node) bool {
		use, ok := n.(*ast.SelectorExpr)
		if !ok {
			return true
		}
		if from, ok := use.X.(*ast.Ident); ok {
			opensBroker := named[from.Name] == "broker" && use.Sel.Name == "Open"
			loadsProject := named[from.Name] == "internal/project" && use.Sel.Name != "Project"
			if opensBroker || loadsProject {
				faults = append(faults, "only the gate may use "+from.Name+"."+use.Sel.Name)
			}
		}
		return true
	})
	return faults
}

// TestImportAllowList reads the files themselves, so it sees those for every system and build tag.
func TestImportAllowList(t *testing.T) {
	read := 0
	err := filepath.WalkDir("..", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == ".." {
			return err
		}
		rel := strings.TrimPrefix(filepath.ToSlash(name), "../")
		// bench/ is a module of its own, and e2e/ holds only tests.
		isApart := rel == "bench" || rel == "e2e" || entry.Name() == "testdata" || entry.Name() == "node_modules" || entry.Name()[0] == '.'
		if entry.IsDir() && isApart {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(rel, ".go") || strings.HasSuffix(rel, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		read++
		for _, fault := range importFaults(path.Dir(rel), file) {
			t.Errorf("%s: %s", rel, fault)
		}
		return nil
	})
	if err != nil || read == 0 {
		t.Fatalf("read %d files: %v", read, err)
	}
}

func TestImportAllowListRefuses(t *testing.T) {
	for _, c := range []struct{ pkg, imported, code, want string }{
		{"internal/new", "checker", "", "in no part"},
		{"internal/base/new", "checker", "", "in no part"},
		{"internal/format/jsonc", "toolcall", "", "may not import"},
		{"internal/review/diff", "broker", "", "may not import"},
		{"internal/enforce/wasi", "internal/enforce/sandbox", "", "may not import"},
		{"internal/enforce/hook", "internal/project", "", "may not import"},
		{"internal/enforce/mcp", "broker", "var _ = broker.Open", "only the gate"},
		{"internal/enforce/hook/wiring", "internal/project", "var _ = project.Load", "only the gate"},
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; import "+strconv.Quote(module+c.imported)+"; "+c.code, 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(importFaults(c.pkg, file), "\n"); !strings.Contains(got, c.want) {
			t.Errorf("%s with %s: got %q, want %q", c.pkg, c.imported, got, c.want)
		}
	}
}

// TestLinkedLibraries keeps what is slow to start, or meant for tests, out of
// the packages that programs embed and out of the command.
func TestLinkedLibraries(t *testing.T) {
	parsers := []string{"gopkg.in/yaml.v3", "github.com/tdewolff/parse"}
	for pkg, banned := range map[string][]string{
		"checker":    {""},
		"compile":    {"github.com/spf13/cobra"},
		"toolcall":   parsers,
		"broker":     append([]string{"github.com/jackc/pgx"}, parsers...),
		"cmd/umwelt": {"github.com/jackc/pgx", "go.opentelemetry.io/otel/sdk", "internal/testkit", "testing"},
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
