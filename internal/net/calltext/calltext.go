// Package calltext makes a call fit for the log. It masks secrets, leaves out the bodies
// of files and bounds the size, and keeps what a policy needs to judge the call again.
package calltext

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

const (
	// MaxCall is how many bytes of one call's arguments are kept.
	MaxCall = 64 << 10
	// maxOther is how many are kept of one text that is not known to name what the call acts on.
	maxOther = 2 << 10
	// maxScanned is how much of one text is looked through. A longer one is cut anyway.
	maxScanned = 1 << 20
	// maxDepth is how deep arguments may nest.
	maxDepth = 16
)

// Cleaner cleans the parts of one call.
type Cleaner struct {
	// Scrub turns each byte of a secret that the broker knows into "*".
	Scrub func(string) string
	// Altered says that something has been masked or left out, and Incomplete that
	// something has been cut for its size.
	Altered, Incomplete bool

	used int
	// subjects are the dotted names of the arguments that say what the tool acts on.
	subjects []string
	// patches are those among them that hold a patch, and writes says that the tool changes files.
	patches []string
	writes  bool
	// hidden are the values that have been masked, in lower case.
	hidden []string
}

// Text cleans a text that says what a call acts on, such as a command or a URL.
func (c *Cleaner) Text(text string) string {
	return c.bounded(c.maskedBy(lookalikesInScript, text), MaxCall)
}

// Name cleans the id of something that the call was found to reach.
func (c *Cleaner) Name(id string) string { return c.Text(c.maskHidden(id)) }

// Mask masks the secrets in a line that umwelt wrote about a call, and cuts nothing.
func (c *Cleaner) Mask(line string) string {
	line = c.maskHidden(replace(line, c.known(line)))
	return replace(line, lookalikes(line))
}

func (c *Cleaner) masked(text string) string { return c.maskedBy(lookalikes, text) }

func (c *Cleaner) maskedBy(find func(string) []span, text string) string {
	// The broker's own come first, since a cut or another mask could leave half of one.
	clean := c.maskKnown(text)
	clean = withoutHereFiles(clean)
	if len(clean) > maxScanned {
		clean, c.Incomplete = clean[:maxScanned], true
	}
	clean = c.maskFound(clean, find(clean))
	c.Altered = c.Altered || clean != text
	return clean
}

// maskKnown writes a word where the scrubber writes stars, which a shell would expand.
func (c *Cleaner) maskKnown(text string) string {
	spans := c.known(text)
	for _, s := range spans {
		c.remember(text[s.from:s.to])
	}
	return replace(text, spans)
}

// known finds the secrets that the broker knows.
func (c *Cleaner) known(text string) (spans []span) {
	starred := c.Scrub(text)
	if starred == text {
		return nil
	}
	for at := 0; at < len(text); at++ {
		if starred[at] == text[at] {
			continue
		}
		// A secret may hold a star, or be wrapped over several lines.
		to := len(text) - len(strings.TrimLeft(starred[at:], "*"))
		spans, at = append(spans, span{at, to}), to
	}
	return spans
}

func (c *Cleaner) bounded(text string, most int) string {
	most = max(min(most, MaxCall-c.used), 0)
	if len(text) > most {
		text, c.Altered, c.Incomplete = strings.ToValidUTF8(text[:most], "")+"…", true, true
	}
	c.used += len(text) + len(`"",`)
	return text
}

// Words cleans the words of a command, in which a flag and its value stand apart.
func (c *Cleaner) Words(words []string) (clean []string) {
	if len(words) == 0 {
		return nil
	}
	// A script, as after `bash -c`, is masked by its own grammar.
	scripts := map[int]string{}
	for i, word := range words {
		if i > 0 && strings.HasPrefix(words[i-1], "-") && !strings.HasPrefix(words[i-1], "--") && strings.HasSuffix(words[i-1], "c") {
			scripts[i], word = c.maskedBy(lookalikesInScript, word), ""
		}
		kept := withoutHereFiles(c.maskKnown(strings.ReplaceAll(word, wordBreak, "\uFFFD")))
		if isPatch(kept) {
			kept = patchHeaders(kept)
		}
		clean = append(clean, kept[:min(len(kept), maxScanned)])
	}
	joined := strings.Join(clean, wordBreak) + wordBreak
	clean = strings.Split(c.maskFound(joined, lookalikes(joined)), wordBreak)[:len(words)]
	for i, script := range scripts {
		clean[i] = script
	}
	c.Altered = c.Altered || !slices.Equal(clean, words)
	for i := range clean {
		if c.used >= MaxCall {
			c.Altered, c.Incomplete = true, true
			return append(clean[:i], "…")
		}
		clean[i] = c.bounded(clean[i], MaxCall)
	}
	return clean
}

// Args cleans a tool's arguments. The table, if there is one, may describe the tool.
func (c *Cleaner) Args(table *checker.Table, tool string, args map[string]json.RawMessage) map[string]json.RawMessage {
	if len(args) == 0 {
		return nil
	}
	c.learn(table, tool)
	return c.object("", args, 0)
}

