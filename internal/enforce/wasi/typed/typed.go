// Package typed lets people and models call a component's functions. It reads
// arguments and writes results, as JSON and in WAVE, the text in which WebAssembly's
// tools write values. Start with [Exports].
package typed

import (
	"errors"
	"fmt"
	"strings"

	"github.com/samyfodil/wazy/component"
	"github.com/samyfodil/wazy/component/wit"
)

const (
	// maxDepth bounds the nesting of a type or a value.
	maxDepth = 64
	// maxParts bounds a function's types once they are written out. Ones that share parts can double at each level.
	maxParts = 10_000
)

// A Type is a WIT type that text can stand for.
type Type struct {
	// Kind is a primitive's name, or list, tuple, record, variant, enum, flags, option or result.
	Kind string
	// Parts are its fields, cases or flags, or its one element. A result has the cases ok and err.
	Parts []Part
}

// A Part has no name in a list, tuple or option, and no type if it is a flag or a bare case.
type Part struct {
	Name string
	Type *Type
}

func (t *Type) element() *Type { return t.Parts[0].Type }

// A Function is one that a component exports.
type Function struct {
	// Name is its own name if no other has that, and else starts with its interface's.
	Name string
	// Interface is "" for a function of the world itself.
	Interface, Member string
	// Params is a record. Result is nil if it returns nothing.
	Params, Result *Type
	// Unusable says why it cannot be called, if it cannot. It then has no types.
	Unusable error
}

// Exports returns the functions of a world, apart from those of WASI's own interfaces.
func Exports(world *wit.World) (functions []*Function) {
	for _, item := range world.Exports {
		if item.Func != nil {
			functions = append(functions, newFunction("", item.Func))
		} else if !strings.HasPrefix(item.Name, "wasi:") {
			for _, f := range item.Interface.Funcs {
				functions = append(functions, newFunction(item.Name, f))
			}
		}
	}
	// A WIT name has no underscore, so these names cannot clash with one.
	spelt := strings.NewReplacer(":", "_", "/", "_", "@", "_", ".", "_", "+", "_")
	lengthen(functions, func(f *Function) string { return shortName(f.Interface) + "_" + f.Member })
	lengthen(functions, func(f *Function) string { return spelt.Replace(f.Interface) + "_" + f.Member })
	return functions
}

// lengthen gives a longer name to each function of an interface that shares its name.
func lengthen(functions []*Function, longer func(*Function) string) {
	uses := map[string]int{}
	for _, f := range functions {
		uses[f.Name]++
	}
	for _, f := range functions {
		if uses[f.Name] > 1 && f.Interface != "" {
			f.Name = longer(f)
		}
	}
}

// shortName turns "acme:notes/api@1.0.0" into "api".
func shortName(iface string) string {
	iface, _, _ = strings.Cut(iface, "@")
	return iface[strings.LastIndex(iface, "/")+1:]
}

var errHandle = errors.New("it takes or returns a resource, or another type that text cannot stand for")

func newFunction(iface string, declared *wit.Func) *Function {
	f := &Function{Name: declared.Name, Interface: iface, Member: declared.Name}
	// With no tags, this fails for any signature that has a resource.
	signature, err := declared.Signature(nil)
	if err != nil || declared.Kind != wit.Freestanding || declared.Accessor != wit.NotAccessor {
		f.Unusable = errHandle
		return f
	}
	b := &builder{signature: signature}
	params := &Type{Kind: "record"}
	for _, p := range signature.Desc.Params {
		params.Parts = append(params.Parts, b.part(p.Name, &p.Type, 0))
	}
	result := b.part("", signature.Desc.Results.Unnamed, 0).Type
	f.Unusable = b.err
	if b.err == nil {
		f.Params, f.Result = params, result
	}
	return f
}

// builder writes out the runtime's types, which refer to each other by index.
type builder struct {
	signature *wit.Signature
	parts     int
	err       error
}

