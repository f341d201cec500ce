package scrub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func FuzzMaskJSON(f *testing.F) {
	f.Add(`{"a":["x123456","\u003123456",1234567,true],"123456":{"data":"MTIzNDU2"}}`)
	f.Add(` [ "\ud800123456" , -0.123456e2 ] `)
	const secret = "123456"
	mask := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte(secret), []byte("******")) }
	f.Fuzz(func(t *testing.T, text string) {
		if !json.Valid([]byte(text)) {
			return
		}
		masked := maskJSON(mask, "", []byte(text))
		if !json.Valid(masked) {
			t.Fatalf("%s became %s", text, masked)
		}
		decoder := json.NewDecoder(bytes.NewReader(masked))
		decoder.UseNumber()
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			if strings.Contains(fmt.Sprint(token), secret) {
				t.Errorf("%s became %s", text, masked)
			}
		}
	})
}
