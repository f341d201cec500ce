package suggest

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
)

const (
	// maxQuoted is how many characters of an agent's text a comment shows.
	maxQuoted = 100
	// maxLeft is how many of the causes without a rule are named.
	maxLeft = 10
)

// quote makes any text fit for a comment. It cannot end that, start a line or act on a terminal.
func quote(text string, most int) string {
	text = replay.Shorten(text, most)
	// One after the other, since the two can share a character.
	return strings.ReplaceAll(strings.ReplaceAll(text, "*/", "* /"), "/*", "/ *")
}

// Text returns the rule with its comment, ready to append, or "" if there is no rule.
func (c *Cause) Text() string {
	if c.Rule == "" {
		return ""
	}
	lines := []string{
		fmt.Sprintf("Needed to spare %s, such as: %s", wording.Count(c.Removed, "prompt"), quote(c.Example, maxQuoted)),
		"It also allows " + quote(c.Also, 3*maxQuoted),
	}
	if len(c.Excepts) > 0 {
		lines = append(lines, "It is an exception to the ask at "+quote(strings.Join(c.Excepts, ", and at "), 10*maxQuoted))
	}
	return "/* " + strings.Join(lines, "\n   ") + " */\n" + c.Rule + "\n"
}

// WriteRules writes the rules, ready to append to the policy. Without any it writes nothing.
func (r *Report) WriteRules(w io.Writer) error {
	var text strings.Builder
	causes := slices.Clone(r.Causes)
	slices.SortStableFunc(causes, func(a, b Cause) int { return b.Removed - a.Removed })
	for i := range causes {
		if rule := causes[i].Text(); rule != "" {
			// The file may not end with a line break.
			text.WriteString("\n" + rule)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// WriteSummary says what the rules come to, and what would still ask.
func (r *Report) WriteSummary(w io.Writer) {
	var left []Cause
	for _, c := range r.Causes {
		if c.Rule == "" && c.Why != otherCauses {
			left = append(left, c)
		}
	}
	rules := 0
	for i := range r.Causes {
		if r.Causes[i].Rule != "" {
			rules++
		}
	}
	fmt.Fprintf(w, "The policy asks about %d of %s.", r.Prompts, wording.Count(r.Calls, "call"))
	if rules > 0 {
		fmt.Fprintf(w, " With %s it would ask about %d.", wording.Count(rules, "more rule"), r.Prompts-r.Removed)
	}
	if r.Unjudged > 0 {
		fmt.Fprintf(w, " %s could not be judged again.", wording.Count(r.Unjudged, "more call"))
	}
	fmt.Fprintln(w)
	if len(left) > 0 {
		fmt.Fprintln(w, "No rule is suggested for these:")
	}
	for _, c := range left[:min(len(left), maxLeft)] {
		fmt.Fprintf(w, "  %4d×  %s: %s\n", c.Count, replay.Shorten(c.Subject, maxQuoted), replay.Shorten(c.Why, 3*maxQuoted))
	}
	if len(left) > maxLeft {
		fmt.Fprintf(w, "  and %d more; --format json lists them all\n", len(left)-maxLeft)
	}
}
