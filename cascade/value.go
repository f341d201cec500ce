package cascade

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// valueSyntax is the form that a property's values take.
type valueSyntax uint8

const (
	textSyntax valueSyntax = iota
	permissionSyntax
	booleanSyntax
	listSyntax
	hostsSyntax
	classesSyntax
	countSyntax
	integerSyntax
	numberSyntax
	sizeSyntax
	durationSyntax
	rateSyntax
	sumSyntax      // an argument, a number and perhaps a window
	quantitySyntax // a size, a duration or a number
)

// maxAmount is the largest cap, in its base unit. Up to it, amounts are exact.
const maxAmount = 1 << 53

func (s valueSyntax) kind() Kind {
	switch s {
	case textSyntax:
		return Fact
	case permissionSyntax, booleanSyntax:
		return Permission
	case listSyntax, hostsSyntax, classesSyntax:
		return List
	default:
		return Cap
	}
}

func valuesSpan(values []cssparse.Value) diag.Span {
	span := values[0].Span
	span.End = values[len(values)-1].Span.End
	return span
}

// valuesText is a value as written, less the quotes around a single string.
func valuesText(values []cssparse.Value) string {
	if len(values) == 1 {
		return values[0].Text
	}
	return cssparse.Join(values)
}

// value checks a value against its property.
func (l *loader) value(p *Property, values []cssparse.Value) (Value, bool) {
	switch p.syntax.kind() {
	case Permission:
		choices := []string{"true", "false", "ask"}
		if p.syntax == booleanSyntax {
			choices = choices[:2]
		}
		word, ok := l.keyword(p.Name, values, choices...)
		v := Value{Text: word, Level: checker.Allow}
		switch word {
		case p.restrictive:
			v.Level = checker.Deny
		case "ask":
			v.Level = checker.Ask
		}
		return v, ok
	case List:
		return l.list(p, values)
	case Cap:
		v, err := parseCap(p.syntax, valuesText(values))
		if err != nil {
			l.diags.Errorf(valuesSpan(values), "%q is not a value of %s", v.Text, p.Name).Helpf("%v", err)
		}
		return v, err == nil
	default:
		return Value{Text: valuesText(values)}, true
	}
}

// keyword returns which of the choices a value is, in any case.
func (l *loader) keyword(name string, values []cssparse.Value, choices ...string) (string, bool) {
	text := valuesText(values)
	if i := slices.Index(choices, strings.ToLower(text)); i >= 0 {
		return choices[i], true
	}
	all := slices.Clone(choices)
	d := l.diags.Errorf(valuesSpan(values), "%q is not a value of %s", text, name).
		Helpf("write %s or %s", strings.Join(all[:len(all)-1], ", "), all[len(all)-1])
	if guess, found := diag.Suggest(text, all); found {
		d.Helpf("did you mean %q? Otherwise %s", guess, d.Help).Respell(text, guess, diag.OnlySlip(text, all))
	}
	return "", false
}

// items returns the members of a list, which commas or spaces separate.
func (l *loader) items(values []cssparse.Value) []cssparse.Value {
	items := make([]cssparse.Value, 0, len(values))
	for i, v := range values {
		switch {
		case v.Kind == cssparse.Comma && (i == 0 || i == len(values)-1 || values[i-1].Kind == cssparse.Comma):
			l.diags.Errorf(v.Span, "this comma separates nothing").Helpf("remove it")
		case v.Kind == cssparse.Comma:
		case i > 0 && !v.Spaced && values[i-1].Kind != cssparse.Comma:
			l.diags.Errorf(v.Span, "this runs into the item before it").Helpf("separate the items, or put the whole in one pair of quotes")
		default:
			items = append(items, v)
		}
	}
	return items
}

func (l *loader) list(p *Property, values []cssparse.Value) (Value, bool) {
	before := len(l.diags)
	v := Value{Text: valuesText(values)}
	for _, item := range l.items(values) {
		word := strings.ToLower(item.Raw)
		switch {
		case item.Text == "", item.Kind == cssparse.Word && strings.ContainsAny(word, "[]()"):
			l.diags.Errorf(item.Span, "%s is not an item of a list", item.Raw).Helpf(`write the items without brackets, as in a, "b c"`)
		case p.syntax == hostsSyntax && slices.Contains([]string{"true", "false", "ask", "none"}, word):
			l.diags.Errorf(item.Span, "deny is a list of host patterns, not a switch").Helpf(`write allow: false; or deny: "*.example.com";`)
		case p.syntax == hostsSyntax:
			v.Items = append(v.Items, l.patterns("network", item.Pattern(), item.Span)...)
		case p.syntax == classesSyntax && slices.Contains([]string{"true", "false", "none"}, word):
			l.diags.Errorf(item.Span, "taints is a list of classes, and no rule takes one away").Helpf("name a class, as in taints: untrusted; or narrow the rule that taints with :not()")
		case p.syntax == classesSyntax && slices.Contains(checker.EnforcersClasses(), item.Text):
			l.diags.Errorf(item.Span, "taints cannot give the class %q, which only the sandbox sets", item.Text).Helpf("choose another name for the class")
		case p.syntax == classesSyntax && !plainName(item.Text):
			l.diags.Errorf(item.Span, "%q is not the name of a class", item.Text).Helpf("write each class without a dot, as in taints: untrusted, private;")
		default:
			v.Items = append(v.Items, item.Text)
		}
	}
	return v, len(l.diags) == before
}

