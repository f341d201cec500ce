// Package scrub masks secrets in MCP messages.
package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Message returns a message with every secret masked. It works on the strings and
// not on their JSON, whose escapes could hide a secret or be broken by the mask.
func Message[T any](g *gate.Gate, message *T) (*T, error) {
	if !g.HasHadSecrets() {
		return message, nil
	}
	data, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	s := scrubbing{mask: g.Scrubber()}
	if tree = s.value("", tree); !s.changed {
		return message, nil
	}
	clean := new(T)
	if data, err = json.Marshal(tree); err != nil || json.Unmarshal(data, clean) != nil {
		return nil, errors.New("umwelt withheld a message that holds a secret which cannot be masked")
	}
	return clean, nil
}

type scrubbing struct {
	mask    *broker.Scrubber
	changed bool
}

func (s *scrubbing) string(text string) string {
	masked := s.mask.String(text)
	s.changed = s.changed || masked != text
	return masked
}

func (s *scrubbing) value(key string, value any) any {
	switch v := value.(type) {
	case string:
		if key == "data" || key == "blob" {
			// Masking the bytes first keeps an image or a blob valid base64.
			if raw, err := base64.StdEncoding.DecodeString(v); err == nil {
				if masked := s.string(string(raw)); masked != string(raw) {
					v = base64.StdEncoding.EncodeToString([]byte(masked))
				}
			}
		}
		return s.string(v)
	case json.Number:
		if masked := s.string(v.String()); masked != v.String() {
			return masked
		}
	case []any:
		for i := range v {
			v[i] = s.value(key, v[i])
		}
	case map[string]any:
		clean := make(map[string]any, len(v))
		for key, item := range v {
			clean[s.string(key)] = s.value(key, item)
		}
		return clean
	}
	return value
}
