package engine

import (
	"encoding/json"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

func FuzzParseRequest(f *testing.F) {
	f.Add([]byte(`{"url":"https://a.test","method":"POST","headers":{"a":["b","c"]},"body":"aGk="}`))
	f.Add([]byte(`{"url":1}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, body, err := parseRequest(text)
		if err != nil {
			return
		}
		// This is how it travels to the process that judges it.
		var judged wire.HTTPRequest
		sent, _ := json.Marshal(r)
		if err := json.Unmarshal(sent, &judged); err != nil || judged.URL != r.URL || judged.Method != r.Method || judged.Size() != r.Size() {
			t.Errorf("%q arrives as %+v: %v", text, judged, err)
		}
		if r.Size() > wire.MaxHead || len(body) > wire.MaxBody {
			t.Errorf("%q is past the limits", text)
		}
	})
}
