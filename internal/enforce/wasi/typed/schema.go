package typed

import (
	"encoding/json"
	"math"
)

// schema is as much of JSON Schema as the types need.
type schema struct {
	Type                 string             `json:"type,omitempty"`
	Enum                 []string           `json:"enum,omitempty"`
	AnyOf                []*schema          `json:"anyOf,omitempty"`
	Properties           map[string]*schema `json:"properties,omitzero"`
	Required             []string           `json:"required,omitempty"`
	AdditionalProperties *bool              `json:"additionalProperties,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	PrefixItems          []*schema          `json:"prefixItems,omitempty"`
	MinItems             int                `json:"minItems,omitempty"`
	MaxItems             int                `json:"maxItems,omitempty"`
	UniqueItems          bool               `json:"uniqueItems,omitempty"`
	MinLength            int                `json:"minLength,omitempty"`
	MaxLength            int                `json:"maxLength,omitempty"`
	Minimum              *float64           `json:"minimum,omitempty"`
	Maximum              *float64           `json:"maximum,omitempty"`
}

// InputSchema describes the function's arguments as one JSON object.
func (f *Function) InputSchema() json.RawMessage { return f.Params.schema().text() }

// OutputSchema describes {"result": VALUE} for a call that succeeds. It is nil if that has no value.
func (f *Function) OutputSchema() json.RawMessage {
	t := f.Result
	if t != nil && t.Kind == "result" {
		t = t.Parts[0].Type
	}
	if t == nil {
		return nil
	}
	return objectOf("result", t.schema()).text()
}

func (s *schema) text() json.RawMessage {
	text, _ := json.Marshal(s) // these types always can be
	return text
}

func objectOf(name string, value *schema) *schema {
	return &schema{Type: "object", Properties: map[string]*schema{name: value}, Required: []string{name}, AdditionalProperties: new(false)}
}

func (t *Type) schema() *schema {
	switch t.Kind {
	case "bool":
		return &schema{Type: "boolean"}
	case "string":
		return &schema{Type: "string"}
	case "char":
		return &schema{Type: "string", MinLength: 1, MaxLength: 1}
	case "f32", "f64":
		return &schema{Type: "number"}
	case "list":
		return &schema{Type: "array", Items: t.element().schema()}
	case "flags":
		return &schema{Type: "array", Items: t.casesSchema(), UniqueItems: true}
	case "enum", "variant", "result":
		return t.casesSchema()
	case "option":
		some := t.element().schema()
		if t.element().Kind == "option" {
			some = objectOf("some", some)
		}
		return &schema{AnyOf: []*schema{some, {Type: "null"}}}
	case "tuple":
		s := &schema{Type: "array", MinItems: len(t.Parts), MaxItems: len(t.Parts)}
		for _, p := range t.Parts {
			s.PrefixItems = append(s.PrefixItems, p.Type.schema())
		}
		return s
	case "record":
		s := &schema{Type: "object", Properties: map[string]*schema{}, AdditionalProperties: new(false)}
		for _, p := range t.Parts {
			s.Properties[p.Name] = p.Type.schema()
			if p.Type.Kind != "option" {
				s.Required = append(s.Required, p.Name)
			}
		}
		return s
	}
	return t.integerSchema()
}

// casesSchema gives a bare case as its name, and any other as an object with that one key.
func (t *Type) casesSchema() *schema {
	bare := &schema{Type: "string"}
	var all []*schema
	for _, p := range t.Parts {
		if p.Type == nil {
			bare.Enum = append(bare.Enum, p.Name)
		} else {
			all = append(all, objectOf(p.Name, p.Type.schema()))
		}
	}
	if bare.Enum != nil {
		all = append(all, bare)
	}
	if len(all) == 1 {
		return all[0]
	}
	return &schema{AnyOf: all}
}

func (t *Type) integerSchema() *schema {
	s := &schema{Type: "integer"}
	span, signed := math.Ldexp(1, t.bits()), t.Kind[0] == 's'
	if !signed {
		s.Minimum = new(0.0)
	}
	switch {
	case t.bits() == 64: // most readers of JSON would round these bounds
	case signed:
		s.Minimum, s.Maximum = new(-span/2), new(span/2-1)
	default:
		s.Maximum = new(span - 1)
	}
	return s
}
