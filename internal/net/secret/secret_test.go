package secret_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/internal/net/weburl"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func declare(t *testing.T, attributes string) ([]secret.Secret, []secret.Problem) {
	t.Helper()
	world := "entities:\n  - {type: secret, id: key, attributes: {" + attributes + "}}\n"
	return secret.All(projecttest.FromText(t, world, "").Table)
}

func TestFaultsInSecrets(t *testing.T) {
	for attributes, want := range map[string]string{
		`source: hunter2`:                                    "`source` must be",
		`value: hunter2`:                                     "must not hold the value",
		`hosts: [a.com]`:                                     "`source` must be",
		`source: "env:A B"`:                                  "name of a variable",
		`source: "command:a hunter2 | b"`:                    "one program",
		`source: "env:A", host: a.com`:                       "`hosts`",
		`source: "env:A", hosts: ["*"]`:                      "bad host",
		`source: "env:A", hosts: [a.com/v1]`:                 "bad host",
		`source: "env:A", hosts: a.com, header: "A: b"`:      "name of a header",
		`source: "env:A", hosts: a.com, header: A, query: b`: "one place",
		`source: "env:A", hosts: a.com, format: token`:       "one {}",
	} {
		_, problems := declare(t, attributes)
		if got := fmt.Sprint(problems); !strings.Contains(got, want) || !strings.Contains(got, "umwelt.world.yml:2") || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", attributes, got, want)
		}
	}
}

func TestWhereASecretGoes(t *testing.T) {
	for _, c := range []struct{ attributes, url, want string }{
		{`hosts: A.com`, "https://a.com./", "map[Authorization:[Bearer v/1]] "},
		{`hosts: a.com`, "http://a.com/", ""},
		{`hosts: "a.com:8443"`, "https://a.com/", ""},
		{`hosts: "*.a.com"`, "https://a.com/", ""},
		{`hosts: 127.0.0.1, format: "token {}"`, "http://127.0.0.1:9/", "map[Authorization:[token v/1]] "},
		{`hosts: a.com, header: x-key`, "https://a.com/", "map[X-Key:[v/1] authorization:[mine]] "},
		{`hosts: a.com, user: git`, "https://a.com/", "map[Authorization:[Basic Z2l0OnYvMQ==]] "},
		{`hosts: a.com, query: k`, "https://a.com/?z=1&%6b=mine&a=2", "map[authorization:[mine]] z=1&a=2&k=v%2F1"},
	} {
		secrets, problems := declare(t, `source: "env:A", `+c.attributes)
		connect, err := weburl.Parse("GET", c.url)
		if err != nil || len(problems) > 0 {
			t.Fatal(err, problems)
		}
		got := ""
		if r := httptest.NewRequest(http.MethodGet, c.url, nil); secrets[0].For(&connect) {
			r.Header["authorization"] = []string{"mine"}
			secrets[0].Add(r, "v/1")
			got = fmt.Sprint(r.Header, " ", r.URL.RawQuery)
		}
		if got != c.want {
			t.Errorf("%s at %s: got %q, want %q", c.attributes, c.url, got, c.want)
		}
	}
}

func TestSources(t *testing.T) {
	testkit.Need(t, "sh")
	t.Setenv("FROM_ENV", "from-env")
	vault := secret.NewVault(testkit.Tree(t, map[string]string{
		"utf16": "\xff\xfew\x00i\x00d\x00e\x00\r\x00\n\x00", "short": "ab\n", "long": strings.Repeat("x", secret.MaxLength+1),
	}))
	for source, want := range map[string]string{
		"env:FROM_ENV":                  "from-env",
		"env:UMWELT_TEST_UNSET":         "is not set",
		"file:utf16":                    "wide",
		"file:short":                    "must have between",
		"file:long":                     "too large",
		"file:none":                     "no such file",
		"command:sh -c 'echo a  value'": "a value",
		"command:cat long":              "command failed",
		"command:sh -c 'echo hunter2; echo hunter2 >&2; exit 3'": "exit status 3",
	} {
		secrets, _ := declare(t, fmt.Sprintf("source: %q", source))
		got, err := vault.Value(t.Context(), secrets[0])
		if (err == nil && got != want) || (err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2"))) {
			t.Errorf("%s: got %q, %v; want %s", source, got, err, want)
		}
	}
	if got := vault.Scrubber(nil).String("a value, wide"); got != "*******, ****" {
		t.Errorf("fetched values are masked as %q", got)
	}
}

