package upstream

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
)

// A list that passes for the known one is not checked against the pins.
func FuzzKnownResult(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":1,"result":`, `}`)
	f.Add(`{"result": `, `,"id":1,"\u0072esult":{"tools":[1]}}`)
	f.Add(`{"id":1,"error":{"result":`, `},"result":{}}`)
	f.Add(`{"id":1,"a\"result":`, `,"\u0072esult":{}}`)
	f.Add(`{"id":1,"result":`, `,"result" :{}}`)
	const known = `{"tools":[]}`
	f.Fuzz(func(t *testing.T, before, after string) {
		message := []byte(before + known + after)
		a, isKnown := (&tap{known: []byte(known)}).knownIn(message)
		if !isKnown {
			return
		}
		var read object
		if err := json.Unmarshal(message, &read); err != nil || string(read["result"]) != known || !bytes.Equal(read["id"], a.ID) {
			t.Errorf("%s passes for the known result: %v", message, err)
		}
	})
}

func FuzzTrimmer(f *testing.F) {
	f.Add(`{"content":[{"type":"text","text":"LONG"},{"type":"video"},null],"structuredContent":{"a":` + "\n" + `"LONG"}}`)
	f.Add(`{"messages":[{"content":{"type":"resource","resource":{"blob":"LONG"}}}],"contents":[{"text":"LONG"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		result := []byte(strings.Replace(text, "LONG", strings.Repeat("x", bulkSize), 4))
		trim := trimmer{keep: func(_ string, value []byte) []byte {
			// It is written to the client as it is, in the middle of a line.
			if !json.Valid(value) || bytes.ContainsAny(value, "\r\n") {
				t.Errorf("%q has a value that would break its message", text)
			}
			return []byte(`"ticket"`)
		}}
		if trimmed := trim.result(result); trimmed != nil && !json.Valid(trimmed) {
			t.Errorf("%q became %q", text, trimmed)
		}
	})
}

func FuzzEvents(f *testing.F) {
	f.Add("id: 1\r\ndata: {\"id\":1,\r\ndata: \"result\":{\"a\":1}}\r\n\r\n: ping\n\ndata:x")
	pass := func(t *testing.T, stream string) string {
		unchanged := &tap{edit: func([]byte) []byte { return nil }}
		out, err := io.ReadAll(&events{lines: frames.NewLines(strings.NewReader(stream)), tap: unchanged})
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		once := pass(t, stream)
		// The SDK must find no data but what the tap has seen, which is one line an event.
		for event := range strings.SplitSeq(once, "\n\n") {
			data := slices.DeleteFunc(strings.Split(event, "\n"), func(line string) bool { return !strings.HasPrefix(line, "data:") })
			if len(data) > 1 {
				t.Errorf("%q became %q", stream, once)
			}
		}
		if twice := pass(t, once); twice != once {
			t.Errorf("%q became %q and then %q", stream, once, twice)
		}
	})
}
