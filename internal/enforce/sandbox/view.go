//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

// etcFiles are the parts of /etc that programs need and that say nothing of the machine's users.
const etcFiles = `alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* localtime timezone locale.alias os-release
	debian_version protocols services mime.types magic terminfo inputrc fonts java-* python3* perl
	ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/tls/openssl.cnf pki/ca-trust ca-certificates crypto-policies`

// retryEmptyAfter is how long a folder with nothing visible in it stays out of sight.
const retryEmptyAfter = time.Second

// A box is all that one sandbox gets. It is the stage's [stage.Source].
type box struct {
	*layout
	opts     *Options
	rules    *rules
	programs *programs

	// lone holds the files outside the world that the command itself is made of.
	lone    []string
	visible map[string]bool
	// bare holds when each folder was last found to have nothing to show; zero if it has.
	bare map[string]time.Time
}

func newBox(opts *Options) (*box, error) {
	l, err := newLayout(opts)
	if err != nil {
		return nil, err
	}
	return &box{layout: l, opts: opts, visible: map[string]bool{}, bare: map[string]time.Time{}}, nil
}

// consult readies the questions to the table, once the task is known.
func (b *box) consult() (err error) {
	if b.rules, err = newRules(b.opts); err == nil {
		b.programs = newPrograms(b)
	}
	return err
}

// Find returns what stands at a path inside.
func (b *box) Find(name string) (stage.Item, bool) {
	if b.state != "" && within(name, b.state) {
		return stage.Item{}, false
	}
	if id, ok := b.id(name); ok {
		item, ok := stage.Stat(name)
		return item, ok && (b.lends(id, name, item.Kind) || b.shows(id, item))
	}
	if slices.Contains(b.layout.programs, path.Dir(name)) {
		if item, ok := b.programs.find(name); ok {
			return item, true
		}
	}
	if data := b.generated(name); data != nil {
		return stage.Item{Stamp: stage.Stamp{Kind: stage.File, Perm: 0o644}, Data: data}, true
	}
	switch whole, onTheWay := inEtc(name); {
	case name == b.alias:
		return stage.Item{Stamp: stage.Stamp{Kind: stage.Link}, Target: b.aliasTarget}, true
	case whole:
		item, ok := stage.Stat(name)
		return item, ok && item.Perm&0o004 != 0 // root gets no more than anybody
	case withinAny(name, b.readOnly) || slices.Contains(b.links, name) || slices.Contains(b.lone, name):
		return stage.Stat(name)
	case onTheWay || slices.ContainsFunc(b.destinations(), func(dir string) bool { return within(dir, name) }):
		return stage.Item{Stamp: stage.Stamp{Kind: stage.Folder, Perm: 0o755}}, true
	}
	return stage.Item{}, false
}

// lends says that the command gets something that lies in an area and is not in the world.
func (b *box) lends(id, name string, kind stage.Kind) bool {
	if !withinAny(name, b.lent) {
		return kind == stage.Folder && slices.ContainsFunc(b.lent, func(lent string) bool { return within(lent, name) })
	}
	check := b.rules.check
	if kind == stage.Link {
		check = b.rules.checkLink
	}
	return kind == stage.Folder || b.rules.decide(fileRequest(checker.Read, id), check).Cause == checker.Absent
}

// destinations are the paths whose parent folders have to be there.
func (b *box) destinations() []string {
	return slices.Concat(b.layout.programs, b.readOnly, b.lone, []string{b.alias})
}

// Names returns the names worth trying in a folder.
func (b *box) Names(dir string) (names []string) {
	_, governed := b.id(dir)
	if governed || within(dir, "/etc") || withinAny(dir, b.readOnly) || slices.Contains(b.layout.programs, dir) {
		names = stage.Names(dir)
	}
	destinations := append(b.destinations(), caFile)
	for _, a := range b.areas {
		destinations = append(destinations, a.path)
	}
	for _, name := range destinations {
		if rest, ok := strings.CutPrefix(name, strings.TrimSuffix(dir, "/")+"/"); ok {
			next, _, _ := strings.Cut(rest, "/")
			names = append(names, next)
		}
	}
	return names
}

