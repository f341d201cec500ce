package logged_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

func TestDescribe(t *testing.T) {
	for stored, want := range map[string]string{
		`{"argv":["git","commit","-m","it's"]}`:             `git commit -m 'it'\''s'`,
		`{"args":{"command":"a && b","description":"x"}}`:   "a && b",
		`{"args":{"command":["ls","a b"]}}`:                 "ls 'a b'",
		`{"args":{"limit":5,"file_path":"a","z":{"b": 1}}}`: `a limit=5 z={"b":1}`,
		`{"accesses":[{"access":"connect","type":"network","id":"a.example","method":"GET","scheme":"https","port":"443","path":"/x"},
			{"access":"use","type":"secret","id":"s"}]}`: "GET https://a.example/x, use secret#s",
		`{"accesses":[{"access":"run","type":"exec","id":"rm","args":["-r","x"]}]}`: "rm -r x",
	} {
		var call logged.Call
		if err := json.Unmarshal([]byte(stored), &call); err != nil || call.Describe() != want {
			t.Errorf("%s: got %s, %v", stored, call.Describe(), err)
		}
	}
}

func TestIsDetail(t *testing.T) {
	for _, c := range []struct {
		call logged.Call
		want bool
	}{
		{logged.Call{Outcome: logged.Allowed}, false},
		{logged.Call{Outcome: logged.Asked}, false},
		{logged.Call{Repeat: true, Outcome: logged.Allowed}, true},
		{logged.Call{Repeat: true, Outcome: logged.Asked}, true},
		{logged.Call{Repeat: true, Outcome: logged.Denied}, false},
		{logged.Call{Part: true, Outcome: logged.Allowed}, true},
		{logged.Call{Part: true, Outcome: logged.Approved}, false},
		{logged.Call{Part: true, Outcome: logged.Denied}, false},
	} {
		if got := c.call.IsDetail(); got != c.want {
			t.Errorf("%+v: got %v, want %v", c.call, got, c.want)
		}
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 5, 31, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"90m": "2026-05-31T08:30:00Z", " 7D ": "2026-05-24T10:00:00Z", "2w": "2026-05-17T10:00:00Z", "0": "2026-05-31T10:00:00Z",
		"2026-05-01": "2026-04-30T22:00:00Z", "2026-05-01 14:00": "2026-05-01T12:00:00Z", "2026-05-01t14:00:00.5z": "2026-05-01T14:00:00Z",
		"": "", "7": "", "-1h": "", "-1d": "", "99999999999d": "", "yesterday": "", "2026-13-01": "",
	} {
		got, err := logged.ParseTime(text, now)
		if (err != nil) != (want == "") || (err == nil && got.UTC().Format(time.RFC3339) != want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func FuzzParseAge(f *testing.F) {
	f.Add("30d")
	f.Fuzz(func(t *testing.T, text string) {
		if age, _ := logged.ParseAge(text); age < 0 {
			t.Errorf("%q is read as %v", text, age)
		}
	})
}
