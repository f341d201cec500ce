package ripgrep

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// hasType reports whether ripgrep may take a file's name for one of a type.
// With a type that is not among the common ones, it may take any.
func hasType(name, fileType string) bool {
	for _, row := range [...]string{
		"go *.go",
		"py,python *.py *.pyi",
		"js *.cjs *.js *.jsx *.mjs *.vue",
		"ts,typescript *.cts *.mts *.ts *.tsx",
		"rust *.rs",
		"java *.java *.jsp *.jspx *.properties",
		"kotlin *.kt *.kts",
		"swift *.swift",
		"c *.[chH] *.[chH].in *.cats",
		"cpp *.[ChH] *.[ChH].in *.[ch]pp *.[ch]pp.in *.[ch]xx *.[ch]xx.in *.cc *.cc.in *.hh *.hh.in *.inl",
		"cs,csharp *.cs",
		"css *.css *.scss",
		"html *.ejs *.htm *.html",
		"json *.json *.sarif composer.lock",
		"yaml *.yaml *.yml",
		"toml *.toml Cargo.lock",
		"md,markdown *.markdown *.md *.mdown *.mdwn *.mdx *.mkd *.mkdn",
		"sql *.psql *.sql",
		"ruby *.gemspec *.rake *.rb *.rbw .irbrc Gemfile Rakefile config.ru",
		"php *.php *.php[3-8] *.pht *.phtml",
	} {
		if types, patterns, _ := strings.Cut(row, " "); slices.Contains(strings.Split(types, ","), fileType) {
			return slices.ContainsFunc(strings.Fields(patterns), func(p string) bool { return doublestar.MatchUnvalidated(p, name) })
		}
	}
	return true
}
