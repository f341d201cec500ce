//go:build linux && (amd64 || arm64)

package inside

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func FuzzSpec(f *testing.F) {
	f.Add("/bin/sh", "\xff\x00", uint64(7), []byte{0, 0, 3, 200})
	f.Fuzz(func(t *testing.T, program, word string, limit uint64, junk []byte) {
		_, _ = decode(junk)
		want := &Spec{Program: program, Dir: word, Argv: []string{word, ""}, Env: []string{program}, Filter: []byte("f" + word), MaxFDs: limit}
		encoded := want.Encode()[8:]
		got, err := decode(encoded)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
		if _, err := decode(encoded[:len(encoded)-1]); err == nil {
			t.Error("a shortened message was accepted")
		}
	})
}