func parseCap(syntax valueSyntax, text string) (Value, error) {
	v := Value{Text: text}
	var ok bool
	var help string
	switch syntax {
	case countSyntax:
		v.Amount, ok = parseCount(text)
		help = "write a whole number that is not negative, such as 10"
	case integerSyntax, numberSyntax:
		digits, negative := strings.CutPrefix(text, "-")
		help = "write a number, such as 2.5"
		if v.Amount, ok = parseNumber(digits); syntax == integerSyntax {
			v.Amount, ok = parseCount(digits)
			help = "write a whole number, such as 3"
		}
		if negative {
			v.Amount = -v.Amount
		}
	case sizeSyntax:
		v.Unit, help = "bytes", "write a size in B, KB, MB, GB, TB, KiB, MiB, GiB or TiB, such as 512MB"
		v.Amount, ok = parseSize(text)
	case durationSyntax:
		v.Unit, help = "seconds", "write a time in ms, s, m, h or d, such as 90s"
		v.Amount, ok = parseSeconds(text)
	case rateSyntax:
		v.Unit, help = "rate", "write a number of calls in a time, such as 10/min, 100/h or 5/30s"
		v.Amount, v.Per, ok = parseRate(text)
	case sumSyntax:
		return parseSum(text)
	default:
		for _, each := range []valueSyntax{sizeSyntax, durationSyntax, numberSyntax} {
			if v, err := parseCap(each, text); err == nil && v.Amount >= 0 {
				return v, nil
			}
		}
		help = "write a size such as 512MB, a time such as 90s, or a number"
	}
	switch {
	case !ok:
		return v, errors.New(help)
	case math.Abs(v.Amount) > maxAmount:
		return v, errors.New("it is too large; for no cap, leave the declaration out")
	}
	return v, nil
}

func parseCount(s string) (float64, bool) {
	n, ok := parseNumber(s)
	return n, ok && !strings.Contains(s, ".")
}

// parseNumber reads plain decimal digits with an optional point.
func parseNumber(s string) (float64, bool) {
	n, err := strconv.ParseFloat(s, 64)
	return n, err == nil && strings.Trim(s, "0123456789.") == "" && !strings.ContainsFunc(s, func(r rune) bool { return r > '9' })
}

// cutUnit splits "512 MB" into its number and its unit.
func cutUnit(s string) (number, unit string) {
	i := strings.IndexFunc(s, unicode.IsLetter)
	if i < 0 {
		return s, ""
	}
	return strings.TrimSpace(s[:i]), s[i:]
}

func parseSize(s string) (float64, bool) {
	number, unit := cutUnit(s)
	n, ok := parseNumber(number)
	unit = strings.ToLower(unit)
	for power, prefix := range []string{"", "k", "m", "g", "t"} {
		switch {
		case unit == prefix+"b":
			return math.Round(n * math.Pow(1000, float64(power))), ok
		case unit == prefix+"ib" && power > 0:
			return math.Round(n * math.Pow(1024, float64(power))), ok
		}
	}
	return 0, false
}

func parseSeconds(s string) (float64, bool) {
	number, unit := cutUnit(s)
	n, ok := parseNumber(number)
	if unit == "M" {
		return 0, false // 512M is more likely a size than that many minutes
	}
	switch strings.ToLower(unit) {
	case "ms":
		return n / 1000, ok
	case "s", "sec", "second", "seconds":
		return n, ok
	case "m", "min", "minute", "minutes":
		return n * 60, ok
	case "h", "hr", "hour", "hours":
		return n * 60 * 60, ok
	case "d", "day", "days":
		return n * 24 * 60 * 60, ok
	}
	d, err := time.ParseDuration(s) // such as 1h30m
	return d.Seconds(), ok && unit != "" && err == nil
}

func parseRate(s string) (calls float64, per time.Duration, ok bool) {
	count, window, _ := strings.Cut(s, "/")
	calls, isCount := parseCount(strings.TrimSpace(count))
	per, ok = parseWindow(window)
	return calls, per, ok && isCount
}

// parseWindow reads what follows the slash in "10/min" or "5/30s".
func parseWindow(window string) (time.Duration, bool) {
	window = strings.TrimSpace(window)
	if number, _ := cutUnit(window); number == "" {
		window = "1" + window
	}
	seconds, valid := parseSeconds(window)
	if !valid || seconds*float64(time.Second) >= math.MaxInt64 {
		return 0, false
	}
	per := time.Duration(math.Round(seconds * float64(time.Second)))
	return per, per > 0
}
