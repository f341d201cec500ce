package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Scrubber masks values, as they are and in the usual encodings. Each byte of a
// match becomes "*", so lengths and offsets stay right.
type Scrubber struct{ needles [][]byte }

// NewScrubber returns a scrubber of the given values.
func NewScrubber(values ...string) *Scrubber {
	var forms []string
	for _, value := range values {
		for _, form := range spellings(value) {
			// A result is often JSON, and may hold JSON in turn.
			forms = append(append(forms, form), jsonSpellings(form)...)
		}
	}
	slices.Sort(forms)
	s := &Scrubber{}
	for _, form := range slices.Compact(forms) {
		if len(form) >= MinLength {
			s.needles = append(s.needles, []byte(form))
		}
	}
	return s
}

func spellings(value string) []string {
	hexed, query := hex.EncodeToString([]byte(value)), url.QueryEscape(value)
	forms := append(jsonSpellings(value), value, hexed, strings.ToUpper(hexed))
	// Libraries differ in how they write quotes, and in which marks they leave alone.
	for _, quotes := range [][2]string{{"&#34;", "&#39;"}, {"&quot;", "&#39;"}, {"&quot;", "&#x27;"}, {"&quot;", "&#039;"}, {"&quot;", "&apos;"}, {`"`, "'"}} {
		forms = append(forms, strings.NewReplacer("&#34;", quotes[0], "&#39;", quotes[1]).Replace(html.EscapeString(value)))
	}
	spaced := strings.ReplaceAll(query, "+", "%20")
	component := strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(spaced)
	form := strings.NewReplacer("%2A", "*", "~", "%7E").Replace(query)
	for _, escaped := range []string{query, spaced, component, form, strings.ReplaceAll(spaced, "%2F", "/"), url.PathEscape(value), url.QueryEscape(query)} {
		forms = append(forms, escaped, lowerEscapes(escaped))
	}
	// Inside longer base64 the value may start at any of three offsets. The
	// characters that it shares with its neighbours are left out.
	for offset := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			text := encoding.EncodeToString(append(make([]byte, offset), value...))
			if from, to := (offset*8+5)/6, (offset+len(value))*8/6; from < to {
				forms = append(forms, text[from:to], text[from:])
			}
		}
	}
	return forms
}

func jsonSpellings(value string) []string {
	var forms []string
	for _, escapeHTML := range []bool{false, true} {
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(escapeHTML)
		_ = encoder.Encode(value) // a string always encodes
		text := out.String()[1 : out.Len()-len("\"\n")]
		forms = append(forms, text, asciiOnly(text))
	}
	for _, text := range forms {
		forms = append(forms, strings.ReplaceAll(text, "/", `\/`))
	}
	return forms
}

func asciiOnly(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			out = append(out, byte(unit))
		} else {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return string(out)
}

func lowerEscapes(escaped string) string {
	parts := strings.Split(escaped, "%")
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.ToLower(parts[i][:2]) + parts[i][2:]
	}
	return strings.Join(parts, "%")
}

// mask masks in dst whatever matches in src, which is as long: as it stands, and
// with its wrapped lines joined.
func (s *Scrubber) mask(dst, src []byte, breaks []span) {
	s.maskLine(dst, src)
	if len(breaks) > 0 {
		joined := join(dst, breaks)
		s.maskLine(joined, join(src, breaks))
		for kept := range between(breaks, len(dst)) {
			joined = joined[copy(dst[kept.from:kept.to], joined):]
		}
	}
}

// maskLine allows for matches that overlap.
func (s *Scrubber) maskLine(dst, src []byte) {
	for _, needle := range s.needles {
		for from, masked := 0, 0; ; from++ {
			n := bytes.Index(src[from:], needle)
			if n < 0 {
				break
			}
			from += n
			for masked = max(masked, from); masked < from+len(needle); masked++ {
				dst[masked] = '*'
			}
		}
	}
}

// Bytes returns data with every secret masked. It does not change data.
func (s *Scrubber) Bytes(data []byte) []byte {
	if len(s.needles) == 0 {
		return data
	}
	masked := bytes.Clone(data)
	s.mask(masked, data, wraps(data))
	return masked
}

// String is [Scrubber.Bytes] for text.
func (s *Scrubber) String(text string) string { return string(s.Bytes([]byte(text))) }

// Error returns err, or only its masked text if that held a secret.
func (s *Scrubber) Error(err error) error {
	if err != nil {
		if text := s.String(err.Error()); text != err.Error() {
			return errors.New(text)
		}
	}
	return err
}

// stream masks text that comes in pieces. It holds back only an ending that
// could be the start of a secret, so that events arrive when they are sent.
type stream struct {
	*Scrubber
	// text and masked are what is held back, after the last bytes that were sent.
	text, masked []byte
	sent         int
}

// push returns what is now safe to pass on; at the end, all that is left.
func (s *stream) push(data []byte, end bool) []byte {
	s.text, s.masked = append(s.text, data...), append(s.masked, data...)
	breaks := wraps(s.text)
	s.mask(s.masked, s.text, breaks)
	safe := len(s.text)
	if !end {
		safe = s.unfinished(s.text)
	}
	if !end && len(breaks) > 0 {
		safe = min(safe, unjoin(s.unfinished(join(s.text, breaks)), breaks))
	}
	safe = max(safe, s.sent)
	out, drop := s.masked[s.sent:safe], max(0, safe-wrapContext)
	s.text, s.masked, s.sent = s.text[:copy(s.text, s.text[drop:])], bytes.Clone(s.masked[drop:]), safe-drop
	return out
}

// unfinished returns where the longest ending starts that a secret could go on from.
func (s *Scrubber) unfinished(text []byte) int {
	start := len(text)
	for _, needle := range s.needles {
		for from := max(0, len(text)-len(needle)+1); from < start; from++ {
			if text[from] == needle[0] && bytes.HasPrefix(needle, text[from:]) {
				start = from
			}
		}
	}
	return start
}

// Reader masks what is read from r.
func (s *Scrubber) Reader(r io.Reader) io.Reader {
	if len(s.needles) == 0 {
		return r
	}
	return &reader{stream: stream{Scrubber: s}, from: r}
}

type reader struct {
	stream
	from  io.Reader
	ready []byte
	err   error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.from.Read(p)
		// After a failure, what is held back stays so: it may be most of a secret.
		r.ready = r.push(p[:n], errors.Is(r.err, io.EOF))
		clear(p[:n])
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	if len(r.ready) > 0 {
		return n, nil
	}
	return n, r.Error(r.err)
}

// Writer masks what is written to w. Close writes what was held back, and
// leaves w open.
func (s *Scrubber) Writer(w io.Writer) io.WriteCloser { return &writer{stream{Scrubber: s}, w} }

type writer struct {
	stream
	to io.Writer
}

func (w *writer) Write(p []byte) (int, error) {
	if _, err := w.to.Write(w.push(p, false)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *writer) Close() error {
	_, err := w.to.Write(w.push(nil, true))
	return err
}
