package strictjson_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/format/strictjson"
)

// isStrict is the slow, obvious model: it reads one value token by token.
func isStrict(dec *json.Decoder, depth int) bool {
	token, _ := dec.Token()
	open, nested := token.(json.Delim)
	if !nested {
		return true
	}
	keys := map[json.Token]bool{}
	for dec.More() {
		if open == '{' {
			key, _ := dec.Token()
			if keys[key] {
				return false
			}
			keys[key] = true
		}
		if !isStrict(dec, depth+1) {
			return false
		}
	}
	_, _ = dec.Token()
	return depth <= 200
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		``, `1`, `"a"`, `{}`, `{} {}`, ` { "a" : [ 1 , true,null ] ,"b":{"a":-1e3}, "c":"\\\"}" } `, `{"a":1,"\u0061":2}`, `[{"a":{"b":1,"b":1}}]`,
		"{\"\xff\":1,\"\xfe\":2}", `{"a":"\ud800é"}`, `{"a":1`, strings.Repeat("[", 201) + strings.Repeat("]", 201), strings.Repeat("[", 202) + strings.Repeat("]", 202),
		`[1,]`, `[,1]`, `[1 2]`, `{"a":1,}`, `{"a" 1}`, `{a:1}`, `{"a":}`, `[01]`, `[0,-0.5e+1,tru]`, `[1}`, `{"a":1]`, "1\x00", "[\x00]", "\"\n\"", `"\x"`, `"\u12g4"`, `"\u12`, `"\`, `1"a"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		strict := json.Valid(data) && isStrict(dec, 0)
		if err := strictjson.Check(data); (err == nil) != strict {
			t.Fatalf("Check(%q) = %v", data, err)
		}
		var want map[string]json.RawMessage
		if !strict || json.Unmarshal(data, &want) != nil {
			want = nil
		}
		got, err := strictjson.Members(data)
		if diff := cmp.Diff(want, got); diff != "" || (err == nil) != (want != nil) {
			t.Fatalf("Members(%q): %v\n%s", data, err, diff)
		}
		for _, raw := range got {
			var wantText string
			isString := raw[0] == '"' && json.Unmarshal(raw, &wantText) == nil
			if text, ok := strictjson.String(raw); ok != isString || text != wantText {
				t.Errorf("String(%q) = %q, %v", raw, text, ok)
			}
		}
	})
}
