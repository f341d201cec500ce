package gate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// Describe words a parked call for a person, wherever it is shown. It leaves
// nothing out, since the person answers for all of it. The agent wrote most of
// the text, so none of that can start a line or move the cursor.
func Describe(a broker.Approval) string {
	var text strings.Builder
	field := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				fmt.Fprintf(&text, "  %-10s %s\n", label, diag.Printable(value))
			}
		}
	}
	field("task", a.Task)
	field("principal", a.Principal)
	field("mode", a.Mode)
	field("context", a.Context...)
	field("skill", a.Skill)
	field("tool", a.Call.Tool)
	field("arguments", Readable(a.Call.Args))
	field("command", strings.Trim(fmt.Sprintf("%q", a.Argv), "[]"))
	field("folder", a.Cwd)
	if a.Unconfined {
		field("runs", "outside the sandbox, with all your rights")
	}
	field("why", a.Reasons...)
	field("unknown", a.Unknown...)
	if len(a.Accesses) > 0 {
		field("accesses", strconv.Itoa(len(a.Accesses)))
	}
	for _, access := range a.Accesses {
		fmt.Fprintf(&text, "    %s\n", diag.Printable(access))
	}
	return text.String()
}

// Readable returns JSON on one line, without the escapes that would hide from a
// person what its strings say.
func Readable(data []byte) string {
	var text bytes.Buffer
	if json.Compact(&text, data) != nil {
		return string(data)
	}
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*"`).ReplaceAllStringFunc(text.String(), func(literal string) string {
		var s string
		_ = json.Unmarshal([]byte(literal), &s) // the whole was valid
		return strconv.Quote(s)
	})
}

// Explain says in one line what a decision is about, why, and by which rule.
func Explain(d checker.Decision) string {
	text := d.Reason
	if d.Entity.ID != "" {
		text = d.Entity.Type + "#" + d.Entity.ID + ": " + text
	}
	if d.Source != "" {
		text += " (" + d.Source + ")"
	}
	return diag.Printable(text)
}
