package typed

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/samyfodil/wazy/component"
)

// WAVE writes a value of the type, on one line that is safe for a terminal.
func (t *Type) WAVE(value component.Value) []byte {
	w := &writer{}
	w.value(t, value)
	return w.text
}

// JSON writes a value of the type, as its schema describes it.
func (t *Type) JSON(value component.Value) []byte {
	w := &writer{json: true}
	w.value(t, value)
	return w.text
}

// Outcome takes apart what a function returned. For a `result`, it gives the type and
// the value of its case. The type is nil if there is no value.
func (f *Function) Outcome(value component.Value) (t *Type, payload component.Value, failed bool) {
	result, ok := value.(component.ResultValue)
	switch {
	case !ok || f.Result.Kind != "result":
		return f.Result, value, false
	case result.IsErr:
		return f.Result.Parts[1].Type, result.Payload, true
	}
	return f.Result.Parts[0].Type, result.Payload, false
}

type writer struct {
	json bool
	text []byte
}

// put writes the first text in WAVE, and the second in JSON.
func (w *writer) put(inWAVE, inJSON string) {
	if w.json {
		inWAVE = inJSON
	}
	w.text = append(w.text, inWAVE...)
}

func (w *writer) label(name string) {
	if slices.Contains([]string{"true", "false", "some", "none", "ok", "err", "inf", "nan"}, name) {
		w.put("%", "")
	}
	w.put(name, `"`+name+`"`)
}

func (w *writer) comma(i int) {
	if i > 0 {
		w.put(", ", ",")
	}
}

func (w *writer) value(t *Type, value component.Value) {
	switch t.Kind {
	case "list", "tuple", "record":
		w.items(t, value)
	case "enum":
		w.label(t.Parts[value.(uint32)].Name)
	case "variant":
		chosen := value.(component.VariantValue)
		w.choice(t, t.Parts[chosen.Disc], chosen.Payload)
	case "result":
		result, part := value.(component.ResultValue), t.Parts[0]
		if result.IsErr {
			part = t.Parts[1]
		}
		w.choice(t, part, result.Payload)
	case "option":
		w.option(t, value)
	case "flags":
		w.flags(t, value.(uint32))
	case "string":
		w.quoted(value.(string), '"')
	case "char":
		w.quoted(string(value.(rune)), '\'')
	case "f32", "f64":
		w.float(reflect.ValueOf(value).Float(), t.bits())
	default:
		w.text = fmt.Append(w.text, value)
	}
}

func (w *writer) items(t *Type, value component.Value) {
	inWAVE, inJSON := "[]", "[]"
	switch t.Kind {
	case "tuple":
		inWAVE = "()"
	case "record":
		inWAVE, inJSON = "{}", "{}"
	}
	w.put(inWAVE[:1], inJSON[:1])
	// A list of numbers is a slice of their own type.
	items := reflect.ValueOf(value)
	for i := range items.Len() {
		w.comma(i)
		if t.Kind == "record" {
			w.put(t.Parts[i].Name+": ", `"`+t.Parts[i].Name+`":`)
		}
		w.value(t.itemType(i), items.Index(i).Interface())
	}
	w.put(inWAVE[1:], inJSON[1:])
}

func (w *writer) choice(t *Type, chosen Part, payload component.Value) {
	if chosen.Type != nil {
		w.put("", "{")
	}
	if t.Kind == "variant" {
		w.label(chosen.Name)
	} else {
		w.put(chosen.Name, `"`+chosen.Name+`"`)
	}
	if chosen.Type != nil {
		w.put("(", ":")
		w.value(chosen.Type, payload)
		w.put(")", "}")
	}
}

func (w *writer) option(t *Type, value component.Value) {
	if value == nil {
		w.put("none", "null")
		return
	}
	if some, ok := value.(component.Some); ok {
		value = some.Value
	}
	// In JSON a value stands for itself, unless it could be null.
	if w.json && t.element().Kind != "option" {
		w.value(t.element(), value)
		return
	}
	w.choice(t, Part{"some", t.element()}, value)
}

func (w *writer) flags(t *Type, bits uint32) {
	w.put("{", "[")
	written := 0
	for i, p := range t.Parts {
		if bits&(1<<i) != 0 {
			w.comma(written)
			w.label(p.Name)
			written++
		}
	}
	w.put("}", "]")
}

func (w *writer) float(number float64, bits int) {
	text := strconv.FormatFloat(number, 'g', -1, bits)
	if math.IsNaN(number) || math.IsInf(number, 0) {
		text = strings.ToLower(strings.TrimPrefix(text, "+"))
		w.put(text, `"`+text+`"`)
		return
	}
	w.put(text, text)
}

func (w *writer) quoted(text string, quote rune) {
	if w.json {
		encoded, _ := json.Marshal(text) // a string always can be
		w.text = append(w.text, encoded...)
		return
	}
	w.text = append(w.text, byte(quote))
	for _, r := range text {
		control := strings.IndexRune("\n\t\r", r)
		switch {
		case control >= 0:
			w.text = append(w.text, '\\', "ntr"[control])
		case r == quote || r == '\\':
			w.text = append(w.text, '\\', byte(r))
		case unicode.IsPrint(r):
			w.text = append(w.text, string(r)...)
		default:
			w.text = fmt.Appendf(w.text, `\u{%x}`, r)
		}
	}
	w.text = append(w.text, byte(quote))
}
