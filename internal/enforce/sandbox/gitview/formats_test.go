//go:build linux

package gitview

import (
	"slices"
	"strings"
	"testing"
)

func FuzzPackIndex(f *testing.F) {
	f.Add(uint32(1), []byte(strings.Repeat("i", 20)+"crc."+"\x80\x00\x00\x00"+"an offset"))
	f.Add(uint32(1<<31), []byte("short"))
	f.Fuzz(func(t *testing.T, count uint32, rest []byte) {
		head := be.AppendUint32(append([]byte("\xfftOc\x00\x00\x00\x02"), make([]byte, 255*4)...), count)
		x, err := parsePackIndex(append(head, rest...), 20)
		if err != nil {
			return
		}
		// An object that is left out would be surveyed by nobody.
		listed := slices.Sorted(slices.Values(x.inPackOrder()))
		var want []string
		for id := range slices.Chunk(rest[:20*count], 20) {
			want = append(want, string(id))
		}
		if !slices.Equal(listed, slices.Sorted(slices.Values(want))) {
			t.Errorf("%d objects are listed as %q", count, listed)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"version":1,"top":"/p","loose":"MTIzNDU2Nzg="}`+"\na\x00\x02id"), "src/b", []byte("ids"))
	f.Add([]byte(`{"version":1}`+"\na\x00\x7f"), "b", []byte{})
	f.Fuzz(func(t *testing.T, content []byte, name string, ids []byte) {
		_, isRecord := parseRecord(content)
		if !isRecord || !slices.Contains(content, '\n') || strings.Contains(name, "\x00") || len(ids) == 0 || len(ids) > 127 {
			return
		}
		longer := slices.Concat(content, []byte(name), []byte{0, byte(len(ids))}, ids)
		if r, ok := parseRecord(longer); !ok || !slices.Equal(r.files[name], ids) {
			t.Errorf("a file after %q is lost", content)
		}
		if _, ok := parseRecord(longer[:len(longer)-1]); ok {
			t.Errorf("%q passes though it is cut short", longer)
		}
	})
}
