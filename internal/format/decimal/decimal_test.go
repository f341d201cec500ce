package decimal_test

import (
	"encoding/json"
	"math/big"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/format/decimal"
)

func TestFromJSON(t *testing.T) {
	for number, want := range map[string]string{
		"100": "100", "100.0": "100", "1e2": "100", "1E+2": "100", "-0.0": "0", "12.50": "12.5", "-25e-3": "-0.025",
		"100.00000000000000001": "100.00000000000000001", "9007199254740993": "9007199254740993",
		"1e999999999": "", "1e-999999999": "", "1/2": "", "0x10": "", "007": "", "null": "", "": "", "1e": "",
	} {
		got, ok := decimal.FromJSON(number)
		if ok != (want != "") || (ok && got != want) {
			t.Errorf("%q: got %q, %t; want %q", number, got, ok, want)
		}
	}
}

func FuzzFromJSON(f *testing.F) {
	f.Add("-12.50e-3")
	f.Fuzz(func(t *testing.T, number string) {
		plain, ok := decimal.FromJSON(number)
		if !ok {
			return
		}
		want, _ := new(big.Rat).SetString(number)
		if got, ok := decimal.Parse(plain); !ok || got.Cmp(want) != 0 || !json.Valid([]byte(number)) {
			t.Errorf("%q became %q", number, plain)
		}
	})
}
