// Package guests builds WebAssembly components for tests, from source, with the Bytecode Alliance's jco.
package guests

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const folder = "internal/testkit/guests/testdata"

// Tools returns the folder that holds jco, or skips the test.
func Tools(t testing.TB) string {
	t.Helper()
	testkit.Need(t, "node")
	bin := filepath.Join(testkit.Repo(), folder, "node/node_modules/.bin")
	if _, err := os.Stat(filepath.Join(bin, "jco")); err != nil {
		testkit.Skip(t, "needs `npm ci --ignore-scripts` in "+folder+"/node")
	}
	return bin
}

// Jco runs jco in a folder.
func Jco(t testing.TB, dir string, args ...string) {
	t.Helper()
	cmd := testkit.Exec(t, filepath.Join(Tools(t), "jco"), args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("jco %v: %v\n%s", args, err, out)
	}
}

func read(t testing.TB, parts ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(parts...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// FromText assembles a component that is written in WebAssembly's text format.
func FromText(t testing.TB, text string) string {
	t.Helper()
	dir := testkit.Tree(t, map[string]string{"in.wat": text})
	Jco(t, dir, "parse", "in.wat", "-o", "out.wasm")
	return read(t, dir, "out.wasm")
}

var small struct {
	sync.Mutex
	binary string
}

// Small returns the component of testdata/small.wat and small.wit. It imports WASI at
// exactly 0.2.0, and compiles at once, where one built from Go takes a second.
func Small(t testing.TB) string {
	t.Helper()
	small.Lock()
	defer small.Unlock()
	if small.binary != "" {
		return small.binary
	}
	files := map[string]string{"wit/small.wit": read(t, testkit.Repo(), folder, "small.wit"), "small.wat": read(t, testkit.Repo(), folder, "small.wat")}
	// jco has a later release, which only adds to the first.
	const release = "0.2.12"
	gates := regexp.MustCompile(`@(since|deprecated)\(.*\)`)
	for _, name := range strings.Fields("cli clocks filesystem http io random sockets") {
		text := read(t, Tools(t), "../@bytecodealliance/jco/lib/wit/builtin", release, "wasi-"+name, "package.wit")
		files["wit/deps/"+name+".wit"] = strings.ReplaceAll(gates.ReplaceAllString(text, ""), release, "0.2.0")
	}
	dir := testkit.Tree(t, files)
	Jco(t, dir, "parse", "small.wat", "-o", "core.wasm")
	Jco(t, dir, "embed", "core.wasm", "--wit", "wit", "-o", "typed.wasm")
	Jco(t, dir, "new", "typed.wasm", "-o", "small.wasm")
	small.binary = read(t, dir, "small.wasm")
	return small.binary
}
