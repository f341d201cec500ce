// Package toolcall turns a tool call into the accesses that it makes, and asks
// the checker about each. Call [New], then [Judge.Decide].
//
// It knows the built-in tools of Claude Code, Codex, Gemini CLI, Cursor, Copilot
// CLI, opencode and the MCP filesystem server; a world's `args` describes any other. Paths are
// resolved on the disk as it is at the time of the call.
package toolcall

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/net/weburl"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Options describe the machine. The zero value takes all from this process.
type Options struct {
	// Home is what "~" stands for, and Path is the value of PATH.
	Home, Path string
	// IgnoreCase treats the disk as one that ignores case, even if the root's does not.
	IgnoreCase bool
	// FiltersListings says that the caller takes hidden files out of what the
	// filesystem server's search_files and directory_tree return.
	FiltersListings bool
	// OfServer says that the calls go to an MCP server. Its tools may have the names of
	// a harness's own, and other arguments.
	OfServer bool
	// Created says whether the task made what is at a real path, or a folder above it.
	// Without it, `:own` matches only where nothing is yet.
	Created func(path string) bool
	// HostListens says whether this machine may have a server on a port of its loopback.
	// Where it has none, a confined command can only mean a server in its own sandbox.
	HostListens func(port uint16) bool
}

// Judge decides calls by one table. It is safe for concurrent use.
type Judge struct {
	table        *checker.Table
	root         string
	paths        *worldpath.Map
	path         string
	ignoreCase   bool
	ofServer     bool
	filters      bool
	created      func(path string) bool
	listens      func(port uint16) bool
	surroundings *surroundings
}

// Call is one call of a tool, or one command.
type Call struct {
	// Context names the tool and who calls it. Its Args are filled in here.
	Context checker.Context
	// Args are the tool's arguments. Read them with [ParseArgs].
	Args map[string]json.RawMessage
	// Argv, if set, is a command to judge instead of Args. The tool is then optional.
	Argv []string
	// Starting, if set, names a harness. What it loads by itself when it starts in
	// Cwd is then judged instead of a tool's call.
	Starting string
	// Cwd is the folder that relative paths start from, by default the root.
	Cwd string
	// Requested says whether the operator's own request names an entity. It may be nil.
	Requested func(entityType, id string) bool
	// Ceiling, if set, is a decision that the caller has reached on other
	// grounds. The answer is no higher.
	Ceiling *checker.Decision
	// Owner, if set, says what `:own` sees of the file with an id. Where it does not
	// know, the disk is asked. It is for a call that was made some time ago.
	Owner func(id string) checker.Ownership
	// Exhaustive has the rest of the call judged after a denial, to find every cause.
	Exhaustive bool
}

// Access is one thing that a call does, with its own decision.
type Access struct {
	Request  checker.Request
	Decision checker.Decision
	// Incidental marks what is judged on the way, such as a link passed through
	// or a folder listed. It does not count towards caps, but its taints hold.
	Incidental bool
	// Moved marks the delete of a file that the call puts elsewhere.
	Moved bool
}

// Result is the answer to a call.
type Result struct {
	// Decision is the lowest of all.
	Decision checker.Decision
	// Accesses start with the use of the tool. After a denial the list may be
	// incomplete. A very long one has only one, for each folder, of the allowed
	// reads and new copies to which no cap or taint applies.
	Accesses []Access
	// Unknown says what cannot be known before the call runs.
	Unknown []string
	// RunsUnseenCode says that a command may do more than its accesses show: it runs
	// a script, a test or a program that nothing describes, or a part of it is unknown.
	RunsUnseenCode bool

	// programs are those of a command, for [Judge.Placement].
	programs []program
}

// New returns a judge for a table whose world has the given root folder.
func New(table *checker.Table, root string, opts Options) (*Judge, error) {
	j := &Judge{table: table, filters: opts.FiltersListings, ofServer: opts.OfServer, created: opts.Created, path: cmp.Or(opts.Path, os.Getenv("PATH"))}
	j.listens, j.surroundings = opts.HostListens, new(surroundings)
	if err := j.mapPaths(root, opts); err != nil {
		return nil, fmt.Errorf("finding the world's root: %w", err)
	}
	return j, nil
}

// Table returns the table that the judge consults.
func (j *Judge) Table() *checker.Table { return j.table }

// Root returns the world's root, absolute and free of links.
func (j *Judge) Root() string { return j.root }

