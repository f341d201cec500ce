package gate

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// taskDuties are the properties that the gate enforces with the task's state.
const taskDuties = checker.Counters | checker.Sums | checker.Taints

// hiddenFor is how long a folder that had nothing to show is taken to have nothing.
const hiddenFor = time.Second

// Kind is what stands, or is to stand, at a file's id.
type Kind uint8

const (
	// Regular is a file. It is also the kind of every entity that is no file.
	Regular Kind = iota
	// Folder is the folder itself, apart from what it holds.
	Folder
	// Link is a symbolic link itself, apart from what it leads to.
	Link
	// Special is a device, a pipe or a socket.
	Special
)

// KindOf returns the kind of a file with a mode.
func KindOf(mode fs.FileMode) Kind {
	switch {
	case mode.IsRegular():
		return Regular
	case mode&fs.ModeSymlink != 0:
		return Link
	case mode.IsDir():
		return Folder
	}
	return Special
}

// File returns the request for an access to a file.
func File(access checker.Access, id string) checker.Request {
	return checker.Request{Access: access, Type: "file", ID: id}
}

// Beneath returns the request for an access to any file beneath a folder.
func Beneath(access checker.Access, folder string) checker.Request {
	return checker.Request{Access: access, Type: "file", ID: strings.TrimSuffix(folder, "/") + "/", Open: true}
}

// View is what an agent may know of and do, with the classes that its task had
// at one moment. It counts and logs nothing, and is safe for concurrent use.
type View struct {
	gate *Gate
	// Context is that of every request that the view is asked about.
	Context checker.Context
	// least is the lowest verdict that can still lead to the access: Ask if a
	// person can be reached, and else Allow.
	least checker.Verdict
	// folders remembers what [View.Shows] found, since that may take a walk. It
	// maps a folderKey to the time at which the folder was found to show nothing,
	// or to the zero time.
	folders *sync.Map
	// resolved says that the ids which it is asked about are free of links.
	resolved bool
}

type folderKey struct {
	judge *toolcall.Judge
	id    string
}

// View returns the view outside any call. With canAsk, what needs approval is
// shown too. It fails if there is no table, or the task has been revoked.
func (g *Gate) View(ctx context.Context, canAsk bool) (*View, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	who := g.Who("")
	var err error
	if who.Task, err = g.inward.Classes(ctx, g.Conversation()); err != nil {
		return nil, err
	}
	return g.newView(who, canAsk), nil
}

func (g *Gate) newView(who checker.Context, canAsk bool) *View {
	who.Enforces |= taskDuties
	v := &View{gate: g, Context: who, least: checker.Allow, folders: new(sync.Map)}
	if canAsk {
		v.least = checker.Ask
	}
	return v
}

// With returns the view in a changed context.
func (v *View) With(change func(*checker.Context)) *View {
	who := v.Context
	who.Task = slices.Clone(who.Task)
	change(&who)
	changed := v.gate.newView(who, v.least == checker.Ask)
	changed.resolved = v.resolved
	return changed
}

// In returns the view from inside a tool whose use has been allowed.
func (v *View) In(tool string) *View {
	return v.With(func(who *checker.Context) { who.Tool, who.Admitted = tool, true })
}

// Tainted returns the view with every class that a running call could yet gain.
func (v *View) Tainted() *View {
	return v.With(func(who *checker.Context) {
		// One class can bring in a rule that gives another.
		for known := -1; known < len(who.Task); {
			known = len(who.Task)
			for _, source := range []string{"file", "exec", "env", "network", "secret"} {
				anything := checker.Request{Context: *who, Access: checker.AccessTo(source), Type: source, Open: true}
				who.Task = slices.Compact(slices.Sorted(slices.Values(append(who.Task, v.Table().Taints(&anything)...))))
			}
		}
	})
}

// Judge returns the judge of the table in force, which also maps paths and ids.
func (v *View) Judge() *toolcall.Judge { return v.gate.Judge() }

// Table returns the table in force.
func (v *View) Table() *checker.Table { return v.Judge().Table() }

// Stamp differs between two views that may show different things.
func (v *View) Stamp() string { return v.Table().Digest() + " " + strings.Join(v.Context.Task, " ") }

// Check decides an access by the table, which is first made current for it.
func (v *View) Check(request checker.Request, kind Kind) checker.Decision {
	request.Context = v.Context
	d := v.checkAs(request, kind)
	request.Principal = v.gate.parentOf(v.Context)
	if request.Principal != "" {
		if parents := v.checkAs(request, kind); parents.Verdict < d.Verdict {
			return parents
		}
	}
	return d
}

func (v *View) checkAs(request checker.Request, kind Kind) checker.Decision {
	judge, err := v.judgeFor(&request, kind)
	if err != nil {
		return Denial(request, err.Error())
	}
	var d checker.Decision
	if v.resolved && request.Type == "file" && !request.Open && kind != Special {
		d = judge.CheckResolved(&request, [...]fs.FileMode{Regular: 0, Folder: fs.ModeDir, Link: fs.ModeSymlink}[kind])
	} else {
		d = checkKind(judge, &request, kind)
	}
	if inners := v.gate.innersOf(&request, kind == Folder); len(inners) > 0 {
		request.Own = judge.Ownership(&request)
		return v.gate.narrowed(d, inners, request, kind)
	}
	return d
}

