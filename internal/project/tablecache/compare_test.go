package tablecache

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
)

func TestALongInputIsComparedToItsLastByte(t *testing.T) {
	text := strings.Repeat("a", 9*longInput)
	input := checker.Input{Path: filepath.Join(t.TempDir(), "world"), SHA256: sha256.Sum256([]byte(text))}
	for i, now := range []string{text, text, text + "a", text[1:], text[1:] + "b", "b" + text[1:], "", text} {
		if err := os.WriteFile(input.Path, []byte(now), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := new(Source).unchanged(input); got != (now == text) {
			t.Errorf("text %d: unchanged is %t", i, got)
		}
	}
}
