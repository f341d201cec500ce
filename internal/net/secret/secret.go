// Package secret reads a world's `secret` entities, fetches their values, adds
// them to requests and masks them in what comes back. It decides nothing:
// whether a task may use a secret is the broker's question to the checker.
package secret

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/secretsource"
	"github.com/umwelt-policy/umwelt/internal/net/weburl"
)

// Placeholder is what a confined process holds in place of a secret.
const Placeholder = "umwelt-placeholder"

// slot is where the value goes in a `format`.
const slot = "{}"

// Secret is a `secret` entity. It never holds the value.
type Secret struct {
	ID string
	// Env is the variable under which a process gets it, if it has such a name.
	Env string

	source secretsource.Source
	hosts  []host
	// The value goes into header or query, as format or as user's password.
	header, query, format, user string
}

// host is one of a secret's `hosts`. An empty scheme or port is any.
type host struct {
	scheme, name, port string
	subdomains         bool
}

// Problem is a fault in a `secret` entity. Source is the entity's position.
type Problem struct{ Entity, Source, Message string }

func (p Problem) Error() string {
	return fmt.Sprintf("%s: secret %q: %s", p.Source, p.Entity, p.Message)
}

// Validate returns the faults in a table's secrets.
func Validate(table *checker.Table) []Problem {
	_, problems := All(table)
	return problems
}

// All returns the table's secrets that have a source.
func All(table *checker.Table) (secrets []Secret, problems []Problem) {
	for _, e := range table.Entities("secret") {
		s, err := parse(&e)
		if err != nil {
			problems = append(problems, Problem{e.ID, e.Source, err.Error()})
		} else if s.source.Kind != "" {
			secrets = append(secrets, s)
		}
	}
	return secrets, problems
}

// parse never quotes `source`, in case the value itself was written there.
func parse(e *checker.Entity) (Secret, error) {
	get := func(name string) string {
		value, _ := e.Attribute(name)
		return value
	}
	s := Secret{ID: e.ID, Env: get("env"), header: get("header"), query: get("query"), format: get("format"), user: get("user")}
	s.source = secretsource.Parse(get("source"))
	placed := s.header+s.query+s.format+s.user != ""
	switch {
	case get("value") != "":
		return s, errors.New("a world must not hold the value: name where it is with `source`")
	case get("source") == "" && get("hosts")+get("host")+s.Env == "" && !placed:
		return s, nil // only a name, for tools that `use secret`
	case !slices.Contains([]string{"env", "file", "command"}, s.source.Kind) || s.source.Text == "":
		return s, errors.New("`source` must be env:NAME, file:PATH or command:PROGRAM ARGS")
	case s.source.Kind == "env" && !isVariable(s.source.Text), s.Env != "" && !isVariable(s.Env):
		return s, errors.New("the name of a variable takes only letters, digits and _")
	case get("hosts") == "" && (placed || get("host") != ""):
		return s, errors.New("list the hosts that it is for in `hosts`")
	case s.header != "" && s.query != "", s.user != "" && s.format+s.query != "":
		return s, errors.New("it goes in one place: give `header`, `query` or `user`")
	case s.header != "" && !httpguts.ValidHeaderFieldName(s.header):
		return s, fmt.Errorf("%q is not the name of a header", s.header)
	case s.format != "" && (strings.Count(s.format, slot) != 1 || !httpguts.ValidHeaderFieldValue(s.format)):
		return s, errors.New("`format` must be one line with one {} for the value, such as \"token {}\"")
	}
	if s.source.Kind == "command" {
		if _, err := s.source.Argv(); err != nil {
			return s, err
		}
	}
	for word := range strings.FieldsSeq(strings.ReplaceAll(get("hosts"), ",", " ")) {
		h, err := parseHost(word)
		if err != nil {
			return s, fmt.Errorf("bad host %q: %w", word, err)
		}
		s.hosts = append(s.hosts, h)
	}
	if s.header == "" && s.query == "" {
		s.header, s.format = "Authorization", cmp.Or(s.format, "Bearer "+slot)
	}
	s.header, s.format = http.CanonicalHeaderKey(s.header), cmp.Or(s.format, slot)
	if s.Env == "" && s.source.Kind == "env" {
		s.Env = s.source.Text
	} else if s.Env == "" && isVariable(s.ID) {
		s.Env = s.ID
	}
	return s, nil
}

func isVariable(name string) bool {
	return strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

func parseHost(word string) (host, error) {
	var h host
	word, plain := strings.CutPrefix(strings.TrimPrefix(word, "https://"), "http://")
	word, h.subdomains = strings.CutPrefix(word, "*.")
	if strings.ContainsAny(word, "/?#@*") {
		return h, errors.New("write a name such as api.example.com or *.example.com, perhaps with a port")
	}
	r, err := weburl.Parse("", "any://"+word)
	h.name, h.port = r.ID, r.Port
	// In the clear, a secret may go only where the world says so or no wire is crossed.
	if ip, _ := netip.ParseAddr(h.name); !plain && !ip.IsLoopback() && h.name != "localhost" {
		h.scheme = "https"
	}
	return h, err
}

func (h host) names(id string) bool {
	if h.subdomains {
		return strings.HasSuffix(id, "."+h.name)
	}
	return id == h.name
}

// KnownTo reports whether a host is among the secret's, on any port.
func (s Secret) KnownTo(id string) bool {
	return slices.ContainsFunc(s.hosts, func(h host) bool { return h.names(id) })
}

// IsForLocalhost reports whether localhost, or a name beneath it, is among the secret's hosts.
func (s Secret) IsForLocalhost() bool {
	return slices.ContainsFunc(s.hosts, func(h host) bool { return strings.HasSuffix("."+h.name, ".localhost") })
}

// For reports whether a connection is one that the secret is for.
func (s Secret) For(connect *checker.Request) bool {
	return slices.ContainsFunc(s.hosts, func(h host) bool {
		return h.names(connect.ID) && (h.port == "" || h.port == connect.Port) && (h.scheme == "" || h.scheme == connect.Scheme)
	})
}

// Clashes reports whether two secrets go in the same place of a request.
func (s Secret) Clashes(other Secret) bool { return s.header == other.header && s.query == other.query }

// Add puts the value into a request, in place of whatever stood there.
func (s Secret) Add(r *http.Request, value string) {
	text := strings.Replace(s.format, slot, value, 1)
	if s.user != "" {
		text = "Basic " + base64.StdEncoding.EncodeToString([]byte(s.user+":"+value))
	}
	if s.query != "" {
		pairs := slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), func(pair string) bool {
			name, _, _ := strings.Cut(pair, "=")
			name, _ = url.QueryUnescape(name)
			return pair == "" || name == s.query
		})
		r.URL.RawQuery = strings.Join(append(pairs, url.QueryEscape(s.query)+"="+url.QueryEscape(text)), "&")
		return
	}
	if r.Header == nil {
		r.Header = http.Header{}
	}
	dropHeader(r.Header, s.header)
	r.Header.Set(s.header, text)
}

// dropHeader deletes a header however its key is spelt.
func dropHeader(h http.Header, name string) {
	for key := range h {
		if strings.EqualFold(key, name) {
			delete(h, key)
		}
	}
}