// inEtc says whether a path is among etcFiles, or is a folder that leads to one.
func inEtc(name string) (whole, onTheWay bool) {
	if !within(name, "/etc") {
		return false, false
	}
	for pattern := range strings.FieldsSeq(etcFiles) {
		pattern = "/etc/" + pattern
		if start, wild := strings.CutSuffix(pattern, "*"); within(name, pattern) || wild && strings.HasPrefix(name, start) {
			return true, false
		}
		onTheWay = onTheWay || within(pattern, name) && realFolder(name) == name
	}
	return false, onTheWay
}

// generated returns the files that stand in for the host's own.
func (b *box) generated(name string) []byte {
	switch name {
	case "/etc/passwd":
		return fmt.Appendf(nil, "%s:x:%d:%d::%s:/bin/sh\n", userName(), os.Getuid(), os.Getgid(), b.home)
	case "/etc/group":
		return fmt.Appendf(nil, "%s:x:%d:\n", userName(), os.Getgid())
	case "/etc/hosts":
		return []byte("127.0.0.1 localhost umwelt\n::1 localhost\n")
	case "/etc/nsswitch.conf":
		return []byte("passwd: files\ngroup: files\nhosts: files\n")
	case "/etc/gitconfig":
		// A copy has another inode, which would make git read every file again.
		return []byte("[core]\n\tcheckStat = minimal\n\ttrustctime = false\n")
	// GnuTLS and others read the system's bundle, whatever the variables say.
	case caFile, "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt":
		if b.opts.Network != nil {
			return b.opts.Network.CA
		}
	}
	return nil
}

// shows says whether something in the world is there for the command.
func (b *box) shows(id string, item stage.Item) bool {
	switch {
	case item.Kind == stage.Folder:
		return b.showsFolder(id, item.Host)
	case slices.Contains(b.layout.programs, path.Dir(item.Host)) && (item.Kind == stage.Link || item.Perm&0o111 != 0) &&
		!within(item.Host, b.areas[0].path) && !b.programs.may(item.Host):
		return false
	case item.Kind == stage.Link:
		return b.showsLink(id, item.Host)
	}
	return b.readable(id)
}

func (b *box) readable(id string) bool {
	visible, known := b.visible[id]
	if !known {
		visible = b.rules.decide(fileRequest(checker.Read, id), b.rules.check).Verdict == checker.Allow
		b.visible[id] = visible
	}
	return visible
}

// showsLink hides a link that would only give away a name. Inside, a link leads
// to what the sandbox has there, so it can give nothing more.
func (b *box) showsLink(id, name string) bool {
	target, err := filepath.EvalSymlinks(name)
	targetID, governed := b.id(target)
	if err == nil && realFolder(target) != "" {
		_, best := b.rules.bounds(beneathRequest(checker.Read, id))
		return best == checker.Allow && (governed && b.showsFolder(targetID, target) || !governed && withinAny(target, b.system))
	}
	if err == nil && !governed && withinAny(target, b.system) {
		return b.rules.decide(fileRequest(checker.Read, id), b.rules.checkLink).Verdict == checker.Allow
	}
	delete(b.visible, id) // where it leads can change
	defer delete(b.visible, id)
	return b.readable(id)
}

// showsFolder shows a folder that holds something visible, can be written in, or is empty.
func (b *box) showsFolder(id, dir string) bool {
	if when, known := b.bare[dir]; known && (when.IsZero() || time.Since(when) < retryEmptyAfter) {
		return when.IsZero()
	}
	_, best := b.rules.bounds(beneathRequest(checker.Read, id))
	shown := best == checker.Allow && b.mayWriteIn(id)
	if best == checker.Allow && !shown {
		names := stage.Names(dir)
		shown = len(names) == 0 || slices.ContainsFunc(names, func(base string) bool {
			item, ok := stage.Stat(path.Join(dir, base))
			if item.Kind == stage.Link { // it may lead back here
				return ok && b.rules.decide(fileRequest(checker.Read, path.Join(id, base)), b.rules.checkLink).Verdict == checker.Allow
			}
			return ok && b.shows(path.Join(id, base), item)
		})
	}
	if b.bare[dir] = (time.Time{}); !shown {
		b.bare[dir] = time.Now()
	}
	return shown
}

func (b *box) mayWriteIn(id string) bool {
	_, best := b.rules.bounds(beneathRequest(checker.Write, id))
	return best >= b.rules.needed()
}
