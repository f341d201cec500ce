package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

// TestLimits runs the command past each limit, with the kernel capping its
// memory and processor time, and wants a refusal that names the cause.
func TestLimits(t *testing.T) {
	const world = "tools: [Bash, Grep, Glob, read_many_files]\ndiscover: [{matcher: filesystem, root: .}]\nprojections: [{type: exec, match: '*'}]\n"
	inWorld := func(text string) map[string]string { return map[string]string{"umwelt.world.yml": text} }
	inPolicy := func(text string) map[string]string { return map[string]string{"umwelt.umw": text} }
	chain := func(first, suffix, format string) map[string]string {
		files := map[string]string{first: fmt.Sprintf(format, "f0"+suffix)}
		for i := range 40 {
			files[fmt.Sprint("f", i, suffix)] = fmt.Sprintf(format, fmt.Sprint("f", i+1, suffix))
		}
		return files
	}
	doubling := inPolicy(`@import "f0.css";`)
	for i := range 30 {
		doubling[fmt.Sprint("f", i, ".css")] = strings.Repeat(fmt.Sprintf("@import \"f%d.css\";\n", i+1), 2)
	}
	doubling["f30.css"] = "file { editable: false; }"
	braces := strings.Repeat("{a,?}", 60) + "b"
	hidden := map[string]string{strings.Repeat("a", 60): "", ".ignore": braces, "umwelt.umw": "tool, exec { allow: true; }\nfile[name^=aa] { visible: false; }\n"}
	bash := func(command string) string { return fmt.Sprintf(`{"tool":"Bash","args":{"command":%q}}`, command) }

	for _, c := range []struct {
		name        string
		files       map[string]string
		query, want string
	}{
		{name: "a large world", files: inWorld(strings.Repeat("# padding\n", 1<<20)), want: "8 MB"},
		{name: "a large policy", files: inPolicy(strings.Repeat(" ", 65<<20)), want: "limit"},
		{name: "YAML aliases", files: inWorld("x-0: &a0 [a, a]\n" + numbered(60, "x-%[2]d: &a%[2]d [*a%[1]d, *a%[1]d]\n") + "tools: *a60\n"), want: "alias"},
		{name: "YAML nesting", files: inWorld("tools: " + strings.Repeat("[", 100_000)), want: "depth"},
		{name: "vars", files: inWorld("vars:\n  v0: ab\n" + numbered(60, "  v%[2]d: ${v%[1]d}${v%[1]d}\n") + "tools: ['${v60}']\n"), want: "64 KB"},
		{name: "includes", files: chain("umwelt.world.yml", ".yml", "include: [%s]\n"), want: "32"},
		{name: "imports", files: chain("umwelt.umw", ".css", "@import %q;\n"), want: "32"},
		{name: "imports that double", files: doubling, want: "error"},
		{name: "blocks", files: inPolicy(strings.Repeat("file { & ", 1<<20)), want: "error"},
		{name: "parentheses", files: inPolicy("file" + strings.Repeat(":not(", 100_000) + " {}"), want: "nest"},
		{name: "alternatives", files: inPolicy("tool" + numbered(40, ":is(.a%d, .b%d)") + " { allow: true; }"), want: "selectors"},
		{name: "braces", files: inPolicy(`file:glob("` + strings.Repeat("{a,b}", 40) + `") { editable: true; }`), want: "1024"},
		{name: "a long glob", files: inPolicy(`file:glob("` + strings.Repeat("*a", 5000) + `") { editable: true; }`), want: "4096"},
		{name: "a hostile glob", files: inPolicy(`file:glob("*a` + strings.Repeat("?", 40) + `") { editable: true; }`), want: "too complex"},
		{name: "many hostile globs", files: inPolicy(numbered(2000, `file:glob("*a%d*%d`+strings.Repeat("?", 40)+`") { editable: true; }`+"\n")), want: "too complex"},
		{name: "many costly globs", files: inPolicy(numbered(5000, `file:glob("*a`+strings.Repeat("[a-z]", 13)+`%d.%d") { editable: true; }`+"\n")), want: "too complex"},
		{name: "a hostile .gitignore", files: map[string]string{".gitignore": numbered(2000, "*a%d*%d"+strings.Repeat("?", 40)+"\n")}, want: "too complex"},
		{name: "a hostile discovery", files: inWorld(`discover: [{matcher: filesystem, root: ., include: ["*a` + strings.Repeat("?", 40) + `"]}]`), want: "too complex"},
		{name: "a long query", query: bash(strings.Repeat("a", 17<<20)), want: `"deny"`},
		{name: "nested arguments", query: `{"tool":"Bash","args":{"a":` + strings.Repeat("[", 1<<20), want: `"deny"`},
		{name: "a search's braces", files: hidden, query: `{"tool":"Grep","args":{"pattern":"x","glob":"` + braces + `"}}`, want: `"ask"`},
		{name: "a listing's braces", files: hidden, query: `{"tool":"Glob","args":{"pattern":"` + braces + `"}}`, want: `"ask"`},
		{name: "an exclusion's braces", files: hidden, query: `{"tool":"read_many_files","args":{"include":["*"],"exclude":["` + braces + `"]}}`, want: `"deny"`},
		{name: "an ignore file's braces", files: hidden, query: bash("rg x"), want: `"ask"`},
		{name: "a long command", query: bash(strings.Repeat("true;", 1<<18)), want: `"ask"`},
		{name: "a nested command", query: bash(strings.Repeat("echo $(", 50_000) + strings.Repeat(")", 50_000)), want: `"ask"`},
		{name: "a command's braces", query: bash("echo " + strings.Repeat("{a,b}", 60)), want: `"ask"`},
		{name: "a command's loops", query: bash(strings.Repeat("for a in 1 2 3 4 5 6 7 8; do ", 30) + "cat $a" + strings.Repeat("; done", 30)), want: `"ask"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := testkit.Tree(t, map[string]string{"umwelt.world.yml": world, "umwelt.umw": "tool, exec { allow: true; }\nexec#echo:flag(-x) { allow: false; }\n"})
			testkit.Write(t, root, c.files)
			// The deadline only catches a hang; the caps are what is tested.
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			command := "check"
			if c.query != "" {
				command = "decide"
			}
			cmd := exec.CommandContext(ctx, "sh", "-c", `ulimit -d 1000000 && ulimit -t 10 && exec "$0" "$1"`, testkit.Binary(t), command)
			cmd.Dir, cmd.Stdin = root, strings.NewReader(c.query)
			status, out := outcome(t, cmd)
			if status < 0 || (status == 0) != (c.query != "") || strings.Contains(out, "goroutine ") || !strings.Contains(out, c.want) {
				t.Errorf("status %d, and want %q in:\n%.600s", status, c.want, out)
			}
		})
	}
}
