//go:build linux && (amd64 || arm64)

package inside

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func FuzzASpecArrivesByteForByte(f *testing.F) {
	f.Add("/caf\xe9", "\xff", []byte{0, 6})
	f.Add("", "a\x00b", []byte{1, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, dir, word string, filter []byte) {
		_, _ = decode(filter) // any bytes may be refused, but must not crash
		want := &Spec{Program: "/bin/sh", Dir: dir, Argv: []string{word, ""}, Env: []string{"A=" + word}, Filter: append(filter, 6), Umask: 0o27}
		encoded, err := want.Encode()
		if hasNUL := strings.Contains(dir+word, "\x00"); hasNUL != (err != nil) {
			t.Fatalf("encoding: %v", err)
		} else if hasNUL {
			return
		}
		got, err := decode(encoded)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
		if _, err := decode(encoded[:len(want.Filter)+6]); err == nil {
			t.Error("a shortened message was accepted")
		}
	})
}
