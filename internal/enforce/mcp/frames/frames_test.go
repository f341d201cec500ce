package frames

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

type output struct{ bytes.Buffer }

func (*output) Close() error { return nil }

// answerAll answers each call in the input, and returns what was written and the lines that were no messages.
func answerAll(t *testing.T, in io.Reader) (written string, strays []string, err error) {
	t.Helper()
	var out output
	conn, _ := New(in, &out, Handlers{Stray: func(line []byte) { strays = append(strays, string(line)) }}).Connect(t.Context())
	for {
		message, err := conn.Read(t.Context())
		if err != nil {
			return out.String(), strays, err
		}
		if r, ok := message.(*jsonrpc.Request); ok && r.IsCall() {
			if err := conn.Write(t.Context(), &jsonrpc.Response{ID: r.ID, Result: []byte("{}")}); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestLongMessageIsRefused(t *testing.T) {
	_, _, byLine := answerAll(t, bytes.NewReader(make([]byte, MaxMessage+1)))
	_, whole := ReadAll(bytes.NewReader(make([]byte, MaxMessage+1)))
	if !errors.Is(byLine, ErrTooLong) || !errors.Is(whole, ErrTooLong) {
		t.Error(byLine, whole)
	}
}

func TestLinesBatchesAndStrays(t *testing.T) {
	ping := func(id string) string { return `{"jsonrpc":"2.0","id":` + id + `,"method":"ping"}` }
	pong := func(id string) string { return `{"jsonrpc":"2.0","id":` + id + `,"result":{}}` }
	strays := []string{"hello", `{"level":30}`, "[]", ping("4") + "!", "[" + ping("5") + "," + ping("5") + "]"}
	got, gotStrays, err := answerAll(t, strings.NewReader("\ufeff"+ping("1")+"\r\n\n"+strings.Join(strays, "\n")+"\n["+ping("2")+","+ping("3")+"]"))
	if want := pong("1") + "\n[" + pong("2") + "," + pong("3") + "]\n"; !errors.Is(err, io.EOF) || got != want || strings.Join(gotStrays, " ") != strings.Join(strays, " ") {
		t.Errorf("%q, %q, %v", got, gotStrays, err)
	}
}

func TestALineThatIsOwnedOutlastsTheNext(t *testing.T) {
	for _, size := range []int{10, readSize + 1, maxReused, maxReused + 1} {
		first := strings.Repeat("a", size-1) + "\n"
		lines := NewLines(strings.NewReader(first + strings.Repeat("b", size)))
		line, _ := lines.Next()
		line = Own(line)
		if next, err := lines.Next(); err != nil || len(next) != size || string(line) != first {
			t.Errorf("lines of %d bytes: %v", size, err)
		}
	}
}

func FuzzConn(f *testing.F) {
	f.Add(`[{"jsonrpc":"2.0","id":1,"method":"ping"}]` + "\n{")
	f.Fuzz(func(t *testing.T, text string) {
		written, _, _ := answerAll(t, strings.NewReader(text))
		if _, strays, _ := answerAll(t, strings.NewReader(written)); strays != nil {
			t.Errorf("%q was written", strays)
		}
	})
}
