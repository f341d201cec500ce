package cascade

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

// This file spells values as requests spell them, and refuses those that are
// malformed: as a denial, such a value would silently do nothing.

// id returns the condition that `#id` stands for.
func (r *resolver) id(entityType, id string, at diag.Span) Cond {
	c := Cond{Kind: CondAttr, Name: "id", Op: "=", Value: id, Span: at}
	if (entityType == "file" || entityType == "dir") && !strings.Contains(id, "/") {
		c.Name = "name"
	}
	if folder, cut := strings.CutSuffix(id, "/"); cut && entityType == "dir" && folder != "" && folder != "." && !strings.Contains(folder, "/") {
		r.diags.Errorf(at, "%q is ambiguous", id).Helpf("write dir#/%s for that folder at the root, or dir#%[1]s for it at any depth", folder)
		return c
	}
	r.canonical(entityType, &c)
	return c
}

func (r *resolver) refuse(c *Cond, why string) *diag.Diagnostic {
	return r.diags.Errorf(c.Span, "%q can never match: %s", c.Value, why)
}

// doubtWildcard is for a star in a value that is compared literally.
func (r *resolver) doubtWildcard(c *Cond) {
	if strings.Contains(c.Value, "*") {
		r.doubt(c.Span, "%q is compared literally, so \"*\" is no wildcard here", c.Value).Helpf("for a pattern, write :glob(%s)", cssparse.Quote(c.Value))
	}
}

// canonical checks and respells the value of a built-in attribute.
func (r *resolver) canonical(entityType string, c *Cond) {
	before := len(r.diags)
	isID := c.Name == "id" || c.Name == "name"
	files := entityType == "file" || entityType == "dir"
	if (c.Op != "=" && isID) || (files && c.Name != "id") {
		r.doubtWildcard(c)
	}
	switch {
	case c.Value == "" && c.Name != "ext":
		r.refuse(c, "the "+c.Name+" is never empty").Helpf("give a value")
	case c.Name == "access":
		r.among(c, strings.ToLower(c.Value), "read", "write", "delete")
	case files && (c.Name == "name" || c.Name == "ext"):
		r.fileName(c)
	case files:
		r.filePath(entityType, c)
	case entityType == "network" && isID:
		r.host(c)
	case entityType == "network":
		r.connection(c)
	case entityType == "recipient":
		c.Value = strings.ToLower(c.Value)
	case entityType == "exec" && c.Op == "=" && strings.Contains(c.Value, " ") && !strings.Contains(c.Value, "/"):
		program, rest, _ := strings.Cut(c.Value, " ")
		r.doubt(c.Span, "the id of an exec is the program alone").Helpf("write exec#%s:command(%s)", program, rest)
	}
	if len(r.diags) == before && !r.generated && c.Exactly() && (isID || (files && c.Name == "path")) {
		r.checkReal(entityType, c)
	}
}

// among checks a value that comes from a fixed set.
func (r *resolver) among(c *Cond, value string, all ...string) {
	if !slices.ContainsFunc(all, func(one string) bool { return compare(one, c.Op, value) }) {
		r.offer(r.refuse(c, "no "+c.Name+" is like it"), value, func() []string { return all }, "write one of "+strings.Join(all, ", "))
	}
	c.Value = value
}

// compare applies an attribute operator.
func compare(actual, op, value string) bool {
	switch op {
	case "=":
		return actual == value
	case "^=":
		return strings.HasPrefix(actual, value)
	case "$=":
		return strings.HasSuffix(actual, value)
	case "*=":
		return strings.Contains(actual, value)
	case "~=":
		return slices.Contains(strings.FieldsFunc(actual, func(r rune) bool { return strings.ContainsRune(" \t\r\n\f", r) }), value)
	}
	return true
}

