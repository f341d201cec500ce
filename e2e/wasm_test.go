package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// wasmChecker is the npm package's checker, in one Node process for all the cases.
type wasmChecker struct {
	in  *json.Encoder
	out *json.Decoder
}

// wasmCase is a line for packages/npm/test/decide.js.
type wasmCase struct {
	Dir     string   `json:"dir"`
	Env     []string `json:"env"`
	Table   string   `json:"table"`
	Queries []string `json:"queries"`
}

// startWasmChecker returns nil, and skips a test of its own, where the package is not installed.
func startWasmChecker(t *testing.T) *wasmChecker {
	if os.Getenv("UMWELT_TEST_NPM") == "" {
		t.Run("in WebAssembly", func(t *testing.T) { testkit.NodeProject(t) })
		return nil
	}
	script, err := os.ReadFile(filepath.Join("..", "packages", "npm", "test", "decide.js"))
	if err != nil {
		t.Fatal(err)
	}
	cmd := testkit.Exec(t, "node", "--input-type=module", "-e", string(script))
	cmd.Dir, cmd.Stderr = testkit.NodeProject(t), os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's end kills it
	return &wasmChecker{json.NewEncoder(in), json.NewDecoder(out)}
}

// agrees wants every field of every answer to be as `decide` gave it.
func (w *wasmChecker) agrees(t *testing.T, c wasmCase, lines []string) {
	t.Helper()
	want := make([]map[string]any, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal([]byte(line), &want[i]); err != nil {
			t.Fatal(err)
		}
		// Only a stream has lines to number.
		if reason, ok := want[i]["reason"].(string); ok {
			want[i]["reason"] = lineNumber.ReplaceAllString(reason, "")
		}
	}
	var got []map[string]any
	if err := errors.Join(w.in.Encode(c), w.out.Decode(&got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-Go +WebAssembly):\n%s", c.Queries, diff)
	}
}

var lineNumber = regexp.MustCompile(`^line \d+: `)