// learn finds out which of a tool's arguments a verdict depends on.
func (c *Cleaner) learn(table *checker.Table, tool string) {
	builtIn := harness.BuiltIn(tool)
	if guess, ok := harness.FilesystemTool(tool); ok {
		builtIn = guess
	}
	c.writes = slices.Contains(harness.Classes(builtIn), string(harness.Write))
	for _, e := range harness.Effects(builtIn) {
		if e.Does != harness.Nothing {
			c.subjects = slices.Concat(c.subjects, e.Args, e.Folders, e.To)
		}
		if e.Does == harness.Patches {
			c.patches = append(c.patches, e.Args...)
		}
	}
	if table == nil {
		return
	}
	entity, isListed := table.Entity("tool", harness.ToolID(table, tool))
	if !isListed {
		return
	}
	for _, arg := range entity.Args {
		verb, _, _ := strings.Cut(arg.Effect, " ")
		if verb != "none" && verb != "unlisted" {
			c.subjects = append(c.subjects, arg.Name)
		}
		if verb == "patch" {
			c.patches = append(c.patches, arg.Name)
		}
		c.writes = c.writes || verb == "write"
	}
}

func (c *Cleaner) object(prefix string, members map[string]json.RawMessage, depth int) map[string]json.RawMessage {
	// What the call acts on comes first, so that no other argument can use up its room.
	var first, rest []string
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if slices.Contains(c.subjects, prefix+key) {
			first = append(first, key)
		} else {
			rest = append(rest, key)
		}
	}
	// Headers and variables often come as a list of {"name": …, "value": …}.
	isSecretPair := members["value"] != nil && (IsSecretName(textOf(members["name"])) || IsSecretName(textOf(members["key"])))
	clean := make(map[string]json.RawMessage, len(members))
	for _, key := range append(first, rest...) {
		if c.used >= MaxCall {
			c.Altered, c.Incomplete = true, true
			break
		}
		arg := argument{path: prefix + key, isBody: isBodyName(key), isSecret: IsSecretName(key) || (isSecretPair && key == "value")}
		clean[c.bounded(c.masked(key), maxOther)] = c.value(arg, members[key], depth)
	}
	return clean
}

// argument is what the name of an argument says of its value.
type argument struct {
	path             string
	isBody, isSecret bool
}

func (c *Cleaner) value(arg argument, raw json.RawMessage, depth int) json.RawMessage {
	raw = bytes.TrimSpace(raw)
	var members map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case depth > maxDepth || len(raw) == 0:
		c.Altered, c.Incomplete = true, true
		return encode("…")
	case raw[0] == '"':
		return encode(c.string(arg, textOf(raw)))
	case string(raw) == "true" || string(raw) == "false" || string(raw) == "null":
		return raw
	case arg.isSecret && !slices.Contains(c.subjects, arg.path):
		c.Altered = true
		return encode(logged.Masked)
	case arg.isBody && (raw[0] == '{' || raw[0] == '[') && !c.leadsToSubject(arg.path):
		c.Altered = true
		return encode(sizeNote(string(raw)))
	case raw[0] == '{' && json.Unmarshal(raw, &members) == nil:
		return encode(c.object(arg.path+".", members, depth+1))
	case raw[0] == '[' && json.Unmarshal(raw, &items) == nil:
		return c.list(arg, raw, items, depth+1)
	}
	// A number may be a secret that the broker knows, or very long.
	if text := c.bounded(c.masked(string(raw)), maxOther); text != string(raw) || !json.Valid(raw) {
		return encode(text)
	}
	return raw
}

func (c *Cleaner) leadsToSubject(path string) bool {
	return slices.ContainsFunc(c.subjects, func(subject string) bool { return strings.HasPrefix(subject+".", path+".") })
}

func (c *Cleaner) list(arg argument, raw json.RawMessage, items []json.RawMessage, depth int) json.RawMessage {
	var words []string
	mayBeCommand := !c.writes && json.Unmarshal(raw, &words) == nil && len(words) > 0
	if mayBeCommand {
		return encode(c.Words(words))
	}
	for i := range items {
		if c.used >= MaxCall {
			c.Altered, c.Incomplete = true, true
			return encode(items[:i])
		}
		c.used += len("{},")
		items[i] = c.value(arg, items[i], depth)
	}
	return encode(items)
}

func (c *Cleaner) string(arg argument, text string) string {
	isSubject := slices.Contains(c.subjects, arg.path)
	var kept string
	switch {
	case isPatch(text) || (slices.Contains(c.patches, arg.path) && strings.Contains(text, "\n")):
		kept = c.Text(patchHeaders(text))
	case isSubject:
		return c.Text(text)
	case arg.isSecret && text != "":
		kept = logged.Masked
	case arg.isBody || (c.writes && (strings.Contains(text, "\n") || isLooseBodyName(arg.path))):
		kept = sizeNote(text)
	default:
		return c.bounded(c.masked(text), maxOther)
	}
	c.Altered = c.Altered || kept != text
	return kept
}

// isLooseBodyName holds the names that mean a file's content only to a tool that writes files.
func isLooseBodyName(path string) bool {
	_, name := lastWord(path)
	return slices.Contains([]string{"text", "data", "body", "source", "code", "value", "lines"}, strings.ToLower(name))
}

// textOf returns a JSON string's text, and "" for any other value.
func textOf(value json.RawMessage) (text string) {
	_ = json.Unmarshal(value, &text)
	return text
}

// encode leaves "&" and its like as they are, for whoever reads or searches the log.
func encode[T any](value T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it is made of strings and of JSON that has been read
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
