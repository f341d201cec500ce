package gitconfig

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var maskings = [][2]string{
	{"[remote \"o\"]\n\turl = https://ada:CANARY@h.example/a.git\n", "[remote \"o\"]\n\turl = https://h.example/a.git\n"},
	{"[remote \"o\"]\r\n\tpushURL = \"https://ghp_canary@h.example/a\"\r\n", "[remote \"o\"]\r\n\tpushURL = \"https://h.example/a\"\r\n"},
	{"[remote \"o\"]\nurl = https://ada:CAN\\\nAR/Y@h.example/a?t=CANARY", "[remote \"o\"]\nurl = https://h.example/a"},
	{"[http \"https://h.example/\"]\n\textraheader = AUTHORIZATION: basic CANARY\n", "[http \"https://h.example/\"]\n\textraheader =\n"},
	{"[http] extraHeader = X: CANARY\nproxy = a:CANARY@p.example:80\n", "[http] extraHeader =\nproxy =\n"},
	{"[url \"https://CANARY@h.example/\"]\ninsteadOf = h:\n", "[url \"https://h.example/\"]\ninsteadOf = h:\n"},
	{"[credential]\nhelper = \"!echo password=CANARY\"\n[github]\ntoken = CANARY\n", "[credential]\nhelper =\n[github]\ntoken =\n"},
	{"# url = https://a:CANARY@h.example\n;token=CANARY\n", "# url = https://h.example\n;token=\n"},
	{"[remote \"o\"]\nurl = ssh://git@h.example:22/a@b\nurl = https://ada@h.example/a\nurl = git@h.example:a\n[core]\naskpass = x\n", ""},
}

func TestMasked(t *testing.T) {
	for _, c := range maskings {
		want := c[1]
		if want == "" {
			want = c[0]
		}
		if diff := cmp.Diff(want, Masked(c[0])); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		const added = "\n[user]\nname = A\n"
		if diff := cmp.Diff(c[0]+added, Unmasked(want+added, c[0])); diff != "" {
			t.Errorf("put back (-want +got):\n%s", diff)
		}
	}
}

func TestALoginDoesNotFollowAChangedLine(t *testing.T) {
	for _, c := range maskings[:4] {
		if got := Unmasked(strings.ReplaceAll(c[1], "h.example", "other.example"), c[0]); strings.Contains(strings.ToUpper(got), "CAN") {
			t.Errorf("another host gets the login:\n%s", got)
		}
	}
}

func FuzzMasked(f *testing.F) {
	for _, c := range maskings {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		if masked := Masked(text); len(masked) > len(text) {
			t.Errorf("%q grew to %q", text, masked)
		}
	})
}
