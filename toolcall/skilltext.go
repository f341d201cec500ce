package toolcall

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// As Claude Code loads a skill, it puts the call's arguments into the text, runs the
// commands that stand in it and reads the files that it mentions. No hook is asked.

// expandsSkill judges all that for each file that the call may mean.
func (c *toolCall) expandsSkill(e *harness.Effect) {
	arguments := strings.Join(c.optional(e.Text...), " ")
	for _, name := range c.optional(e.Args...) {
		name, more, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(name), "/"), " ")
		arguments := strings.TrimSpace(more + " " + arguments)
		c.mentions(harness.Mentioned(arguments), c.cwd, "the call mentions it", true)
		for _, file := range c.skillFiles(e.ImportsOf(), name) {
			text := c.importerText(file)
			c.mentions(harness.Mentioned(text), c.cwd, "the skill mentions it", false)
			// A skill may give its arguments names, which only its front matter tells.
			mayNameArguments := arguments != "" && strings.Contains(text, "\narguments:")
			expanded := withArguments(text, arguments, filepath.Dir(file))
			if expanded != text {
				c.mentions(harness.Mentioned(expanded), c.cwd, "the skill mentions it", false)
			}
			for _, command := range harness.InlineCommands(expanded) {
				if mayNameArguments && strings.Contains(command, "$") {
					c.unknown("the skill puts the call's arguments into a command")
				}
				c.script(command, c.cwd)
			}
		}
	}
}

// withArguments fills in the placeholders of a skill that lies in a folder.
func withArguments(text, arguments, folder string) string {
	words := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(arguments))
	text = regexp.MustCompile(`\$ARGUMENTS(\[\d+\])?|\$\d+`).ReplaceAllStringFunc(text, func(placeholder string) string {
		index, err := strconv.Atoi(strings.Trim(placeholder, "$ARGUMENTS[]"))
		// Where quotes group the words, any of them may land here.
		if err != nil || strings.ContainsAny(arguments, `"'\`) {
			return arguments
		}
		if index < len(words) {
			return words[index]
		}
		return placeholder
	})
	return strings.ReplaceAll(text, "${CLAUDE_SKILL_DIR}", filepath.ToSlash(folder))
}

// skillFiles returns the skills and commands that a harness may take a name for.
func (t *tracker) skillFiles(h *harness.Harness, name string) (files []string) {
	bare := name[strings.LastIndexByte(name, ':')+1:]
	renamed := regexp.MustCompile(`(?mi)^name:\s*["']?` + regexp.QuoteMeta(strings.ToValidUTF8(bare, "")) + `["']?\s*$`)
	search := func(folder, pattern string) {
		// A folder that cannot be listed holds no skill for the harness either.
		found, _ := doublestar.Glob(os.DirFS(folder), pattern+"{skills/*/SKILL.md,commands/**/*.md}")
		for _, rel := range found {
			file := filepath.Join(folder, rel)
			own := filepath.Base(strings.TrimSuffix(strings.TrimSuffix(file, "SKILL.md"), ".md"))
			if strings.EqualFold(own, bare) || renamed.MatchString(t.importerText(file)) {
				files = append(files, file)
			}
		}
	}
	own := filepath.Dir(h.Settings.File) + "/"
	for folder := t.cwd; worldpath.Within(folder, t.root) && folder != t.root; folder = filepath.Dir(folder) {
		search(folder, own)
	}
	search(t.root, own)
	search(h.HomeFolder(t.paths.Home()), "{,plugins/cache/*/*/*/}")
	// A package of a repository may have skills of its own.
	if len(files) == 0 || bare != name {
		search(t.root, "{*,*/*,*/*/*}/"+own)
	}
	return files
}
