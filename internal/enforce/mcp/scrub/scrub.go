// Package scrub masks secrets in MCP messages.
package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"

	fastjson "github.com/segmentio/encoding/json"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Message returns a message with every secret masked.
func Message[T any](g *gate.Gate, message *T) (*T, error) {
	if !g.HasHadSecrets() {
		return message, nil
	}
	data, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	masked := Value(g, "", data)
	if bytes.Equal(masked, data) {
		return message, nil
	}
	clean := new(T)
	decoder := json.NewDecoder(bytes.NewReader(masked))
	decoder.UseNumber()
	if decoder.Decode(clean) != nil {
		return nil, errors.New("umwelt withheld a message that holds a secret which cannot be masked")
	}
	return clean, nil
}

// Value does the same for valid JSON that stands under a key. It works on the strings
// and not on their JSON, whose escapes could hide a secret or be broken by the mask.
func Value(g *gate.Gate, key string, data []byte) []byte {
	if !g.HasHadSecrets() {
		return data
	}
	return maskJSON(g.Scrubber().Bytes, key, data)
}

// A masker returns a text with its secrets masked.
type masker func([]byte) []byte

func maskJSON(mask masker, key string, data []byte) []byte {
	var clean []byte
	copied, isBase64 := 0, isBase64Key(key)
	for tokens := fastjson.NewTokenizer(data); tokens.Next(); {
		var text []byte
		switch tokens.Kind().Class() {
		case fastjson.String:
			text = tokens.String()
		case fastjson.Num:
			text = tokens.Value
		default:
			continue
		}
		if masked := maskText(mask, text, isBase64 && !tokens.IsKey); !bytes.Equal(masked, text) {
			end := len(data) - tokens.Remaining()
			clean = fastjson.AppendEscape(append(clean, data[copied:end-len(tokens.Value)]...), string(masked), 0)
			copied = end
		}
		if tokens.IsKey {
			isBase64 = isBase64Key(string(text))
		}
	}
	if clean == nil {
		return data
	}
	return append(clean, data[copied:]...)
}

func isBase64Key(key string) bool { return key == "data" || key == "blob" }

func maskText(mask masker, text []byte, isBase64 bool) []byte {
	// Masking the bytes first keeps an image or a blob valid base64.
	if isBase64 {
		if raw, err := base64.StdEncoding.AppendDecode(nil, text); err == nil {
			if masked := mask(raw); !bytes.Equal(masked, raw) {
				text = base64.StdEncoding.AppendEncode(nil, masked)
			}
		}
	}
	return mask(text)
}
