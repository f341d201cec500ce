package typed

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/samyfodil/wazy/component"
)

// ParseCall reads a call in WAVE, such as `summarize("x")`. Options at the end may be left out.
func ParseCall(functions []*Function, text string) (*Function, []component.Value, error) {
	name, args, err := parseCall(text)
	if err != nil {
		return nil, nil, err
	}
	f, err := Find(functions, name)
	if err != nil {
		return nil, nil, err
	}
	if len(args) > len(f.Params.Parts) {
		return nil, nil, fmt.Errorf("too many arguments for %s: %s", f.Name, f.Signature())
	}
	for i := range args {
		args[i].key = f.Params.Parts[i].Name
	}
	values, err := f.arguments(node{shape: object, items: args})
	return f, values, err
}

// ParseJSON reads arguments that are a JSON object, as [Function.InputSchema] describes it.
func (f *Function) ParseJSON(text []byte) ([]component.Value, error) {
	n, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	return f.arguments(n)
}

func (f *Function) arguments(n node) ([]component.Value, error) {
	values, err := f.Params.readRecord(n)
	if err != nil {
		return nil, fmt.Errorf("%w; the function is %s: %.1000s", err, f.Name, f.Signature())
	}
	return values, nil
}

// mismatch is the error for a node that is no value of the type. It does not repeat the node, which may hold a secret.
func (t *Type) mismatch() error {
	switch t.Kind {
	case "string":
		return fmt.Errorf("expected a %s in double quotes", t)
	case "char":
		return fmt.Errorf("expected one %s in quotes", t)
	}
	return fmt.Errorf("expected a value of the type %.200s", t)
}

func (t *Type) index(name string) int {
	return slices.IndexFunc(t.Parts, func(p Part) bool { return p.Name == name })
}

// label returns the name that a node gives, or "". In WAVE, "%" marks a name that is no keyword.
func (n node) label() string {
	if n.shape == word {
		return strings.TrimPrefix(n.text, "%")
	}
	return n.text
}

func (n node) isBare() bool { return n.shape == word && n.items == nil }

func (t *Type) read(n node) (component.Value, error) {
	switch t.Kind {
	case "record":
		return t.readRecord(n)
	case "list", "tuple":
		return t.readSequence(n)
	case "variant", "enum", "result":
		return t.readCase(n)
	case "option":
		return t.readOption(n)
	case "flags":
		return t.readFlags(n)
	}
	if value, ok := t.readPrimitive(n); ok {
		return value, nil
	}
	return nil, t.mismatch()
}

func (t *Type) readPrimitive(n node) (value component.Value, ok bool) {
	switch t.Kind {
	case "string":
		return n.text, n.shape == quoted
	case "char":
		r, _ := utf8.DecodeRuneInString(n.text)
		return r, n.shape == quoted && utf8.RuneCountInString(n.text) == 1
	case "bool":
		return n.text == "true", n.isBare() && (n.text == "true" || n.text == "false")
	case "f32", "f64":
		number, err := strconv.ParseFloat(n.text, t.bits())
		// JSON has no such numbers, so there they are strings.
		isSpecial := n.shape == quoted && (math.IsNaN(number) || math.IsInf(number, 0))
		ok = err == nil && (n.isBare() || isSpecial)
		if t.Kind == "f32" {
			return float32(number), ok
		}
		return number, ok
	}
	return t.readInteger(n)
}

// bits returns the width of a number.
func (t *Type) bits() int {
	bits, _ := strconv.Atoi(t.Kind[1:]) // its kind is such as u8 or f64
	return bits
}

func (t *Type) readInteger(n node) (value component.Value, ok bool) {
	digits := n.text
	// To JSON Schema, 3.0 and 1e2 are integers. Past 2^53 they would not be exact.
	if number, err := strconv.ParseFloat(digits, 64); err == nil && math.Abs(number) < 1<<53 {
		digits = strconv.FormatFloat(number, 'f', -1, 64)
	}
	if t.Kind[0] == 's' {
		number, err := strconv.ParseInt(digits, 10, t.bits())
		value = number
		if t.bits() < 64 {
			value = int32(number)
		}
		return value, err == nil && n.isBare()
	}
	number, err := strconv.ParseUint(digits, 10, t.bits())
	value = number
	if t.bits() < 64 {
		value = uint32(number)
	}
	return value, err == nil && n.isBare()
}

func (t *Type) readRecord(n node) ([]component.Value, error) {
	if n.shape != object {
		return nil, t.mismatch()
	}
	values, given := make([]component.Value, len(t.Parts)), make([]bool, len(t.Parts))
	for _, item := range n.items {
		i := t.index(item.key)
		if i < 0 {
			return nil, fmt.Errorf("%.100q is unknown", item.key)
		} else if given[i] {
			return nil, fmt.Errorf("%s is given twice", item.key)
		}
		value, err := t.Parts[i].Type.read(item)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", item.key, err)
		}
		values[i], given[i] = value, true
	}
	for i, p := range t.Parts {
		if !given[i] && p.Type.Kind != "option" {
			return nil, fmt.Errorf("%s is missing", p.Name)
		}
	}
	return values, nil
}

func (t *Type) readSequence(n node) ([]component.Value, error) {
	if n.shape != sequence || (t.Kind == "tuple" && len(n.items) != len(t.Parts)) {
		return nil, t.mismatch()
	}
	values := make([]component.Value, len(n.items))
	for i, item := range n.items {
		var err error
		if values[i], err = t.itemType(i).read(item); err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return values, nil
}

// itemType returns the type at a place of a list, tuple or record.
func (t *Type) itemType(i int) *Type {
	if t.Kind == "list" {
		return t.element()
	}
	return t.Parts[i].Type
}

// readCase takes `name` and `name(payload)`, and JSON's "name" and {"name": payload}.
func (t *Type) readCase(n node) (component.Value, error) {
	name := n.label()
	if n.shape == object && len(n.items) == 1 {
		name = n.items[0].key
	}
	i := t.index(name)
	if i < 0 || (t.Parts[i].Type != nil) != (len(n.items) == 1) {
		return nil, t.mismatch()
	}
	var payload component.Value
	if len(n.items) == 1 {
		var err error
		if payload, err = t.Parts[i].Type.read(n.items[0]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	switch t.Kind {
	case "enum":
		return uint32(i), nil
	case "result":
		return component.ResultValue{IsErr: name == "err", Payload: payload}, nil
	}
	return component.VariantValue{Disc: uint32(i), Payload: payload}, nil
}

// readOption takes a bare value for some(value), unless that is an option too.
func (t *Type) readOption(n node) (component.Value, error) {
	nested := t.element().Kind == "option"
	inWAVE := n.shape == word && n.text == "some" && len(n.items) == 1
	inJSON := nested && n.shape == object && len(n.items) == 1 && n.items[0].key == "some"
	switch {
	case n.isBare() && n.text == "none":
		return nil, nil
	case inWAVE || inJSON:
		n = n.items[0]
	case nested:
		return nil, t.mismatch()
	}
	value, err := t.element().read(n)
	if nested {
		return component.Some{Value: value}, err
	}
	return value, err
}

func (t *Type) readFlags(n node) (component.Value, error) {
	if n.shape != sequence {
		return nil, t.mismatch()
	}
	var bits uint32
	for _, item := range n.items {
		i := t.index(item.label())
		if i < 0 || item.items != nil || bits&(1<<i) != 0 {
			return nil, t.mismatch()
		}
		bits |= 1 << i
	}
	return bits, nil
}
