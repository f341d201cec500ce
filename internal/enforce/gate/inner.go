package gate

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A folder beneath the root may have a policy of its own. Where a call reaches into
// it, both apply, so such an inner policy can only narrow.

// An inner is the policy of one folder.
type inner struct {
	// id is the folder's in the outer world, and dir is its path. The id "/" stands
	// for the project's own policy while that is not trusted.
	id, dir string

	// mu guards the rest. There is a judge, or else an error.
	mu     sync.Mutex
	source *tablecache.Source
	judge  *toolcall.Judge
	err    error
}

// innersOver returns the policies of a folder and of those above it, but the root's.
func (g *Gate) innersOver(folder string) []*inner {
	if g.Observes() || folder == "/" || !strings.HasPrefix(folder, "/") {
		return nil
	}
	if known, ok := g.inners.Load(folder); ok {
		return known.([]*inner)
	}
	found := g.innersOver(worldpath.FolderOf(folder))
	if own := g.openInner(folder); own != nil {
		found = append(slices.Clip(found), own)
	}
	g.inners.Store(folder, found)
	return found
}

// openInner returns the policy of the folder with an id, or nil if it has none.
func (g *Gate) openInner(id string) *inner {
	outer := g.Judge()
	dir, placed := outer.Path(id)
	// What is projected from elsewhere is no part of this project.
	if !placed || dir != filepath.Join(outer.Root(), id) {
		return nil
	}
	// A policy among samples or in a package is not one that the project has set itself.
	samples := append(harness.DependencyFolders(), "testdata", "examples")
	if slices.ContainsFunc(strings.Split(id, "/"), func(name string) bool { return slices.Contains(samples, name) }) {
		return nil
	}
	world := filepath.Join(dir, project.WorldName)
	if _, err := os.Lstat(world); err != nil {
		return nil
	}
	isInForce := slices.ContainsFunc(outer.Table().Inputs(), func(in checker.Input) bool { return "/"+in.Path == path.Join(id, project.WorldName) })
	// A worktree has a copy of the outer policy, which governs it already.
	original, inWorktree := worldpath.InMainCheckout(dir)
	if isInForce || (inWorktree && original == outer.Root()) {
		return nil
	}
	in := &inner{id: id, dir: dir}
	state := g.opts.State
	if g.makeScratch != nil {
		if state, in.err = g.makeScratch(); in.err != nil {
			return in
		}
	}
	if in.source, in.err = tablecache.Open(Project{Dir: dir}, state); in.err == nil {
		in.judge, in.err = toolcall.New(in.source.Table(), in.source.Root(), g.opts.Calls)
	}
	return in
}

// check puts a request of the outer world to the inner policy.
func (in *inner) check(g *Gate, r checker.Request, kind Kind) checker.Decision {
	outerJudge, opts := g.Judge(), g.opts.Calls
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.id == "/" {
		return in.checkUntrusted(outerJudge, r, kind, opts)
	}
	outer := r
	if r.Type == "file" && in.err == nil {
		file := filepath.Join(in.dir, strings.TrimPrefix(r.ID, in.id))
		rel, inside := worldpath.Rel(in.source.Root(), file)
		// A world whose root is further down does not speak of the rest of its folder.
		if !inside {
			return checker.Decision{Verdict: checker.Allow}
		}
		r.ID = path.Join("/", filepath.ToSlash(rel))
		in.enter(path.Dir(r.ID), in.source.Root(), opts)
	}
	if in.err != nil {
		// The outer policy guards these, and somebody must be able to repair them.
		if r.Type == "file" && (path.Base(outer.ID) == project.WorldName || path.Ext(outer.ID) == ".umw") {
			return checker.Decision{Verdict: checker.Allow}
		}
		return Denial(outer, fmt.Sprintf("the folder %s has a policy of its own, which cannot be used: %v", in.id, in.err))
	}
	d := in.decide(r, kind)
	d.Entity = checker.Ref{Type: outer.Type, ID: outer.ID}
	d.Reason = fmt.Sprintf("by the policy of the folder %s, %s", in.id, d.Reason)
	if d.Source != "" {
		d.Source = in.id[1:] + "/" + d.Source
	}
	return d
}

