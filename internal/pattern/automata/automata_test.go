package automata

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

// random returns an expression and the same in the syntax of package regexp.
func random(r *rand.Rand, depth int) (Expr, string) {
	if depth == 0 {
		switch n := r.IntN(8); n {
		case 0:
			return AnyText(), ".*"
		case 1:
			return Star(Except("/")), "[^/]*"
		default:
			s := []string{"a", "b", "/", "a/", "ab", ""}[n-2]
			return Text(s), s
		}
	}
	x, xs := random(r, depth-1)
	y, ys := random(r, r.IntN(depth))
	switch r.IntN(6) {
	case 0:
		return Star(x), "(" + xs + ")*"
	case 1:
		return Alt(x, y), "(" + xs + "|" + ys + ")"
	}
	return Seq(x, y), xs + ys
}

func allStrings(letters string, length int) []string {
	out := []string{""}
	for i := 0; len(out[i]) < length; i++ {
		for _, c := range letters {
			out = append(out, out[i]+string(c))
		}
	}
	return out
}

func TestOperationsAgreeWithRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	texts := allStrings("ab/x", 4)
	for range 400 {
		ex, xs := random(r, 3)
		ey, ys := random(r, 3)
		x, y := MustBuild(ex), MustBuild(ey)
		rx, ry := regexp.MustCompile("^("+xs+")$"), regexp.MustCompile("^("+ys+")$")
		both, _ := Intersect(x, y)
		either, _ := Union(x, y)
		only, _ := Minus(x, y)
		not, after, joined := Complement(x), x.After("a/"), MustBuild(Seq(Of(x), Of(y)))
		rj := regexp.MustCompile("^(" + xs + ")(" + ys + ")$")
		for _, s := range texts {
			inX, inY := rx.MatchString(s), ry.MatchString(s)
			got := [...]bool{x.Matches(s), both.Matches(s), either.Matches(s), only.Matches(s), not.Matches(s), after.Matches(s), joined.Matches(s)}
			want := [...]bool{inX, inX && inY, inX || inY, inX && !inY, !inX, rx.MatchString("a/" + s), rj.MatchString(s)}
			if got != want {
				t.Fatalf("%q and %q on %q: got %v, want %v", xs, ys, s, got, want)
			}
		}
		within, _ := Subset(x, y, All())
		if within != only.Empty() {
			t.Fatalf("%q within %q: %v, but the difference says otherwise", xs, ys, within)
		}
		if s, found, _ := Difference(x, y, All()); found && (!rx.MatchString(s) || ry.MatchString(s)) {
			t.Fatalf("%q is no difference of %q and %q", s, xs, ys)
		}
		if again, _ := Union(both, only); again.Key() != x.Key() || Complement(not).Key() != x.Key() {
			t.Fatalf("%q has two keys", xs)
		}
	}
}

func TestIndexAgreesWithItsLanguages(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	texts := allStrings("ab/x", 5)
	for range 40 {
		langs := make([]*Lang, 1+r.IntN(60))
		for i := range langs {
			e, _ := random(r, 3)
			langs[i] = MustBuild(e)
		}
		index := NewIndex(langs)
		for _, s := range texts {
			var want []int32
			for i, l := range langs {
				if l.Matches(s) {
					want = append(want, int32(i))
				}
			}
			if got := index.Match(s, nil); !slices.Equal(got, want) {
				t.Fatalf("%q: %s", s, cmp.Diff(want, got))
			}
		}
	}
}

func TestFloatingFoldersShareOneSmallMachine(t *testing.T) {
	var langs []*Lang
	for _, name := range allStrings("abc", 4)[1:] {
		langs = append(langs, MustBuild(Seq(Alt(Seq(), Seq(AnyText(), Text("/"))), Text(name+"/"), AnyText())))
	}
	uses := NewIndex(langs).Nodes[0].Uses
	if len(uses) != 1 || len(uses[0].Machine.Pass) > 4*len(langs) {
		t.Errorf("%d machines, the first of %d states, for %d patterns", len(uses), len(uses[0].Machine.Pass), len(langs))
	}
}

func TestAnEndingIsFoundInTheLastBytes(t *testing.T) {
	ending := func(s string) *Lang { return MustBuild(Seq(AnyText(), Text(s))) }
	for want, langs := range map[int][]*Lang{
		3: {ending(".go")},
		5: {ending(".go"), ending(".yaml")},
		0: {ending(".go"), MustBuild(Seq(AnyText(), Text("/test_"), Star(Except("/"))))},
	} {
		if got := NewIndex(langs).Nodes[0].Uses[0].Machine.Window; got != want {
			t.Errorf("got a window of %d, want %d", got, want)
		}
	}
}

func TestWhatTheFirstBytesSettleIsOutputOnce(t *testing.T) {
	notHidden := MustBuild(Seq(Except("."), AnyText()))
	use := NewIndex([]*Lang{notHidden}).Nodes[0].Uses[0]
	if got := use.run("src/main.go", nil); len(got) != 1 {
		t.Errorf("got the outputs %v", got)
	}
}

func TestLowerCaseSuffices(t *testing.T) {
	either := Alt(Text("a"), Text("A"))
	for i, c := range []struct {
		e    Expr
		want bool
	}{
		{Seq(AnyText(), Text(".pem")), true},
		{Seq(either, Text("b"), AnyText()), true},
		{Seq(AnyText(), Text("/Makefile")), false},
		{Seq(Text("Src/"), AnyText()), false},
		{Seq(Except("a"), Text("b")), false},
		{Alt(Text("Ab"), Text("aB"), Text("x")), false},
		{Alt(Seq(Runes(false, RuneRange{'T', '_'}), Text("A")), Seq(Runes(false, RuneRange{'t', 'z'}), either)), false},
	} {
		if got := MustBuild(c.e).LowerCaseSuffices(); got != c.want {
			t.Errorf("case %d: got %v", i, got)
		}
	}
}

func TestRunes(t *testing.T) {
	ranges := []RuneRange{{'a', 'é'}, {0x7F0, 0x1234}, {0xD000, 0x10400}}
	in, out := MustBuild(Runes(false, ranges...)), MustBuild(Runes(true, ranges...))
	for c := rune(0); c < 0x12000; c++ {
		want := slices.ContainsFunc(ranges, func(r RuneRange) bool { return r.Lo <= c && c <= r.Hi })
		if utf8.ValidRune(c) && (in.Matches(string(c)) != want || out.Matches(string(c)) == want) {
			t.Fatalf("%U: want %v", c, want)
		}
	}
	for _, s := range []string{"\xff", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"} {
		if in.Matches(s) || out.Matches(s) {
			t.Errorf("%q is not a character", s)
		}
	}
}

func TestBudget(t *testing.T) {
	parts := []Expr{AnyText(), Text("a")}
	for range 30 {
		parts = append(parts, Except(""))
	}
	if _, err := Build(Seq(parts...)); !errors.Is(err, ErrBudget) {
		t.Errorf("got %v, want ErrBudget", err)
	}
	if l, err := Build(Seq(AnyText(), Text(strings.Repeat("ab", 500)))); err != nil || !l.Matches(strings.Repeat("ab", 501)) {
		t.Errorf("a long, plain pattern: %v", err)
	}
}
