//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

// etcFiles are the parts of /etc that programs need and that say nothing of the machine's users.
const etcFiles = `alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* localtime timezone locale.alias os-release
	debian_version protocols services mime.types magic terminfo inputrc fonts java-* python3* perl
	ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/tls/openssl.cnf pki/ca-trust ca-certificates crypto-policies`

// A box is all that one sandbox gets. It is the stage's [stage.Source].
type box struct {
	*layout
	opts     *Options
	rules    *rules
	programs *programs

	// lone holds the files outside the world that the command itself is made of.
	lone    []string
	visible map[string]bool
	// proxy is the only way out. Without it there is none.
	network *egress.Client
	proxy   *egress.Proxy
}

func newBox(opts *Options) (*box, error) {
	l, err := newLayout(opts)
	if err != nil {
		return nil, err
	}
	return &box{layout: l, opts: opts, visible: map[string]bool{}}, nil
}

// consult readies the questions to the table, once the command has been let through.
func (b *box) consult(run *gate.Run) (err error) {
	if b.rules, err = newRules(run); err != nil {
		return err
	}
	b.programs = newPrograms(b)
	if egress.Possible(b.rules.view) {
		b.network = egress.New(run)
		b.proxy, err = egress.NewProxy(b.network)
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
		if b.proxy != nil {
			return b.proxy.CA()
		}
	}
	return nil
}

// shows says whether something in the world is there for the command.
func (b *box) shows(id string, item stage.Item) bool {
	switch {
	case item.Kind == stage.Folder:
		return b.showsFolder(id)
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
		return best == checker.Allow && (governed && b.showsFolder(targetID) || !governed && withinAny(target, b.system))
	}
	if err == nil && !governed && withinAny(target, b.system) {
		return b.rules.decide(fileRequest(checker.Read, id), b.rules.checkLink).Verdict == checker.Allow
	}
	delete(b.visible, id) // where it leads can change
	defer delete(b.visible, id)
	return b.readable(id)
}

// showsFolder says whether a folder is there. One on the way to what a call came with is.
func (b *box) showsFolder(id string) bool {
	return b.rules.view.Shows(id, gate.Folder) || b.rules.approves(fileRequest(checker.Read, id)) || b.rules.approves(fileRequest(checker.Write, id))
}

func (b *box) mayWriteIn(id string) bool {
	_, best := b.rules.bounds(beneathRequest(checker.Write, id))
	return best >= b.rules.needed()
}
