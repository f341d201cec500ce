package mcpproxy

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// The ids of the `resource` entities that stand for the rest of the protocol.
// None has a scheme, so no URI can pass for one.
const (
	samplingID     = "sampling"
	rootsID        = "roots"
	instructionsID = "instructions"
	promptPrefix   = "prompt/"
)

func use(id string) checker.Request {
	return checker.Request{Access: checker.Use, Type: "resource", ID: id}
}

func allows(v *gate.View, r checker.Request) bool {
	return v.Check(r, gate.Regular).Verdict == checker.Allow
}

var uriParts = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*):(//[^/?#]*)?([^?#]*)(.*)$`)
})

// uri is a resource's address, cut into its parts.
type uri struct {
	scheme, authority string
	// raw is the path as written, and path the same with its escapes decoded.
	raw, path string
	rest      string
}

// parseURI refuses an address that a server could take for another: parsers drop
// control characters and outer spaces, turn backslashes round and follow "..".
func parseURI(text string) (uri, bool) {
	m := uriParts().FindStringSubmatch(text)
	if m == nil || strings.TrimSpace(text) != text {
		return uri{}, false
	}
	u := uri{scheme: strings.ToLower(m[1]), authority: strings.ToLower(m[2]), raw: m[3], rest: m[4]}
	var err error
	if u.path, err = url.PathUnescape(u.raw); err != nil {
		return uri{}, false
	}
	odd := func(r rune) bool { return r == '\\' || unicode.IsControl(r) }
	dots := func(segment string) bool { return segment == "." || segment == ".." }
	return u, !strings.ContainsFunc(text, odd) && !strings.ContainsAny(u.path, "\\\x00") && !slices.ContainsFunc(strings.Split(u.path, "/"), dots)
}

// file returns the path that a file: URI names on this machine.
func (u uri) file() (string, bool) {
	path := u.path
	if runtime.GOOS == "windows" {
		path = strings.TrimPrefix(path, "/")
	}
	local := u.authority == "" || u.authority == "//" || u.authority == "//localhost"
	// A server that does not decode would open the file of the undecoded name.
	_, missing := os.Lstat(u.raw)
	return filepath.Clean(path), u.scheme == "file" && local && u.rest == "" && filepath.IsAbs(path) && (u.raw == u.path || missing != nil)
}

// reading returns the access that reading a resource makes.
func reading(v *gate.View, text string) (checker.Request, bool) {
	u, ok := parseURI(text)
	if !ok {
		return checker.Request{}, false
	}
	if u.scheme != "file" {
		// A denial also holds for the address as a lenient server reads it.
		r, path := use(text), u.path
		for strings.Contains(path, "//") {
			path = strings.ReplaceAll(path, "//", "/")
		}
		r.Alias = u.scheme + ":" + u.authority + strings.TrimSuffix(path, "/")
		return r, true
	}
	path, ok := u.file()
	// What a server says of a folder could name hidden files.
	if info, err := os.Stat(path); !ok || (err == nil && info.IsDir()) {
		return checker.Request{}, false
	}
	return readOf(v, path)
}

// seesURI reports whether the client may know of a resource.
func seesURI(v *gate.View, text string) bool {
	r, ok := reading(v, text)
	return ok && sees(v, r)
}

// seesTemplate reports whether the client may know of some resource that a URI template stands for.
func seesTemplate(v *gate.View, template string) bool {
	start, _, open := strings.Cut(template, "{")
	if !open {
		return seesURI(v, template)
	}
	u, ok := parseURI(start + "x")
	if start != "" && !ok {
		return false
	}
	if u.scheme != "file" {
		r := use(start)
		r.Open = true
		return sees(v, r)
	}
	path, ok := u.file()
	dir := filepath.Dir(path)
	return u.path == "" || (ok && (worldpath.Within(v.Judge().Root(), dir) || shows(v, dir)))
}
