package lsp

import (
	_ "embed"
	"encoding/json"
	"slices"
	"strings"
)

// WorldSchema is the JSON Schema of world files.
//
//go:embed world.schema.json
var WorldSchema string

// schema is the part of it from which keys and values are completed and described.
type schema struct {
	Description string
	Examples    []string
	Properties  map[string]*schema
	Defs        map[string]*schema `json:"$defs"`
}

func worldSchema() *schema {
	var s schema
	_ = json.Unmarshal([]byte(WorldSchema), &s) // a test loads it
	return &s
}

// sectionAt returns the top-level key under which the end of a text lies, and the keys
// that may stand there. At the top level itself it is "".
func sectionAt(before string) (string, map[string]*schema) {
	s := worldSchema()
	lines := strings.Split(before, "\n")
	if _, atTop := match(`^[\w-]*(:[^{]*)?$`, lines[len(lines)-1]); atTop && !strings.HasPrefix(lines[len(lines)-1], "-") {
		return "", s.Properties
	}
	for _, line := range slices.Backward(lines) {
		if key, ok := match(`^(\w[\w-]*)\s*:`, line); ok {
			entry := s.Defs[map[string]string{"entities": "entity", "discover": "discovery", "projections": "projection"}[key[1]]]
			if entry == nil {
				return key[1], nil
			}
			return key[1], entry.Properties
		}
	}
	return "", nil
}

// describeKey says what the key at an offset is for.
func describeKey(text string, offset int) string {
	_, keys := sectionAt(text[:offset])
	if _, isKey := match(`^[\w-]*:`, text[offset:]); isKey && keys[wordAt(text, offset)] != nil {
		return keys[wordAt(text, offset)].Description
	}
	return ""
}

// world completes a key or a value of a world file.
func (c *completer) world(before string) {
	line := before[strings.LastIndex(before, "\n")+1:]
	section, keys := sectionAt(before)
	if section == "fixed" {
		c.clamp(line)
		return
	}
	value, inValue := match(`([\w-]+):\s+(?:\[(?:[^\]]*,)?\s*)?["']?([^\s"',\[\]{}]*)$`, line)
	// An item of a list that has a line of its own.
	if item, ok := match(`^\s*-\s+["']?([^\s"']*)$`, line); ok && keys == nil {
		value, inValue, keys = []string{"", section, item[1]}, true, worldSchema().Properties
	}
	if !inValue {
		if typed, ok := match(`(?:^[\s-]*|[{,]\s*)([\w-]*)$`, line); ok {
			for key, s := range keys {
				c.offer(typed[1], propertyItem, s.Description, key)
			}
		}
		return
	}
	switch key, typed := value[1], value[2]; {
	case keys[key] == nil:
	case key == "root":
		c.onDisk(typed, "")
	case key == "include" && section != "discover":
		c.onDisk(typed, ".yml")
	case key == "type":
		for _, t := range c.Sheet.Types {
			if t.Name != "task" {
				c.offer(typed, classItem, "type", t.Name)
			}
		}
	default:
		c.offer(typed, valueItem, "", keys[key].Examples...)
	}
}

// clamp completes a line under `fixed`, whose keys are selectors.
func (c *completer) clamp(line string) {
	if selector, ok := match(`^\s+(?:"([^"]*)|'([^']*))$`, line); ok {
		c.policy(cursorAfter(selector[1] + selector[2]))
	} else if value, ok := match(`([\w-]+):\s+([\w-]*)$`, line); ok && c.Sheet.Property(value[1]) != nil {
		c.values(value[2], c.Sheet.Property(value[1]))
	} else if key, ok := match(`(?:^\s+|[{,]\s*)([\w-]*)$`, line); ok {
		c.properties(key[1], "use")
	}
}