func checkKind(judge *toolcall.Judge, request *checker.Request, kind Kind) checker.Decision {
	switch kind {
	case Folder:
		return judge.CheckFolder(request)
	case Link:
		return judge.CheckLink(request)
	case Special:
		return Denial(*request, "it is not a file, a folder or a link")
	}
	return judge.Check(request)
}

// ReadsFreely says that a file whose id is free of links may be read with nothing
// to count, log or ask, whoever made it. It is quick, and may say no in doubt.
func (v *View) ReadsFreely(id string) bool {
	request := File(checker.Read, id)
	return v.allowsAtOnce(&request) && isStateless(v.Table(), &request)
}

// MayWrite is a quick way to learn that the table allows writing a file whose id is
// free of links, whoever made it. It may say no in doubt, and does not replace [Run.Permit].
func (v *View) MayWrite(id string) bool {
	request := File(checker.Write, id)
	return v.allowsAtOnce(&request)
}

// allowsAtOnce gives a request the view's context, and says whether one look at one table allows it.
func (v *View) allowsAtOnce(request *checker.Request) bool {
	table := v.soleTable(request)
	return table != nil && table.Check(request).Verdict == checker.Allow
}

// Denial returns a denial that no rule gave.
func Denial(request checker.Request, reason string) checker.Decision {
	return checker.Decision{Cause: checker.Guard, Entity: checker.Ref{Type: request.Type, ID: request.ID}, Reason: reason}
}

// judgeFor returns a judge that is current for a request's file, and for the one
// that links lead it to.
func (v *View) judgeFor(request *checker.Request, kind Kind) (*toolcall.Judge, error) {
	if request.Type != "file" {
		return v.Judge(), v.gate.Err()
	}
	judge, err := v.gate.JudgeFor(worldpath.FolderOf(request.ID))
	if err != nil || request.Open || kind == Link || v.resolved {
		return judge, err
	}
	if target, isLink := judge.Target(request); isLink {
		return v.gate.JudgeFor(path.Dir(target.ID))
	}
	return judge, nil
}

// Bounds returns the verdicts between which a request stays, however its open id
// and its unknown conditions turn out.
func (v *View) Bounds(request checker.Request) (low, high checker.Verdict) {
	request.Context = v.Context
	judge, err := v.judgeFor(&request, Link)
	if err != nil {
		return checker.Deny, checker.Deny
	}
	return judge.Table().Bounds(&request)
}

// Possible says whether an access is allowed, or could be approved.
func (v *View) Possible(request checker.Request, kind Kind) bool {
	if request.Open {
		_, best := v.Bounds(request)
		return best >= v.least
	}
	return v.Check(request, kind).Verdict >= v.least
}

// Shows says whether what stands at an id exists for the agent, so that a listing
// names it. A link is shown if what it leads to is. A folder is shown unless it
// holds only hidden files and the agent could create none in it.
func (v *View) Shows(id string, kind Kind) bool {
	if kind == Link {
		return v.showsLink(id)
	}
	if id == "/" {
		return true
	}
	if kind == Folder {
		return v.showsFolder(id)
	}
	return v.Possible(File(checker.Read, id), kind)
}

func (v *View) showsLink(id string) bool {
	judge := v.Judge()
	at, placed := judge.Path(id)
	target, inWorld := judge.ID(at)
	if !placed || !inWorld {
		return false
	}
	kind := Regular // a link that dangles is judged as the file that it would make
	if info, err := os.Stat(at); err == nil {
		kind = KindOf(info.Mode())
	}
	return v.Possible(File(checker.Read, id), kind) && v.Shows(target, kind)
}

func (v *View) showsFolder(id string) bool {
	key := folderKey{v.Judge(), id}
	if known, ok := v.folders.Load(key); ok {
		if hiddenAt := known.(time.Time); hiddenAt.IsZero() || time.Since(hiddenAt) < hiddenFor {
			return hiddenAt.IsZero()
		}
	}
	// One file that could be written there is proof enough, and is found far sooner than bounds are.
	if v.resolved && v.MayWrite(id+"/\x01") {
		v.folders.Store(key, time.Time{})
		return true
	}
	if !v.Possible(File(checker.Read, id), Folder) {
		return false
	}
	shown := v.Possible(Beneath(checker.Write, id), Regular) || v.hasSomethingToShow(id)
	var hiddenAt time.Time
	if !shown {
		hiddenAt = time.Now()
	}
	v.folders.Store(key, hiddenAt)
	return shown
}

// hasSomethingToShow looks in a folder, and stops at the first thing that is shown.
func (v *View) hasSomethingToShow(id string) bool {
	judge := v.Judge()
	leadsToMount := len(worldpath.MountsIn(judge.Table().Mounts(), id)) > 0
	if leadsToMount {
		return true
	}
	dir, _ := judge.Path(id)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return false
	}
	// An empty folder hides nothing.
	return len(entries) == 0 || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		inner, kind := path.Join(id, entry.Name()), KindOf(entry.Type())
		if kind == Link {
			// It is not followed into a folder, which might be this one.
			return v.Possible(File(checker.Read, inner), Regular)
		}
		return v.Shows(inner, kind)
	})
}
