package preview2

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// The cases of header-error.
const invalidSyntax, immutable = 0, 2

// fields is an HTTP header. Those of a request or a response cannot be changed.
type fields struct {
	list   []wire.Field
	frozen bool
}

func (*fields) kind() string { return "fields" }

func named(name value) func(wire.Field) bool {
	return func(f wire.Field) bool { return strings.EqualFold(string(f.Name), name.(string)) }
}

func (f *fields) get(name value) tuple {
	values := tuple{}
	for _, field := range f.list {
		if named(name)(field) {
			values = append(values, []byte(field.Value))
		}
	}
	return values
}

// change adds values under a name, in place of the old ones if it replaces.
func (f *fields) change(name value, values tuple, replaces bool) value {
	notInToken := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	breaksLine := func(v value) bool { return strings.ContainsAny(string(v.([]byte)), "\r\n\x00") }
	switch {
	case f.frozen:
		return failed(variant(immutable, nil))
	case name == "" || strings.ContainsFunc(name.(string), notInToken) || slices.ContainsFunc(values, breaksLine):
		return failed(variant(invalidSyntax, nil))
	case replaces:
		f.list = slices.DeleteFunc(f.list, named(name))
	}
	for _, v := range values {
		f.list = append(f.list, wire.Field{Name: wire.Raw(name.(string)), Value: wire.Raw(v.([]byte))})
	}
	return succeeded(nil)
}

func fieldFunctions() functions {
	return functions{
		"[constructor]fields": func(tuple) value { return &fields{} },
		"[static]fields.from-list": func(args tuple) value {
			f := &fields{}
			for _, entry := range args[0].(tuple) {
				result := f.change(entry.(tuple)[0], entry.(tuple)[1:], false)
				if result != succeeded(nil) {
					return result
				}
			}
			return succeeded(f)
		},
		"[method]fields.get":    method(func(f *fields, args tuple) value { return f.get(args[0]) }),
		"[method]fields.has":    method(func(f *fields, args tuple) value { return slices.ContainsFunc(f.list, named(args[0])) }),
		"[method]fields.set":    method(func(f *fields, args tuple) value { return f.change(args[0], args[1].(tuple), true) }),
		"[method]fields.delete": method(func(f *fields, args tuple) value { return f.change(args[0], nil, true) }),
		"[method]fields.append": method(func(f *fields, args tuple) value { return f.change(args[0], args[1:], false) }),
		"[method]fields.clone":  method(func(f *fields, _ tuple) value { return &fields{list: slices.Clone(f.list)} }),
		"[method]fields.entries": method(func(f *fields, _ tuple) value {
			entries := tuple{}
			for _, field := range f.list {
				entries = append(entries, tuple{asString(field.Name), []byte(field.Value)})
			}
			return entries
		}),
	}
}
