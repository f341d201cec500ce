//go:build linux && (amd64 || arm64)

package inside

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestASpecArrivesByteForByte(t *testing.T) {
	want := &Spec{Program: "/bin/sh", Dir: "/caf\xe9", Argv: []string{"\xff", ""}, Env: []string{"A=\x80"}, Filter: []byte{0, 6}, MaxFDs: 7}
	encoded, err := want.Encode()
	if err != nil {
		t.Fatal(err)
	}
	got, err := decode(bytes.NewReader(encoded))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	if _, err := decode(bytes.NewReader(encoded[:len(encoded)-1])); err == nil {
		t.Error("a shortened message was accepted")
	}
}
