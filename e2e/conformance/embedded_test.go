package conformance

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// embedded is a program that embeds the checker, and keeps a task's state itself
// as docs/checker.md says. Its answers are the ones that all others must give.
type embedded struct {
	*project
	judge   *toolcall.Judge
	context checker.Context
	// used counts the calls against each counter, by the position of its rule.
	used map[string]int64
}

// An expectation is the one answer to a call.
type expectation struct {
	answer
	// counted and taints say that the call changes the task's state if it runs.
	counted, taints bool
	// absent says that the folder which the call lists has nothing to show.
	absent bool
	// unseen says that a confined program does not find the file that the call
	// deletes, or the folder that it writes in, so that there is nothing to refuse.
	unseen bool
	// projected holds what a listing shows besides, where paths are ids.
	projected []string
}

// compile returns a judge for the table that `umwelt compile` writes.
func (p *project) compile() *toolcall.Judge {
	file := filepath.Join(p.TempDir(), "table")
	if out := p.umwelt("", "compile", "-o", file); out.status != 0 {
		p.Fatalf("the generated project does not compile: %s\n%s", out.stderr, p)
	}
	table, err := checker.Open(file)
	must(p.T, err)
	if p.state == p.path(stateID) {
		// Where the state is kept is in no file that was compiled, so a program must say it.
		table = table.Hiding(stateID)
	}
	judge, err := toolcall.New(table, p.root, toolcall.Options{Home: filepath.Join(p.base, "home"), Path: p.searchPath()})
	must(p.T, err)
	return judge
}

// expect returns the answers to the calls of one task.
func (p *project) expect(mode string, calls []call) []expectation {
	e := &embedded{project: p, judge: p.compile(), used: map[string]int64{}}
	e.context = checker.Context{Mode: mode, Enforces: checker.Counters | checker.Taints}
	var expected []expectation
	for _, c := range calls {
		expected = append(expected, e.make(c))
	}
	return expected
}

// decide judges a call, made through the tool of some kind, and changes no state.
func (e *embedded) decide(c call) (verdict, toolcall.Result) {
	args, err := toolcall.ParseArgs([]byte(encode(e.args(c))))
	must(e.T, err)
	context := e.context
	context.Tool = c.kind.tool()
	result := e.judge.Decide(toolcall.Call{Context: context, Args: args})
	return e.verdictNamed(result.Decision.Verdict.String(), result.Decision.Reason), result
}

func (e *embedded) make(c call) expectation {
	v, result := e.decide(c)
	want := expectation{answer: answer{verdict: v, said: result.Decision.Reason}}
	want.unseen = (c.kind == remove && !e.shows(c.targets[0])) || (c.kind == write && !e.shows(path.Dir(c.targets[0])))
	if v == deny {
		return want
	}
	var gained []string
	limits := map[string]int64{}
	for _, access := range result.Accesses {
		gained = append(gained, e.judge.Table().Taints(&access.Request)...)
		for _, limit := range e.judge.Table().Limits(&access.Request) {
			if limit.Property != "ask-above" {
				limits[limit.Source] = limit.Count
			}
		}
	}
	want.counted, want.taints = len(limits) > 0, len(gained) > 0
	if v == ask {
		return want
	}
	for rule, most := range limits {
		if e.used[rule] >= most {
			want.verdict, want.said = deny, "past the counter at "+rule
			return want
		}
	}
	for rule := range limits {
		e.used[rule]++
	}
	e.context.Task = append(e.context.Task, gained...)
	if c.kind == list {
		want.names, want.absent = e.listing(c.targets[0])
		if c.targets[0] == "/" && e.shows("/dict") {
			want.projected = []string{"dict"}
		}
	}
	return want
}

// listing returns what a confined program sees in a folder. The folder is absent
// if it holds only what is hidden, unless the agent could create a file in it.
func (e *embedded) listing(folder string) (names []string, absent bool) {
	entries, err := os.ReadDir(e.path(folder))
	must(e.T, err)
	names = []string{}
	for _, entry := range entries {
		if e.shows(path.Join(folder, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	anyFile := e.request(checker.Write, strings.TrimSuffix(folder, "/")+"/")
	anyFile.Open = true
	_, best := e.judge.Table().Bounds(anyFile)
	canCreate := best == checker.Allow
	return names, folder != "/" && len(entries) > 0 && len(names) == 0 && !canCreate
}

// shows says whether a listing holds a file, a folder, or a link to either.
func (e *embedded) shows(id string) bool {
	if id == stateID {
		return false // it comes and goes
	}
	target := id
	if link, isLink := treeLinks[id]; isLink {
		target = path.Join(path.Dir(id), link)
		isOutside := path.Dir(target) == "/dict" && !slices.ContainsFunc(e.clauses, func(c clause) bool { return c.section == projections })
		if isOutside || !e.mayRead(id) {
			return false
		}
	}
	info, err := os.Stat(e.path(target))
	must(e.T, err)
	if !info.IsDir() {
		return e.mayRead(target)
	}
	if v, _ := e.decide(call{list, []string{target}}); v != allow {
		return false
	}
	_, absent := e.listing(target)
	return !absent
}

func (e *embedded) mayRead(id string) bool {
	return e.judge.Check(e.request(checker.Read, id)).Verdict == checker.Allow
}

// request returns one access from inside the tool that lists.
func (e *embedded) request(access checker.Access, id string) *checker.Request {
	context := e.context
	context.Tool = list.tool()
	return &checker.Request{Context: context, Access: access, Type: "file", ID: id}
}
