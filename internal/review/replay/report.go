package replay

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

// Report lists the calls whose answer has changed.
type Report struct {
	// Calls counts those that were judged again, and Unjudged the others.
	Calls    int      `json:"calls"`
	Changed  []Change `json:"changed"`
	Unjudged int      `json:"unjudged"`
	// Obstacles counts the unjudged calls by what stood in the way.
	Obstacles map[string]int `json:"unjudged_because,omitempty"`
}

// Change is one call with its two answers.
type Change struct {
	// Call is its command, or its path or URL and its other arguments.
	Call   string `json:"call"`
	Before string `json:"before"`
	After  string `json:"after"`
	// Reason and Source are those of the answer now.
	Reason string `json:"reason,omitempty"`
	Source string `json:"source,omitempty"`

	Tool string `json:"tool,omitempty"`
	// Record is its number in the log. A call from a transcript has none.
	Record       int64     `json:"record,omitempty"`
	Time         time.Time `json:"time,omitzero"`
	Conversation string    `json:"conversation,omitempty"`
}

// NewReport returns a report of no calls.
func NewReport() *Report { return &Report{Changed: []Change{}, Obstacles: map[string]int{}} }

// Add is a [Visitor]. It sets an answer against what became of the call.
func (r *Report) Add(call *logged.Call, answer *Answer) {
	switch {
	case answer == nil:
	case answer.Unjudged != "":
		r.Unjudged++
		r.Obstacles[answer.Unjudged]++
	case answer.Decision.Verdict == call.Outcome.Verdict():
		r.Calls++
	default:
		r.Calls++
		r.Changed = append(r.Changed, changeOf(call, answer))
	}
}

func changeOf(call *logged.Call, answer *Answer) Change {
	d := answer.Decision
	change := Change{
		Call: Describe(call), Before: call.Outcome.Verdict().String(), After: d.Verdict.String(),
		Tool: call.Tool, Record: call.Seq, Time: call.Time, Conversation: call.Conversation,
	}
	// Of an allowed call, the decision names just one of the grants that it needs.
	if d.Verdict != checker.Allow {
		change.Reason, change.Source = answer.Causes[0].Subject()+": "+answer.Causes[0].Reason, answer.Causes[0].Source
	}
	return change
}

// Describe words a call for a person. An agent wrote it, so escape it before showing it.
func Describe(call *logged.Call) string {
	if call.Text != "" {
		return call.Text
	}
	return cmp.Or(call.Describe(), call.Tool)
}

// Shorten cuts a text to so many characters, and escapes what a terminal would obey.
func Shorten(text string, most int) string {
	if short := fmt.Sprintf("%.*s", most, text); len(short) < len(text) {
		text = short + "…"
	}
	return diag.Printable(text)
}

// maxShown is how many characters of a call are shown in a list.
const maxShown = 160

// WriteText shows each kind of change, with each different call once, the most frequent first.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	// What is newly stopped comes first, since somebody's work will miss it.
	for _, kind := range [][2]string{{"allow", "deny"}, {"ask", "deny"}, {"allow", "ask"}, {"deny", "allow"}, {"deny", "ask"}, {"ask", "allow"}} {
		r.writeKind(&text, kind[0], kind[1])
	}
	fmt.Fprintf(&text, "%d of %s would get another answer.\n", len(r.Changed), wording.Count(r.Calls, "call"))
	for _, why := range slices.Sorted(maps.Keys(r.Obstacles)) {
		fmt.Fprintf(&text, "%s could not be judged again: %s.\n", wording.Count(r.Obstacles[why], "more call"), why)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Report) writeKind(text *strings.Builder, before, after string) {
	type group struct {
		last  *Change
		count int
	}
	var groups []*group
	byCall, total := map[[3]string]*group{}, 0
	for i := range r.Changed {
		change := &r.Changed[i]
		if change.Before != before || change.After != after {
			continue
		}
		k := [3]string{change.Tool, change.Call, change.Source}
		if byCall[k] == nil {
			byCall[k] = new(group)
			groups = append(groups, byCall[k])
		}
		byCall[k].last = change
		byCall[k].count++
		total++
	}
	if total == 0 {
		return
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return b.count - a.count })
	fmt.Fprintf(text, "%s → %s: %s\n", before, after, wording.Count(total, "call"))
	for _, g := range groups {
		fmt.Fprintf(text, "  %4d×  %s", g.count, Shorten(strings.TrimSpace(g.last.Tool+"  "+g.last.Call), maxShown))
		if g.last.Record != 0 {
			fmt.Fprintf(text, "  (record %d)", g.last.Record)
		}
		if why := g.last.Reason; why != "" {
			fmt.Fprintf(text, "\n         %s", Shorten(why, 2*maxShown))
		}
		if g.last.Source != "" {
			fmt.Fprintf(text, " (%s)", diag.Printable(g.last.Source))
		}
		text.WriteByte('\n')
	}
	text.WriteByte('\n')
}
