package audit_test

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/broker/audit"
)

func key(n byte) ed25519.PrivateKey { return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{n}, 32)) }

func trusted() audit.Trust {
	return audit.Trust{Keys: []ed25519.PublicKey{key(1).Public().(ed25519.PublicKey)}}
}

// chain returns nine records, the fifth a checkpoint, and their end. change may
// alter each after it is signed and before it is hashed.
func chain(signer ed25519.PrivateKey, change func(*audit.Record)) []string {
	var lines []string
	var honest, prev string
	for seq := int64(1); seq <= 10; seq++ {
		r := audit.Record{Seq: seq, Kind: audit.KindDecision, Decision: "deny", Prev: honest}
		if kind := map[int64]audit.Kind{5: audit.KindCheckpoint, 10: audit.KindEnd}[seq]; kind != "" {
			r.Kind = kind
			r.Sign(signer)
		}
		_, _ = r.Seal()
		honest, r.Prev = r.Hash, prev
		change(&r)
		line, _ := r.Seal()
		lines, prev = append(lines, string(line)), r.Hash
	}
	return lines
}

func rewrite(seq int64) []string {
	return chain(key(1), func(r *audit.Record) {
		if r.Seq == seq {
			r.Decision = "allow"
		}
	})
}

func TestVerifyNamesTheFirstBadRecord(t *testing.T) {
	good := rewrite(0)
	with := func(i int, line string) []string { return slices.Replace(slices.Clone(good), i, i+1, line) }
	for name, c := range map[string]struct {
		lines []string
		want  int64
	}{
		"good":                      {good, 0},
		"CRLF and a blank line":     {with(2, good[2]+"\r\n"), 0},
		"edited":                    {with(2, strings.Replace(good[2], "deny", "allow", 1)), 3},
		"edited and hashed again":   {with(2, rewrite(3)[2]), 3},
		"a field added":             {with(2, strings.TrimSuffix(good[2], "}")+`,"decision":"allow"}`), 3},
		"spaced and escaped anew":   {with(2, strings.NewReplacer(`,"`, `, "`, "deny", `\u0064eny`).Replace(good[2])), 0},
		"fields in another order":   {with(2, strings.TrimSuffix(strings.Replace(good[2], `"v":1,`, "", 1), "}")+`,"v":1}`), 0},
		"spaced and edited":         {with(2, strings.NewReplacer(`,"`, `, "`, "deny", "allow").Replace(good[2])), 3},
		"a field shadowed":          {with(2, `{"decision":"allow",`+good[2][1:]), 3},
		"an unknown field":          {with(2, `{"note":"",`+good[2][1:]), 3},
		"a name in another case":    {with(2, strings.Replace(good[2], `"decision":`, `"Decision":`, 1)), 3},
		"not JSON":                  {with(2, "oops"), 3},
		"too long":                  {with(2, strings.Repeat("x", 2*audit.MaxLine)), 3},
		"newer":                     {with(2, `{"v":2}`), 3},
		"removed":                   {with(2, ""), 3},
		"repeated":                  {with(2, good[1]), 3},
		"head cut":                  {good[1:], 1},
		"tail cut":                  {good[:7], 8},
		"cut at a checkpoint":       {good[:5], 6},
		"tail cut, with the end":    {append(good[:7:7], good[9]), 8},
		"empty":                     {nil, 1},
		"more after the end":        {append(good[:10:10], good[8]), 10},
		"rewritten from the second": {rewrite(2), 1},
		"rewritten from the eighth": {rewrite(8), 6},
		"signed by another key":     {chain(key(2), func(*audit.Record) {}), 1},
		"checkpoint made an end": {chain(key(1), func(r *audit.Record) {
			if r.Seq == 5 {
				r.Kind = audit.KindEnd
			}
		})[:5], 1},
	} {
		summary, err := audit.Verify(strings.NewReader(strings.Join(c.lines, "\n")), trusted())
		fault, bad := errors.AsType[*audit.Fault](err)
		if (c.want == 0 && (err != nil || summary.Records != 9)) || (c.want > 0 && (!bad || fault.Seq != c.want)) {
			t.Errorf("%s: got %v, want a fault at %d", name, err, c.want)
		}
	}
}

func FuzzVerify(f *testing.F) {
	good := strings.Join(rewrite(0), "\n")
	want, _ := audit.Verify(strings.NewReader(good), trusted())
	f.Add(good)
	f.Add(strings.Join(rewrite(8), "\n"))
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := audit.Verify(strings.NewReader(text), trusted()); err == nil && got.Head != want.Head {
			t.Errorf("accepted another log: %q", text)
		}
	})
}
