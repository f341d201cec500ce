package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
)

// What a call said is private and does not last, so it is kept beside the chain. Its
// record has only a digest. The text holds a random salt, so the digest lets nobody guess it.

// textLine is how an export holds a text: on a line of its own, after its record.
type textLine struct {
	Kind Kind            `json:"kind"`
	Seq  int64           `json:"seq"`
	Text json.RawMessage `json:"text"`
}

// TextLine returns the line of an export that holds the text of a record.
func TextLine(seq int64, text []byte) []byte {
	return fmt.Appendf(nil, `{"v":2,"seq":%d,"kind":%q,"text":%s}`, seq, KindText, text)
}

// TextDigest returns the digest of a text that is spelt as [Canonical] spells it.
func TextDigest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// HasText reports whether a text is the one that the record was written with, in any spelling.
func (r *Record) HasText(text []byte) bool {
	if r.TextDigest == "" {
		return false
	}
	if TextDigest(text) == r.TextDigest {
		return true
	}
	respelt, err := Canonical(text)
	return err == nil && TextDigest(respelt) == r.TextDigest
}

// Canonical spells a JSON value with sorted keys, no spaces and few escapes.
func Canonical(text []byte) ([]byte, error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