func (r *resolver) fileName(c *Cond) {
	switch {
	case strings.Contains(c.Value, "/"):
		r.refuse(c, "the "+c.Name+" has no slash").Helpf("use [path%s%s]", c.Op, cssparse.Quote(c.Value))
	case c.Name == "ext" && strings.LastIndex(c.Value, ".") == 0:
		r.refuse(c, "the ext has no dot").Helpf("write [ext%s%s]", c.Op, cssparse.Quote(c.Value[1:]))
	case c.Name == "ext" && strings.Contains(c.Value, "."):
		r.refuse(c, "the ext is what follows the last dot").Helpf("write [name$=%s]", cssparse.Quote("."+strings.TrimPrefix(c.Value, ".")))
	case c.Op == "=" && (c.Value == "." || c.Value == ".."):
		r.refuse(c, "nothing has that name").Helpf("the root is dir#/")
	}
}

func (r *resolver) filePath(entityType string, c *Cond) {
	fromStart, toEnd := c.Op == "=" || c.Op == "^=", c.Op == "=" || c.Op == "$="
	path := c.Value
	if fromStart && strings.HasPrefix(path, "~/") {
		d := r.refuse(c, `a path starts from the world's root, not from "~"`).Helpf(`bring that folder in with a projection, and use its "at" path`)
		if r.ceiling != 0 {
			d.Helpf("in a ceiling, write /.home/%s", path[2:])
		}
		return
	}
	if fromStart {
		path = "/" + strings.TrimPrefix(strings.TrimPrefix(path, "./"), "/")
	}
	if toEnd && strings.HasSuffix(path, "/") {
		if entityType == "file" {
			r.refuse(c, "it names a folder, not a file").Helpf("for the files beneath a folder, write :glob(%s)", cssparse.Quote(folderPattern(path, fromStart)))
			return
		}
		if path == "/" {
			c.Value = path
			return
		}
		path = path[:len(path)-1]
	}
	// Only the parts that the value holds whole can be judged.
	parts := strings.Split(path, "/")[1:]
	if !toEnd && len(parts) > 0 {
		parts = parts[:len(parts)-1]
	}
	switch {
	case slices.ContainsFunc(parts, func(part string) bool { return part == "" || part == "." || part == ".." }):
		r.refuse(c, `ids have no empty, "." or ".." part`).Helpf("write the path from the world's root; what lies outside it needs a projection")
	case strings.Contains(path, `\`):
		r.doubt(c.Span, "the backslash in %q is part of a name", c.Value).Helpf(`separate folders with "/" on every system`)
	}
	c.Value = path
}

func folderPattern(path string, fromRoot bool) string {
	if fromRoot {
		return glob.Escape(path)
	}
	return "**/" + glob.Escape(strings.TrimPrefix(path, "/"))
}

const hostAlone = `give the host alone; the rest goes in [scheme="…"], [port="…"] and [path^="…"]`

func (r *resolver) host(c *Cond) {
	host, ok := hostPattern(c.Value)
	if ok && c.Op != "=" && c.Op != "$=" && strings.HasSuffix(c.Value, ".") {
		host += "."
	}
	_, notAddress := netip.ParseAddr(host)
	switch {
	case !ok:
		r.refuse(c, "it is not a host").Helpf(hostAlone)
	case c.Op != "=" || notAddress == nil:
	case slices.Contains(strings.Split(host, "."), ""):
		r.refuse(c, "a host has no empty label").Helpf(`for subdomains, write :glob("*.example.com")`)
	case strings.Trim(host, "0123456789.") == "" || strings.ContainsAny(host, ":[]?"):
		r.refuse(c, "it is not a name, or the usual spelling of an IP address").Helpf(hostAlone)
	}
	c.Value = host
}

// hostPattern respells a host, a piece of one or a pattern as the world does.
func hostPattern(text string) (string, bool) {
	if host, err := world.Canonical("network", text); err == nil {
		return host, host != ""
	}
	labels := strings.Split(strings.TrimSuffix(text, "."), ".")
	for i, label := range labels {
		var err error
		if labels[i], err = world.Canonical("network", label); err != nil {
			labels[i] = strings.ToLower(label)
		}
	}
	host := strings.Join(labels, ".")
	// A colon after a dot starts a port, where others belong to an IPv6 address.
	before, port, _ := strings.Cut(host, ":")
	hasPort := port != "" && !strings.Contains(port, ":") && (strings.Contains(before, ".") || strings.Trim(before, "0123456789abcdef") != "")
	return host, !hasPort && !strings.ContainsAny(host, "/@#, ") && !strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII })
}

func (r *resolver) connection(c *Cond) {
	switch c.Name {
	case "method":
		r.among(c, strings.ToUpper(c.Value), "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY",
			"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE")
	case "scheme":
		c.Value = strings.ToLower(c.Value)
		if strings.Trim(c.Value, "abcdefghijklmnopqrstuvwxyz0123456789+-.") != "" {
			r.refuse(c, "it is not a scheme").Helpf(`write it without "://", as in [scheme="https"]`)
		}
	case "port":
		n, err := strconv.ParseUint(c.Value, 10, 16)
		if err != nil || (c.Op == "=" && n == 0) {
			r.refuse(c, "it is not a port").Helpf("write one number from 1 to 65535; for several, use :is()")
		} else if c.Op == "=" {
			c.Value = strconv.FormatUint(n, 10)
		}
	default:
		r.urlPath(c)
	}
}

func (r *resolver) urlPath(c *Cond) {
	c.Value = spellURLPath(c.Value)
	whole := c.Value
	if c.Op == "=" || c.Op == "$=" {
		whole += "/"
	}
	switch {
	case (c.Op == "=" || c.Op == "^=") && c.Value[0] != '/':
		r.refuse(c, "the path of a URL starts with a slash").Helpf("write %s", cssparse.Quote("/"+c.Value))
	case strings.ContainsAny(c.Value, "?#"):
		r.refuse(c, "the path of a URL has no query or fragment").Helpf("end it before that")
	case strings.Contains(c.Value, "*"):
		r.doubt(c.Span, "%q is compared literally, so \"*\" is no wildcard here", c.Value).Helpf(`use [path^="…"], [path$="…"] or [path*="…"]`)
	case strings.Contains(whole, "/../") || strings.Contains(whole, "/./"):
		r.refuse(c, `the path of a URL is judged after "." and ".." are resolved`).Helpf("write the resolved path")
	}
}

// spellURLPath gives each character the one spelling that it has in a request:
// escaped in capitals if a URL cannot hold it, and plain if it is unreserved.
func spellURLPath(path string) string {
	var b strings.Builder
	for path != "" {
		text, size := path[:1], 1
		if len(path) >= 3 && text == "%" {
			if decoded, err := url.PathUnescape(path[:3]); err == nil {
				text, size = decoded, 3
			}
		}
		if size == 3 || text[0] <= ' ' || text[0] > unicode.MaxASCII || strings.Contains("\"<>`{}", text) {
			text = strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
		}
		b.WriteString(text)
		path = path[size:]
	}
	return b.String()
}

// patterns returns the members of a glob, checked and without braces.
func (l *loader) patterns(entityType, pattern string, at diag.Span) []string {
	choices, err := glob.Expand(pattern)
	for i := 0; err == nil && i < len(choices); i++ {
		p := choices[i]
		switch entityType {
		case "recipient":
			p = strings.ToLower(p)
		case "network":
			var ok bool
			if p, ok = hostPattern(p); !ok {
				l.diags.Errorf(at, "%q can never match: it is not a pattern for hosts", pattern).Helpf(hostAlone)
				return nil
			}
		case "dir":
			// "/src/" would mean the folders beneath src, and miss its own files.
			if folder := strings.TrimSuffix(p, "/"); strings.Contains(folder, "/") {
				p = folder
			}
		}
		choices[i] = p
		_, err = l.meter.Charge(func() (*automata.Lang, error) { return glob.Lang(entityType, p) })
	}
	if err != nil {
		l.badPattern(at, err)
		return nil
	}
	return choices
}

func (l *loader) badPattern(at diag.Span, err error) {
	if !errors.Is(err, automata.ErrSkipped) {
		l.diags.Errorf(at, "bad pattern: %v", err)
	}
}
