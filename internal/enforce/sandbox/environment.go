//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/network"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// passedOn says whether a variable describes only the terminal or the locale.
func passedOn(name string) bool {
	return slices.Contains(strings.Fields(`TERM COLORTERM NO_COLOR TZ LANG LANGUAGE
		LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME`), name)
}

// isWithheld says that a rule names a variable and denies it, or that a secret comes from it.
func isWithheld(view *gate.View, name string) bool {
	request := checker.Request{Access: checker.Use, Type: "env", ID: name}
	return denies(view, request) || view.Check(request, gate.Regular).Cause == checker.Guard
}

// environment returns the command's variables, sorted.
func (b *box) environment() []string {
	env, view := map[string]string{}, b.view()
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if network.Withholds(name) {
			continue
		}
		if b.run.Variable(b.run.Context(), name) || (passedOn(name) && !isWithheld(view, name)) {
			env[name] = value
		}
	}
	own := []string{
		"PATH=" + strings.Join(b.path, ":"), "HOME=" + b.home, "TMPDIR=" + b.tmp, "PWD=" + b.dir, "USER=" + userName(), "LOGNAME=" + userName(),
	}
	// These are the toolchains' settings, which pass as the locale's do.
	ofToolchains := slices.DeleteFunc(slices.Clone(b.toolchain.Env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return isWithheld(view, name)
	})
	var ofNetwork, ofHarness []string
	if b.opts.Harness != nil {
		ofHarness = b.opts.Harness.Env
	}
	if b.network != nil {
		ofNetwork = b.network.Env()
	}
	for _, pair := range slices.Concat(ofToolchains, own, b.opts.Env, ofNetwork, ofHarness) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}

// userName is the real one, since programs take it for a database's role or a part of a path.
func userName() string {
	if who, err := user.Current(); err == nil {
		return who.Username
	}
	return "user" // in a container, an id may have no name
}

// isStandIn says whether the command may get a file of umwelt's making in place of the system's.
func isStandIn(name string) bool {
	return strings.HasPrefix(name, "/etc/") && (name == "/etc/passwd" || name == "/etc/group" || slices.Contains(network.Paths(), name))
}

// standIn returns such a file.
func (b *box) standIn(name string) ([]byte, bool) {
	if h := b.opts.Harness; h != nil {
		if data, isStandIn := h.StandIns[name]; isStandIn {
			return data, true
		}
	}
	switch {
	case name == "/etc/passwd":
		return fmt.Appendf(nil, "%s:x:%d:%d::%s:/bin/sh\n", userName(), os.Getuid(), os.Getgid(), b.home), true
	case name == "/etc/group":
		return fmt.Appendf(nil, "%s:x:%d:\n", userName(), os.Getgid()), true
	case isStandIn(name):
		return b.network.File(name)
	}
	return nil, false
}

// homeFile returns one of the user's settings without its credentials, by its path inside.
func (b *box) homeFile(name string) ([]byte, bool) {
	if !worldpath.Within(name, b.home) || name == b.home {
		return nil, false
	}
	data, ok := b.toolchain.HomeFiles[name[len(b.home)+1:]]
	return data, ok
}
