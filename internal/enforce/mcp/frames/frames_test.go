package frames

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
)

func TestLongMessageIsRefused(t *testing.T) {
	_, err := io.ReadAll(Filter(bytes.NewReader(make([]byte, MaxMessage+1)), Handlers{}))
	if err == nil || !strings.Contains(err.Error(), "longer than 64 MB") {
		t.Error(err)
	}
}

func TestFilter(t *testing.T) {
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	var strays []string
	got, err := io.ReadAll(Filter(strings.NewReader("\ufeff"+ping+"\r\n\nhello\n{\"level\":30}\n[]\n["+ping+"]"), Handlers{
		Stray: func(line []byte) { strays = append(strays, string(line)) },
	}))
	if err != nil || string(got) != ping+"\n["+ping+"]\n" || strings.Join(strays, " ") != `hello {"level":30} []` {
		t.Errorf("%q, %q, %v", got, strays, err)
	}
}

func FuzzFilter(f *testing.F) {
	f.Add(`[{"jsonrpc":"2.0","id":1,"result":{}}]` + "\n{")
	f.Fuzz(func(t *testing.T, text string) {
		got, _ := io.ReadAll(Filter(strings.NewReader(text), Handlers{Stray: func([]byte) {}}))
		for line := range bytes.Lines(got) {
			if !json.Valid(line) {
				t.Errorf("%q passed", line)
			}
		}
	})
}
