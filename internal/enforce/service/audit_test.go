package service

import (
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/broker/audit"
)

func TestTheLogIsPagedByCursor(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *site) {
		r := s.start(Config{})
		handle, id := r.open("{}")
		r.open("{}")
		r.send(handle, "POST /v1/authorize", `{"tool":"nonesuch","args":{"text":"private words"}}`)

		var seqs []int64
		page := recordPage{Cursor: "0", More: true}
		for page.More {
			text := r.want(200, "", operatorToken, "GET /v1/audit/records?limit=2&cursor="+page.Cursor, "")
			if page = parse[recordPage](t, text); strings.Contains(text, "private") {
				t.Errorf("a text came unasked: %s", text)
			}
			for _, record := range page.Records {
				seqs = append(seqs, parse[audit.Record](t, string(record)).Seq)
			}
		}
		if len(seqs) != 3 || seqs[2] != 3 {
			t.Errorf("got the records %v", seqs)
		}
		r.want(200, `"records":[]`, operatorToken, "GET /v1/audit/records?cursor="+page.Cursor, "")
		r.open("{}")
		r.want(200, `"seq":4`, operatorToken, "GET /v1/audit/records?cursor="+page.Cursor, "")
		r.want(200, `"enforcer"`, operatorToken, "GET /v1/audit/records?text=true&refused=true&since=1h&task="+id, "")

		slice := r.want(200, "private words", operatorToken, "GET /v1/audit?after=2&text=true", "")
		if summary, err := audit.Verify(strings.NewReader(slice), audit.Trust{}); err != nil || summary.Skipped != 2 {
			t.Errorf("%+v, %v", summary, err)
		}
		for _, query := range []string{"cursor=x", "cursor=-1", "limit=0", "limit=1001", "since=soon", "text=perhaps"} {
			r.want(400, "must be", operatorToken, "GET /v1/audit/records?"+query, "")
		}
	})
}