func (b *builder) part(name string, ref *component.TypeRef, depth int) Part {
	b.parts++
	if b.parts > maxParts || depth > maxDepth {
		b.err = fmt.Errorf("its types have over %d parts or %d levels", maxParts, maxDepth)
	}
	if ref == nil || b.err != nil {
		return Part{Name: name}
	}
	if ref.TypeIndex == nil {
		if ref.Primitive == "error-context" {
			b.err = errHandle
		}
		return Part{name, &Type{Kind: ref.Primitive}}
	}
	t := &Type{}
	add := func(name string, ref *component.TypeRef) { t.Parts = append(t.Parts, b.part(name, ref, depth+1)) }
	switch desc := b.signature.Types.Resolver()(*ref.TypeIndex).(type) {
	case component.ListDesc:
		t.Kind = "list"
		add("", &desc.Element)
	case component.OptionDesc:
		t.Kind = "option"
		add("", &desc.Element)
	case component.ResultDesc:
		t.Kind = "result"
		add("ok", desc.Ok)
		add("err", desc.Err)
	case component.TupleDesc:
		t.Kind = "tuple"
		for _, element := range desc.Elements {
			add("", &element)
		}
	case component.RecordDesc:
		t.Kind = "record"
		for _, field := range desc.Fields {
			add(field.Name, &field.Type)
		}
	case component.VariantDesc:
		t.Kind = "variant"
		for _, c := range desc.Cases {
			add(c.Name, c.Type)
		}
	case component.EnumDesc:
		t.Kind = "enum"
		for _, name := range desc.Cases {
			add(name, nil)
		}
	case component.FlagsDesc:
		t.Kind = "flags"
		for _, name := range desc.Names {
			add(name, nil)
		}
	default:
		b.err = errHandle
	}
	return Part{name, t}
}

// Signature writes the function's type as WIT does, with named types spelt out.
func (f *Function) Signature() string {
	if f.Unusable != nil {
		return "func"
	}
	text := "func(" + f.Params.partsText() + ")"
	if f.Result != nil {
		text += " -> " + f.Result.String()
	}
	return text
}

func (t *Type) String() string {
	switch {
	case t == nil:
		return "_"
	case t.Kind == "result" && t.Parts[1].Type != nil:
		return fmt.Sprintf("result<%s, %s>", t.Parts[0].Type, t.Parts[1].Type)
	case t.Kind == "result" && t.Parts[0].Type != nil:
		return fmt.Sprintf("result<%s>", t.Parts[0].Type)
	case t.Kind == "result" || len(t.Parts) == 0:
		return t.Kind
	case t.Parts[0].Name == "":
		return t.Kind + "<" + t.partsText() + ">"
	}
	return t.Kind + " {" + t.partsText() + "}"
}

func (t *Type) partsText() string {
	parts := make([]string, len(t.Parts))
	for i, p := range t.Parts {
		switch {
		case p.Type == nil:
			parts[i] = p.Name
		case p.Name == "":
			parts[i] = p.Type.String()
		case t.Kind == "variant":
			parts[i] = p.Name + "(" + p.Type.String() + ")"
		default:
			parts[i] = p.Name + ": " + p.Type.String()
		}
	}
	return strings.Join(parts, ", ")
}

// Find returns the function with a name, which may also be given as "interface.function".
func Find(functions []*Function, name string) (*Function, error) {
	var names []string
	for _, f := range functions {
		qualified := f.Interface != "" && name == shortName(f.Interface)+"."+f.Member
		switch {
		case f.Name != name && !qualified:
			names = append(names, f.Name)
		case f.Unusable != nil:
			return nil, fmt.Errorf("%s cannot be called: %w", name, f.Unusable)
		default:
			return f, nil
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("it exports no function %.100q, nor any other", name)
	}
	return nil, fmt.Errorf("it exports no function %.100q; it has %.500s", name, strings.Join(names, ", "))
}