// decide answers a request that is in the inner world's terms.
func (in *inner) decide(r checker.Request, kind Kind) checker.Decision {
	// No state is kept for it, so it refuses what it would count or taint. The tool
	// is judged apart, and only where the whole call is this policy's business.
	r.Enforces, r.Admitted = 0, r.Type != "tool"
	table := in.judge.Table()
	if r.Admitted && !table.Exists("tool", r.Tool) {
		r.Tool = ""
	}
	if !table.Exists("mode", r.Mode) {
		r.Mode = ""
	}
	if !table.Exists("principal", r.Principal) {
		r.Principal = ""
	}
	return checkKind(in.judge, &r, kind)
}

// enter makes the table current for the files in one of its folders.
func (in *inner) enter(folder, root string, opts toolcall.Options) {
	var changed bool
	if changed, in.err = in.source.Enter(folder); changed && in.err == nil {
		in.judge, in.err = toolcall.New(in.source.Table(), root, opts)
	}
}

// innersOf returns the policies that govern the file of a request. One that is not
// trusted governs every request.
func (g *Gate) innersOf(r *checker.Request, mayBeFolder bool) []*inner {
	var found []*inner
	switch {
	case r.Type == "file" && r.Open:
		return nil
	case r.Type == "file" && mayBeFolder:
		found = g.innersOver(r.ID)
	case r.Type == "file":
		found = g.innersOver(worldpath.FolderOf(r.ID))
	}
	if own := g.untrusted.Load(); own != nil {
		return append(slices.Clip(found), own)
	}
	return found
}

// narrowed returns the lowest of a decision and those of some inner policies.
func (g *Gate) narrowed(d checker.Decision, inners []*inner, r checker.Request, kind Kind) checker.Decision {
	for _, in := range inners {
		if theirs := in.check(g, r, kind); theirs.Verdict < d.Verdict {
			d = theirs
		}
	}
	return d
}

// narrowCall returns the lowest decision of the inner policies on a call. Each judges
// the files in its folder. It judges the tool, the programs and the hosts too if the
// call is a command that starts there, or touches no file elsewhere.
func (g *Gate) narrowCall(cwd string, result *toolcall.Result) checker.Decision {
	lowest := result.Decision
	var whole []*inner
	files, runs := 0, false
	for i := 0; i < len(result.Accesses) && lowest.Verdict != checker.Deny; i++ {
		access := &result.Accesses[i]
		runs = runs || access.Request.Type == "exec"
		if access.Request.Type != "file" {
			continue
		}
		inners := g.innersOf(&access.Request, access.Incidental)
		if len(inners) > 0 {
			lowest = g.narrowed(lowest, inners, access.Request, g.kindOf(access))
		}
		files++
		if files == 1 {
			whole = slices.Clone(inners)
		}
		whole = slices.DeleteFunc(whole, func(in *inner) bool { return !slices.Contains(inners, in) })
	}
	if runs {
		if folder, inWorld := g.Judge().ID(cwd); inWorld {
			whole = append(whole, g.innersOver(folder)...)
		}
	}
	if own := g.untrusted.Load(); own != nil && !slices.Contains(whole, own) {
		whole = append(whole, own)
	}
	for i := 0; i < len(result.Accesses) && len(whole) > 0; i++ {
		if r := result.Accesses[i].Request; r.Type != "file" {
			lowest = g.narrowed(lowest, whole, r, Regular)
		}
	}
	return lowest
}

// kindOf says what an access of a call is to. Only an incidental one can be to a folder.
func (g *Gate) kindOf(access *toolcall.Access) Kind {
	file, _ := g.Judge().Path(access.Request.ID)
	info, err := os.Lstat(file)
	switch {
	case err == nil && (info.IsDir() || worldpath.IsLink(info.Mode())):
		return KindOf(info.Mode())
	case err != nil && access.Incidental:
		return Folder
	}
	return Regular
}
