package logged

import (
	"testing"
	"time"
)

func FuzzParseTime(f *testing.F) {
	for _, text := range []string{"2w", "2026-05-31", "2026-05-31 14:00", "2026-05-31t14:00:00+02:00"} {
		f.Add(text)
	}
	now := time.Date(2026, 6, 1, 0, 0, 0, 0, time.FixedZone("", 3600))
	f.Fuzz(func(t *testing.T, text string) {
		moment, err := ParseTime(text, now)
		if err != nil {
			return
		}
		if again, err := ParseTime(moment.Format(time.RFC3339Nano), now); err == nil && !again.Equal(moment) {
			t.Errorf("%q is read as %v, and that as %v", text, moment, again)
		}
		if _, err := ParseAge(text); err == nil && moment.After(now) {
			t.Errorf("the age %q lies ahead", text)
		}
	})
}
