package pin

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/fsserver"
)

// maxDepth is how far into nested objects the guesses reach, and maxSchemas how
// many parts of one tool's schema are followed, since they may refer to each other.
const maxDepth, maxSchemas = 4, 10_000

// schema is the part of a JSON schema that bears on a guess. The raw fields take several forms.
type schema struct {
	Type       json.RawMessage
	Format     string
	Enum       []json.RawMessage
	Items      json.RawMessage
	Properties map[string]json.RawMessage
	Required   []string

	Ref                 string `json:"$ref"`
	AnyOf, OneOf, AllOf []json.RawMessage
}

func readSchema(raw json.RawMessage) (s schema) {
	_ = json.Unmarshal(raw, &s) // what does not fit gives no hint
	return s
}

// resolve reads the schema of one value: of an item if it is a list, and through
// the references and alternatives in which generators wrap a model or an optional field.
func (g guesser) resolve(raw json.RawMessage, depth int) schema {
	s := readSchema(raw)
	*g.budget--
	if depth == 0 || *g.budget < 0 {
		return s
	}
	inner := slices.Concat(s.AllOf, s.AnyOf, s.OneOf)
	if s.Items != nil {
		inner = append(inner, s.Items)
	}
	if target, ok := g.definitions[s.Ref]; ok {
		inner = append(inner, target)
	}
	if len(inner) == 0 {
		return s
	}
	// It can name a thing only if an alternative is free text.
	merged := schema{Type: json.RawMessage(`"object"`), Format: s.Format, Required: s.Required, Properties: map[string]json.RawMessage{}}
	maps.Copy(merged.Properties, s.Properties)
	for _, raw := range inner {
		part := g.resolve(raw, depth-1)
		if part.isText() && s.Enum == nil {
			merged.Type, merged.Format = nil, cmp.Or(merged.Format, part.Format)
		}
		maps.Copy(merged.Properties, part.Properties)
		if len(inner) == 1 {
			merged.Required = append(merged.Required, part.Required...)
		}
	}
	return merged
}

func (s schema) isText() bool {
	return s.Enum == nil && (s.Type == nil || strings.Contains(string(s.Type), "string"))
}

// definitions returns the schemas that a `$ref` can name.
func definitions(raw json.RawMessage) map[string]json.RawMessage {
	var top map[string]json.RawMessage
	_ = json.Unmarshal(raw, &top) // what does not fit gives no hint
	found := map[string]json.RawMessage{}
	for _, section := range []string{"$defs", "definitions", "properties"} {
		var named map[string]json.RawMessage
		_ = json.Unmarshal(top[section], &named)
		for name, value := range named {
			found["#/"+section+"/"+name] = value
		}
	}
	return found
}

// guess says what a tool's arguments probably touch, by their names and formats.
func guess(t *mcp.Tool) []Arg {
	// These take a file or a folder, in ways that no effect describes as well as what is built in.
	if hasAny([]string{t.Name}, "create_directory move_file get_file_info") {
		return nil
	}
	raw, _ := json.Marshal(t.InputSchema) // it has just been decoded
	name := words(t.Name)
	g := guesser{verb: "write", name: name, definitions: definitions(raw), budget: new(maxSchemas)}
	g.transfers, g.sends = hasAny(name, "copy move rename") && hasAny(name, "file files directory folder"), hasAny(name, "send invite share forward")
	switch {
	case fsserver.Lists(t.Name):
		g.verb = "list"
	case hasAny(name, "delete remove rm unlink"):
		g.verb = "delete"
	case hasAny(name, "write edit create update save move rename append"):
	case t.Annotations != nil && t.Annotations.ReadOnlyHint, hasAny(name, "copy read get list search find view show upload send"):
		g.verb = "read"
	}
	return g.object("", g.resolve(raw, maxDepth), true, maxDepth)
}

type guesser struct {
	// verb is what the tool does to a file, and remote says that its paths are not on this machine.
	verb   string
	remote bool
	// transfers says that its source and destination are files, and sends that an email address is a recipient's.
	transfers, sends bool
	// name has the words of the tool's. spans says that the object at hand has a "to" that is nobody.
	name  []string
	spans bool

	definitions map[string]json.RawMessage
	budget      *int
}

func (g guesser) object(prefix string, s schema, required bool, depth int) []Arg {
	args := []Arg{}
	g.remote = g.remote || (s.Properties["repo"] != nil && s.Properties["owner"] != nil) || s.Properties["bucket"] != nil
	// With "from" beside it, "to" is the other end of a relation or a range, unless something speaks of a message.
	around := slices.Concat(g.name, words(prefix), words(strings.Join(slices.Collect(maps.Keys(s.Properties)), " ")))
	g.spans = s.Properties["from"] != nil && !g.sends && !hasAny(around, "mail email message sms reply draft subject body cc bcc pay transfer amount")
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		// One that cannot be written stays unlisted, which makes its calls `ask`.
		if !writable(name) || strings.Contains(name, ".") {
			continue
		}
		value, needed := g.resolve(s.Properties[name], maxDepth), required && slices.Contains(s.Required, name)
		if len(value.Properties) > 0 && depth > 0 {
			if nested := g.object(prefix+name+".", value, needed, depth-1); slices.ContainsFunc(nested, func(a Arg) bool { return a.Effect != "none" }) {
				args = append(args, nested...)
				continue
			}
		}
		effect := g.effect(words(name), value)
		if effect != "none" && !needed {
			effect += " optional"
		}
		args = append(args, Arg{prefix + name, effect})
	}
	return args
}

func (g guesser) effect(name []string, s schema) string {
	if len(name) == 0 || !s.isText() {
		return "none"
	}
	if n := len(name); n > 1 && hasAny(name[n-1:], "name names list") && hasAny(name[n-2:n-1], "file dir directory folder host url recipient") {
		name = name[:n-1]
	}
	last := name[len(name)-1:]
	switch {
	case s.Format == "uri" || s.Format == "url" || hasAny(last, "url urls href endpoint host hosts hostname"):
		return "connect network"
	case s.Format == "email" || hasAny(last, "recipient recipients cc bcc") || (len(name) == 1 && name[0] == "to" && !g.transfers && !g.spans),
		g.sends && hasAny(last, "email emails") && !hasAny(name, "from sender reply"):
		return "send recipient"
	case hasAny(last, "command cmd"):
		return "run exec"
	case g.remote:
	case hasAny(last, "attachment attachments"):
		return "read file"
	case hasAny(last, "path paths file files filename filenames filepath filepaths dir dirs directory directories folder folders"), g.transfers && hasAny(last, "source src from destination dest dst target to"):
		if hasAny(name, "output out dest destination dst") || (g.transfers && hasAny(name, "target to")) {
			return "write file"
		}
		return g.verb + " file"
	}
	return "none"
}

// words cuts a name in snake, kebab or camel case.
func words(name string) []string {
	var spaced strings.Builder
	lower := false
	for _, r := range name {
		if lower && unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		lower = unicode.IsLower(r)
		spaced.WriteRune(unicode.ToLower(r))
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

func hasAny(name []string, wanted string) bool {
	return slices.ContainsFunc(strings.Fields(wanted), func(word string) bool { return slices.Contains(name, word) })
}
