package cascade

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/decimal"
)

// countedPer is the property that says who shares the counters of its own rule.
const countedPer = "counted-per"

// maxSumDigits is how many digits of a `max-sum` may be significant. Up to it, two
// caps have the same [Value.Amount] only if they are equal.
const maxSumDigits = 15

// parseSum reads "amount 500" or "amount 500/d".
func parseSum(text string) (Value, error) {
	v := Value{Text: text}
	name, rest, _ := strings.Cut(text, " ")
	number, window, hasWindow := strings.Cut(rest, "/")
	number = strings.TrimSpace(number)
	sum, ok := decimal.Parse(number)
	if ok && hasWindow {
		v.Per, ok = parseWindow(window)
	}
	v.Argument = strings.Trim(name, `"'`)
	significant := strings.Trim(strings.ReplaceAll(number, ".", ""), "0")
	switch {
	case !ok || number[0] == '-' || v.Argument == "" || strings.ContainsAny(v.Argument, `,:"'\`):
		return v, errors.New("write the argument's name, a number that is not negative and perhaps a time, such as amount 500, or amount 99.50/d")
	case strings.HasPrefix(v.Argument, "arg-"):
		return v, fmt.Errorf("write the argument's name alone, as %s", strings.TrimPrefix(text, "arg-"))
	case len(significant) > maxSumDigits || len(number) > maxNumber:
		return v, fmt.Errorf("round it to %d significant digits", maxSumDigits)
	}
	v.Sum, v.Unit = decimal.Format(sum), "sum of "+v.Argument
	v.Amount, _ = strconv.ParseFloat(v.Sum, 64) // it is a plain number, and short
	return v, nil
}

// shareCounters applies a block's `counted-per` to the counters in it.
func (l *loader) shareCounters(rule *Rule) {
	var sharing *Declaration
	var counters []*Declaration
	for _, d := range rule.Declarations {
		switch {
		case checker.ScopeOf(d.Property.Name) == checker.PerTask:
			counters = append(counters, d)
		case d.Property.Name != countedPer:
		case sharing != nil:
			l.diags.Errorf(d.Span, "counted-per is given twice in one rule").Notef(sharing.Span, "it is first given here").
				Helpf("for two budgets, write two rules")
		default:
			sharing = d
		}
	}
	if sharing == nil {
		return
	}
	choices := []string{"task", "principal", checker.CountedPerAll}
	for _, t := range l.vocab.typeList {
		if t.Context && l.vocab.declares(t.Name) {
			choices = append(choices, t.Name)
		}
	}
	who := sharing.Value.Text
	switch {
	case !slices.Contains(choices, who):
		l.offer(l.diags.Errorf(sharing.Span, "%q is not a value of counted-per", who), who, func() []string { return choices },
			"write "+strings.Join(choices, ", ")+"; or declare the type with @entity "+who+" { context: true; }")
	case who == checker.CountedPerAll && l.vocab.declares(who):
		l.diags.Errorf(sharing.Span, "counted-per: all could mean the type of that name").Helpf("rename the type")
	case counters == nil:
		l.diags.Errorf(sharing.Span, "counted-per is about the counters of its own rule, and this one has none").
			Helpf("put it beside max-calls, max-rate or max-sum, in the same braces")
	case who != "task":
		for _, d := range counters {
			d.Value.CountedPer = who
		}
	}
}
