// Package projecttest compiles worlds and policies for tests.
package projecttest

import (
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// Load compiles the world and policy in a folder, and fails the test on an error.
func Load(t testing.TB, root string) *project.Project {
	t.Helper()
	p, diags, err := project.Load(project.Options{Dir: root})
	if err != nil || diags.HasErrors() {
		var text strings.Builder
		diag.Render(&text, diags, diag.RenderOptions{})
		t.Fatalf("compiling: %v\n%s", err, text.String())
	}
	return p
}

// Table returns the table of the world and policy in a folder.
func Table(t testing.TB, root string) *checker.Table {
	t.Helper()
	return Load(t, root).Table
}

// FromText compiles a world and a policy in a new folder.
func FromText(t testing.TB, world, policy string) *project.Project {
	t.Helper()
	return Load(t, testkit.Tree(t, map[string]string{project.WorldName: world, project.PolicyName: policy}))
}
