package wasi

import (
	"bytes"
	"testing"
)

// What parse writes is a module that it leaves as it is.
func FuzzParse(f *testing.F) {
	f.Add([]byte("\x00asm\x01\x00\x00\x00\x02\x07\x01\x01a\x01b\x00\x00\x04\x04\x01\x70\x00\x01"))
	f.Add([]byte("\x00asm\x01\x00\x00\x00\x0a\x06\x01\x04\x01\x02\x7f\x0b"))
	f.Add([]byte("\x00asm\x0d\x00\x01\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parse(data)
		if err != nil {
			return
		}
		again, err := parse(m.binary)
		if err != nil || !bytes.Equal(again.binary, m.binary) || len(again.imports) != len(m.imports) {
			t.Errorf("%q became %q, and then: %v", data, m.binary, err)
		}
	})
}