// Decide judges every access that a call makes.
func (j *Judge) Decide(call Call) Result {
	call.Context.Tool = harness.ToolID(j.table, call.Context.Tool)
	t := j.newTracker(call.Context)
	t.requested, t.owner, t.exhaustive = call.Requested, call.Owner, call.Exhaustive
	t.cwd = j.root
	if call.Cwd != "" {
		t.cwd = worldpath.Join(j.root, call.Cwd)
	}
	tool := call.Context.Tool
	if call.Argv == nil {
		t.contexts = argContexts(call.Context, call.Args, j.table.ArgNames())
	}
	if tool != "" {
		t.add(checker.Request{Access: checker.Use, Type: "tool", ID: tool}, counted)
	}
	t.goOn()
	switch {
	case call.Starting != "":
		t.starts(call.Starting)
	case call.Argv != nil:
		t.argv(call.Argv, t.cwd)
	case tool == "":
		t.refuse("the call names no tool")
	case !t.denied():
		t.tool(tool, call.Args)
	}
	if !t.decided && t.inSandbox() {
		t.keepLowest(leftToSandbox)
	} else if !t.decided {
		t.unknown("the command starts no program that could be judged")
	}
	if above := t.tally.Decision(); above.Verdict != checker.Allow {
		t.keepLowest(above)
	}
	if call.Ceiling != nil {
		t.keepLowest(*call.Ceiling)
	}
	return t.result
}

// Tally starts the count of what a running call goes on to do. The accesses are
// those on which the call was let through, so they count and do not ask again.
func (j *Judge) Tally(admitted []Access) *checker.Tally {
	tally := new(checker.Tally)
	for i := range admitted {
		if !admitted[i].Incidental {
			tally.Add(j.table, &admitted[i].Request)
		}
	}
	tally.Approve()
	return tally
}

// Check decides one access. It follows the links in a file's id on the disk:
// the name given and the file that it leads to must both pass.
func (j *Judge) Check(r *checker.Request) checker.Decision {
	r = j.withOwnership(r)
	d := j.check(r)
	if r.Type != "file" || r.Open || d.Verdict == checker.Deny {
		return d
	}
	path, ok := j.Path(r.ID)
	if !ok {
		return d
	}
	t := j.newTracker(r.Context)
	t.requested = func(_, id string) bool { return r.Requested && id == r.ID }
	t.stated = r
	if at, ok := t.locate(path, true); ok {
		t.fileAt(r.Access, at, counted)
	}
	if t.decided && t.result.Decision.Verdict < d.Verdict {
		return t.result.Decision
	}
	return d
}

// Target returns the request for the file that links lead a request to, if that is another.
func (j *Judge) Target(r *checker.Request) (target checker.Request, isLink bool) {
	if r.Type != "file" || r.Open {
		return target, false
	}
	target = *r
	target.Own = checker.OwnershipUnknown // the link's maker need not be the file's
	path, placed := j.Path(r.ID)
	target.ID, isLink = j.ID(path)
	return target, placed && isLink && target.ID != r.ID
}

// CheckLink decides making or removing a symbolic link with the request's id.
func (j *Judge) CheckLink(r *checker.Request) checker.Decision {
	return j.checkEntry(r, func(t *tracker, at location) {
		t.fileAt(r.Access, at, counted)
		t.guardFolderName(r.Access, at)
	})
}

// CheckFolder decides listing, making or removing the folder with the request's
// id, apart from what it holds.
func (j *Judge) CheckFolder(r *checker.Request) checker.Decision {
	return j.checkEntry(r, func(t *tracker, at location) { t.folder(r.Access, at) })
}

func (j *Judge) checkEntry(r *checker.Request, judge func(*tracker, location)) checker.Decision {
	t := j.newTracker(r.Context)
	if path, ok := j.Path(r.ID); ok && r.Type == "file" && !r.Open {
		if at, ok := t.locate(path, false); ok {
			judge(t, at)
		}
	}
	if !t.decided {
		t.refuse("the request does not name a file")
	}
	return t.result.Decision
}

// check asks the table, also about the other readings that a request has.
func (j *Judge) check(r *checker.Request) checker.Decision {
	if id := harness.ToolID(j.table, r.Tool); id != r.Tool {
		renamed := *r
		renamed.Tool, r = id, &renamed
	}
	if r.Type == "file" && r.Own == checker.OwnershipUnknown && !j.ignoreCase {
		// What is allowed whoever owns it needs no look at the disk.
		if d := j.table.Check(r); d.Verdict == checker.Allow {
			return d
		}
	}
	r = j.withOwnership(r)
	if r.Type == "file" && j.ignoreCase {
		folded := *r
		folded.IgnoreCase, folded.Alias = true, cmp.Or(r.Alias, asciiTwin(r.ID))
		return j.table.Check(&folded)
	}
	d := j.table.Check(r)
	if loose := weburl.LoosePath(r.Path); loose != r.Path && d.Verdict != checker.Deny {
		// Only a denial of the path counts, not the want of a grant for this spelling.
		other, anyPath := *r, *r
		other.Path, anyPath.Path = loose, ""
		denial, general := j.table.Check(&other), j.table.Check(&anyPath)
		if denial.Verdict < d.Verdict && (denial.Source != general.Source || general.Cause == checker.Uncertain) {
			return denial
		}
	}
	return d
}
