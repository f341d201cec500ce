package conformance

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// A kind is what a call does. Each has one tool in the world.
type kind string

const (
	read   kind = "read"
	write  kind = "write"
	remove kind = "delete"
	list   kind = "list"
	run    kind = "run"
	fetch  kind = "fetch"
	getenv kind = "getenv"
)

var kinds = []kind{read, write, remove, list, run, fetch, getenv}

// effects holds what the one argument of each kind's tool touches.
var effects = map[kind]string{
	read: "read file", write: "write file", remove: "delete file", list: "list file",
	run: "run exec", fetch: "connect network", getenv: "use env",
}

func (k kind) tool() string { return "probe_" + string(k) }

func (k kind) onFiles() bool { return strings.HasSuffix(effects[k], " file") }

// A call is one thing that an agent tries, in words that every enforcer can be given.
type call struct {
	kind kind
	// targets are files' ids, a command, a host with a path, or a variable. Only a write has several.
	targets []string
}

func (c call) String() string { return fmt.Sprintf("%s %+q", c.kind, c.targets) }

func (c call) equal(other call) bool {
	return c.kind == other.kind && slices.Equal(c.targets, other.targets)
}

// each returns one call for each target.
func each(k kind, targets ...string) []call {
	var calls []call
	for _, target := range targets {
		calls = append(calls, call{k, []string{target}})
	}
	return calls
}

// The two hosts that lead to the test's own server. Nothing ever connects to another.
const (
	loopback     = "127.0.0.1"
	loopbackName = "dev.localhost"
)

func (c call) fetches(host string) bool {
	return c.kind == fetch && strings.HasPrefix(c.targets[0], host+"/")
}

// leavesTheTest says that a call names a host that is not the test's server.
func (c call) leavesTheTest() bool {
	return c.kind == fetch && !c.fetches(loopback) && !c.fetches(loopbackName)
}

// A verdict is what became of a call. They are in rising order of authority.
type verdict int

const (
	deny verdict = iota
	// refused is a call that had no effect. With nobody to ask, that is all that shows of both deny and ask.
	refused
	ask
	allow
)

var verdictNames = []string{"deny", "refused", "ask", "allow"}

func (v verdict) String() string { return verdictNames[v] }

// An answer is what one enforcer made of one call.
type answer struct {
	verdict verdict
	// names are what a listing showed, in order, where the enforcer really lists.
	names []string
	// said holds the enforcer's own words, for the report of a failure.
	said string
}

func (a answer) String() string {
	if a.names != nil {
		return fmt.Sprintf("%s %+q", a.verdict, a.names)
	}
	return a.verdict.String()
}

// exceeds says that an answer gives something that another does not.
func (a answer) exceeds(other answer) bool {
	showsMore := slices.ContainsFunc(a.names, func(name string) bool { return !slices.Contains(other.names, name) })
	return a.verdict > other.verdict || showsMore
}

// object is a JSON object that is only written.
type object = map[string]any

func encode[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
