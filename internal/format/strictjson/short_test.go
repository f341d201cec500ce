package strictjson_test

import (
	"encoding/json"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/format/strictjson"
)

// TestEveryShortText is too short to repeat a key, so only the syntax decides.
func TestEveryShortText(t *testing.T) {
	pieces := []string{"{", "}", "[", "]", ",", ":", `"`, `"a"`, `\`, " ", "0", "1", "-"}
	var extend func(text []byte, more int)
	extend = func(text []byte, more int) {
		if err := strictjson.Check(text); (err == nil) != json.Valid(text) {
			t.Fatalf("Check(%q) = %v", text, err)
		}
		if more > 0 {
			for _, piece := range pieces {
				extend(append(text, piece...), more-1)
			}
		}
	}
	extend(nil, 5)
}
