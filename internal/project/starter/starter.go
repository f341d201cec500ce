// Package starter writes a first world and policy for a repository. Call [Look] first.
package starter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/project/git"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
)

// World returns the text of the world file.
func (s *Survey) World() string {
	var b strings.Builder
	// A formatter that is run over the whole project could not write this file, and would fail.
	key := "\n"
	if slices.Contains(s.packs, "node") {
		key = "\n# prettier-ignore\n"
	}
	b.WriteString("# What exists for an agent here. The policy says what it may do.\n" +
		key + "harnesses: [" + strings.Join(harness.Names(), ", ") + "] # their built-in tools\n" +
		key + `discover:
  - {matcher: filesystem, root: "."}
` + key + `projections:
  # Any of these exists. The policy asks about those that it does not name.
  - {type: tool, match: "*"}
  - {type: skill, match: "*"}
  - {type: exec, match: "*"}
  - {type: network, match: "*"}
  - {type: env, match: "*"}
  # Git's own folder, and what git ignores.
  - {type: file, root: "."}
  # The packs make exceptions for these classes. A key in a dependency is no secret.
  - {type: file, match: "**/{node_modules,vendor,site-packages}/", classes: [dependency]}
  - {type: file, match: "**/{testdata,fixtures}/", classes: [fixture]}
  - {type: file, match: "*.{go,py,pyc,js,ts,tsx,rs,java,kt,class,rb}", classes: [code]}
  # The rest of the disk. The packs know it by these names.
`)
	for _, mount := range packs.Outside() {
		fmt.Fprintf(&b, "  - %s\n", mount)
	}
	for _, folder := range harness.OwnFolders() {
		if folder.Why != "" {
			fmt.Fprintf(&b, "  # %s\n", folder.Why)
		}
		entry := packs.Mount{At: folder.At, Root: folder.Root}.String()
		if folder.Match != "" {
			entry = fmt.Sprintf("%s, match: %q}", strings.TrimSuffix(entry, "}"), folder.Match)
		}
		fmt.Fprintf(&b, "  - %s\n", entry)
	}
	if len(s.imported.Mounts) > 0 {
		b.WriteString("  # Claude Code's additional folders.\n")
	}
	for _, mount := range s.imported.Mounts {
		fmt.Fprintf(&b, "  - %s\n", mount)
	}
	return b.String()
}

// Policy returns the text of the policy.
func (s *Survey) Policy() string {
	var b strings.Builder
	b.WriteString("/* What an agent may do here. To read a pack, run: umwelt pack NAME */\n")
	for _, name := range s.packs {
		fmt.Fprintf(&b, "@import %s;\n", cssparse.Quote(packs.Prefix+name))
	}
	b.WriteString(s.imported.Policy)
	b.WriteString(`
/* Your own rules go below, and win over the packs. Then run: umwelt check
   For example: network#docs.example.com[method="GET"] { allow: true; } */
`)
	if s.plainNpmrc {
		b.WriteString("file#/.npmrc { visible: true; } /* it holds no login */\n")
	}
	for _, id := range s.toolchains {
		fmt.Fprintf(&b, "file:glob(%s) { visible: true; } /* Go's sources */\n", cssparse.Quote(glob.Escape(id)+"/"))
	}
	if len(s.nestedRules) > 0 {
		b.WriteString("\n/* What the policies in subfolders said of the files that were there. */\n")
	}
	for _, r := range s.nestedRules {
		fmt.Fprintf(&b, "%s { %s }\n", r.selector, r.declaration)
	}
	return b.String()
}

// HiddenTracked returns the files in a folder that git tracks and the table hides,
// by their paths from there. Outside a repository there are none.
func HiddenTracked(dir string, table *checker.Table) []string {
	out, err := git.Output(dir, "ls-files", "-z")
	if err != nil {
		return nil
	}
	var hidden []string
	for path := range strings.SplitSeq(out, "\x00") {
		read := checker.Request{Access: checker.Read, Type: "file", ID: "/" + path}
		if path != "" && table.Check(&read).Verdict == checker.Deny {
			hidden = append(hidden, path)
		}
	}
	return hidden
}