func TestScrubberKnowsEncodings(t *testing.T) {
	const value = `s3cr/et+<"v>&?? ~~~value`
	quoted := func(s string) string {
		text, _ := json.Marshal(s)
		return string(text)
	}
	forms := []string{
		value, quoted(value), quoted(quoted(value)), strings.ReplaceAll(quoted(value), "/", `\/`), html.EscapeString(value),
		url.QueryEscape(value), url.PathEscape(value), strings.ToLower(url.QueryEscape(value)), url.QueryEscape(url.QueryEscape(value)),
		hex.EncodeToString([]byte(value)), fmt.Sprintf("%X", value),
	}
	for _, around := range []string{"%s", "a%s", "ab%sc", "abc%sde"} {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			forms = append(forms, encoding.EncodeToString(fmt.Appendf(nil, around, value)))
		}
	}
	scrubber := secret.NewScrubber(value)
	for _, form := range forms {
		if got := scrubber.String("(" + form + ")"); len(got) != len(form)+2 || strings.Count(got, "*") < len(value) {
			t.Errorf("%s became %s", form, got)
		}
	}
}

func TestScrubberJoinsWrappedLines(t *testing.T) {
	const value = "sk_a0123456789abcdefghijKLMNOPQRSTuvwxyz"
	scrubber := secret.NewScrubber(value)
	for _, encode := range []func([]byte) string{base64.StdEncoding.EncodeToString, hex.EncodeToString} {
		for _, lineBreak := range []string{"\n", "\r\n", `\n`, `\r\n`, "\n    "} {
			for offset := range 57 {
				wrap := func(text string) (wrapped string) {
					for line := range slices.Chunk([]byte(text), 76) {
						wrapped += string(line) + lineBreak
					}
					return wrapped
				}
				text := encode([]byte(strings.Repeat("x", offset) + value + " and more"))
				want := wrap(scrubber.String(text))
				read, _ := io.ReadAll(scrubber.Reader(iotest.OneByteReader(strings.NewReader(wrap(text)))))
				if got := scrubber.String(wrap(text)); got != want || string(read) != want || strings.Count(want, "*") < len(value) {
					t.Fatalf("whole %q, streamed %q, want %q", got, read, want)
				}
			}
		}
	}
}

func TestOrdinaryLinesAreNotHeldBack(t *testing.T) {
	var out bytes.Buffer
	w := secret.NewScrubber("hunter2").Writer(&out)
	for _, line := range []string{"a hunt\n", "data: 0123456789abcdefhunt\n\n"} {
		out.Reset()
		if fmt.Fprint(w, line); out.String() != line {
			t.Errorf("of %q, %q came", line, &out)
		}
	}
}

func TestBrokenStreamKeepsHalfASecret(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("key: hunter"), iotest.ErrReader(errors.New("reset at hunter2")))
	got, err := io.ReadAll(secret.NewScrubber("hunter2").Reader(broken))
	if string(got) != "key: " || err.Error() != "reset at *******" {
		t.Errorf("got %q, %v", got, err)
	}
}

// However a stream is cut into pieces, it is masked as it would be whole.
func FuzzStreams(f *testing.F) {
	f.Add("abab", "baba-x", []byte("ababab baba-x aba YWJhYg== abab"), uint8(1))
	f.Add("secret", "secret-two", []byte("a secret-two, a secret-t"), uint8(7))
	f.Add("secret", "nation", []byte(`0123456789abcdefsec\r\n ret-0123456789abcdef\nation-0123456789abcdefse\`), uint8(2))
	f.Fuzz(func(t *testing.T, one, two string, text []byte, size uint8) {
		scrubber := secret.NewScrubber(one, two)
		want := scrubber.Bytes(text)
		if len(one) >= secret.MinLength && !strings.Contains(one, "*") && bytes.Contains(want, []byte(one)) {
			t.Errorf("%q is left in %q", one, want)
		}
		read, _ := io.ReadAll(scrubber.Reader(iotest.OneByteReader(bytes.NewReader(text))))
		var written bytes.Buffer
		w := scrubber.Writer(&written)
		for rest := bytes.NewBuffer(bytes.Clone(text)); rest.Len() > 0; {
			_, _ = w.Write(rest.Next(int(size) + 1))
		}
		if _ = w.Close(); !bytes.Equal(read, want) || !bytes.Equal(written.Bytes(), want) {
			t.Errorf("whole %q, read %q, written %q", want, read, written.Bytes())
		}
	})
}

func TestOtherLanguagesEscapesAreMasked(t *testing.T) {
	s := secret.NewScrubber(`p@ss!'é"*~/`)
	for by, text := range map[string]string{
		"encodeURIComponent": `p%40ss!'%C3%A9%22*~%2F`,
		"URLSearchParams":    `p%40ss%21%27%C3%A9%22*%7E%2F`,
		"json.dumps":         `p@ss!'\u00e9\"*~/`,
		"json_encode":        `p@ss!'\u00e9\"*~\/`,
		"html.escape":        `p@ss!&#x27;é&quot;*~/`,
	} {
		if got := s.String(text); got != strings.Repeat("*", len(text)) {
			t.Errorf("%s: %s", by, got)
		}
	}
}
