// Package weburl gives a URL's host and path the one spelling by which a policy
// knows them. Call [Parse], or [Host] for a host alone.
package weburl

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/umwelt-policy/umwelt/checker"
)

// maxHost is the length of a host in bytes, before and after it is made ASCII.
const maxHost = 1024

// Parse returns the connection that fetching a URL makes, without a context.
// It names the host that a browser reaches, and refuses a URL about whose host
// clients disagree. An empty method is unknown. Errors never quote the URL,
// which may hold a password.
func Parse(method, rawURL string) (checker.Request, error) {
	r := checker.Request{Access: checker.Connect, Type: "network", Method: strings.ToUpper(method)}
	text := strings.TrimFunc(rawURL, func(r rune) bool { return r <= ' ' })
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return checker.Request{}, errors.New("the URL holds a control character")
	}
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok || !IsScheme(scheme) {
		return checker.Request{}, errors.New("the URL does not start with a scheme such as https://")
	}
	r.Scheme = strings.ToLower(scheme)
	if r.Scheme == "file" {
		return checker.Request{}, errors.New("a file: URL names no host")
	}
	end := strings.IndexAny(rest+"/", "/?#")
	authority, tail := rest[:end], rest[end:]
	if strings.ContainsAny(authority, `\ `) || strings.Count(authority, "@") > 1 {
		return checker.Request{}, errors.New("clients disagree on the host of a URL with a backslash, a space or two @ before its path")
	}
	host := authority[strings.IndexByte(authority, '@')+1:]
	r.Port = defaultPort(r.Scheme)
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		if digits := host[colon+1:]; digits != "" {
			port, err := strconv.ParseUint(digits, 10, 16)
			if err != nil {
				return checker.Request{}, errors.New("the URL's port is not a number up to 65535")
			}
			r.Port = strconv.FormatUint(port, 10)
		}
		host = host[:colon]
	}
	web := slices.Contains([]string{"http", "https", "ws", "wss", "ftp"}, r.Scheme)
	if !web && strings.ContainsFunc(host, func(r rune) bool { return r == '%' || r >= utf8.RuneSelf }) {
		return checker.Request{}, errors.New("outside the web's schemes, a host must be written in plain ASCII")
	}
	if !strings.HasPrefix(host, "[") {
		var err error
		if host, err = url.PathUnescape(host); err != nil || strings.ContainsAny(host, ":[") {
			return checker.Request{}, errors.New("the URL's host is malformed")
		}
	}
	var err error
	if r.ID, err = Host(host); err != nil {
		return checker.Request{}, err
	}
	if strings.Contains(r.ID, ":") {
		r.Alias = "[" + r.ID + "]"
	}
	r.Path = urlPath(tail[:strings.IndexAny(tail+"?", "?#")])
	return r, nil
}

// IsScheme reports whether a text has the form of a URL's scheme.
func IsScheme(s string) bool {
	for i, c := range []byte(s) {
		if !isLetter(c) && (i == 0 || (!isDigit(c) && c != '+' && c != '-' && c != '.')) {
			return false
		}
	}
	return s != ""
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

func defaultPort(scheme string) string {
	switch scheme {
	case "http", "ws":
		return "80"
	case "https", "wss":
		return "443"
	case "ftp":
		return "21"
	case "ssh", "sftp", "scp":
		return "22"
	case "git":
		return "9418"
	}
	return ""
}

// Host returns the id of a host: in lower case and ASCII, with no dot at its
// end. An IP address gets its usual spelling, an IPv6 one without brackets.
func Host(host string) (string, error) {
	if len(host) > maxHost || !utf8.ValidString(host) {
		return "", errors.New("the host is too long, or is not text")
	}
	if strings.Contains(host, ":") {
		if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
			host = host[1 : len(host)-1]
		}
		ip, err := netip.ParseAddr(host)
		if err != nil || ip.Zone() != "" {
			return "", errors.New("the host is not a valid IPv6 address")
		}
		return ip.Unmap().String(), nil
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }) || strings.Contains(strings.ToLower(host), "xn--") {
		ascii, err := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false)).ToASCII(host)
		if err != nil || (strings.Contains(strings.ToLower(host), "xn--") && !strings.Contains(ascii, "xn--")) {
			return "", errors.New("the host is not a valid international name")
		}
		host = ascii
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	labels := strings.Split(host, ".")
	for _, label := range labels {
		if label == "" || len(host) > maxHost || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", errors.New("the host is not a valid name")
		}
	}
	last := labels[len(labels)-1]
	hex, isHex := strings.CutPrefix(last, "0x")
	endsInNumber := strings.Trim(last, "0123456789") == "" || (isHex && strings.Trim(hex, "0123456789abcdef") == "")
	if endsInNumber {
		return ipv4(labels)
	}
	return host, nil
}

