package acc

import (
	"testing"
)

func FuzzParseRateAndConstraints(f *testing.F) {
	f.Add("10 / Hour")
	f.Add(Constraints{MaxSpawnDepth: new(2), RequireApproval: []string{"a:b"}}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if calls, per, err := ParseRate(text); err == nil && (calls < 1 || per <= 0) {
			t.Errorf("%q is read as %d in %v", text, calls, per)
		}
		once := ParseConstraints(text).String()
		if twice := ParseConstraints(once).String(); twice != once {
			t.Errorf("%q is read as %s, and that as %s", text, once, twice)
		}
	})
}