// ipv4 reads the spellings that inet_aton does: up to four parts, in any of three bases.
func ipv4(parts []string) (string, error) {
	invalid := errors.New("the host is not a valid IPv4 address")
	if len(parts) > 4 {
		return "", invalid
	}
	var address uint64
	for i, part := range parts {
		base := 10
		if hex, ok := strings.CutPrefix(part, "0x"); ok {
			part, base = cmp.Or(hex, "0"), 16
		} else if part[0] == '0' {
			base = 8
		}
		bits := 8
		if i == len(parts)-1 {
			bits = 8 * (4 - i)
		}
		n, err := strconv.ParseUint(part, base, bits)
		if err != nil {
			return "", invalid
		}
		address = address<<bits | n
	}
	return netip.AddrFrom4([4]byte{byte(address >> 24), byte(address >> 16), byte(address >> 8), byte(address)}).String(), nil
}

// urlPath returns a path with one spelling for each character and no dot
// segments. It returns "", for unknown, where a server could read it as leading
// somewhere else.
func urlPath(raw string) string {
	var b strings.Builder
	for i := 0; i < len(raw); i++ {
		c, escaped := raw[i], false
		if c == '%' && i+2 < len(raw) {
			if n, err := strconv.ParseUint(raw[i+1:i+3], 16, 8); err == nil {
				c, escaped, i = byte(n), true, i+2
			}
		}
		switch {
		case c == '\\' && !escaped:
			return ""
		case isLetter(c), isDigit(c), strings.IndexByte("-._~", c) >= 0:
			b.WriteByte(c)
		case escaped, c <= ' ', c >= utf8.RuneSelf, strings.IndexByte("\"<>`{}", c) >= 0:
			fmt.Fprintf(&b, "%%%02X", c)
		default:
			b.WriteByte(c)
		}
	}
	var kept []string
	segments := strings.Split(strings.TrimPrefix(b.String(), "/"), "/")
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			if hidesDots(segment) {
				return ""
			}
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			if kept[len(kept)-1] == "" {
				return "" // a server that merges slashes goes up one further
			}
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// hidesDots finds ".." behind an escaped slash, a parameter or a second escaping.
func hidesDots(segment string) bool {
	if !strings.ContainsAny(segment, "%;") {
		return false
	}
	plain := strings.NewReplacer("%2F", "/", "%5C", "/", ";", "/", "%3B", "/", "%252E", ".", "%252e", ".", "%252F", "/", "%252f", "/").Replace(segment)
	return strings.Contains("/"+plain+"/", "/../")
}

// LoosePath returns a path as a lenient server reads it: decoded, with slashes merged.
func LoosePath(p string) string {
	if !strings.Contains(p, "%") && !strings.Contains(p, "//") {
		return p
	}
	decoded, err := url.PathUnescape(p)
	if err != nil || !utf8.ValidString(decoded) || strings.IndexByte(decoded, 0) >= 0 {
		decoded = p
	}
	loose := path.Clean(decoded)
	if strings.HasSuffix(decoded, "/") && loose != "/" {
		loose += "/"
	}
	return loose
}

// Find finds the URLs in free text. Gemini takes each word with "://" for
// one; its model may also pick one out of the punctuation around it.
func Find(text string) []string {
	var urls []string
	for _, word := range strings.Fields(text) {
		for from := 0; ; {
			n := strings.Index(word[from:], "://")
			if n < 0 {
				break
			}
			start := from + n
			for start > 0 && isLetter(word[start-1]) {
				start--
			}
			found := strings.TrimRight(word[start:], ".,;:!?)]>\"'`")
			// A URL in the query of another is data.
			if from == 0 || !strings.ContainsAny(word[:start], "?") {
				urls = append(urls, found)
			}
			from += n + len("://")
		}
	}
	return urls
}
