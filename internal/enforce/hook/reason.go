package hook

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project/prompt"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// maxPart is the length in characters of each part of a reason; harnesses cap the whole.
	maxPart = 600
	// maxOffered is how many alternatives a reason names.
	maxOffered = 10
)

func part(text string) string { return diag.Printable(fmt.Sprintf("%.*s", maxPart, text)) }

// approveCommand returns the command with which a person gives an approval.
func (s *session) approveCommand(approval string) string {
	words := []string{"umwelt", "approvals", "approve", approval}
	if s.opts.State != "" {
		words = append(words, "--state", s.gate.State())
	}
	return harness.Quote(words...)
}

// reason says what was decided, by which rule, and what the agent may do instead.
func (s *session) reason(judge *toolcall.Judge, result *toolcall.Result, approval string) string {
	d := result.Decision
	var request checker.Request
	if len(result.Accesses) > 0 {
		request.Context = result.Accesses[0].Request.Context
	}
	subject := "this call"
	if d.Entity.ID != "" && d.Cause != checker.Malformed && (d.Cause != checker.Uncertain || d.Entity.Type != "tool") {
		subject = d.Entity.Type + "#" + part(d.Entity.ID)
	}
	for _, a := range result.Accesses {
		if r := a.Request; a.Decision.Verdict == d.Verdict && a.Decision.Entity == d.Entity && r.Type == d.Entity.Type {
			request = r
			if subject != "this call" {
				subject = r.Access.String() + " " + subject
			}
			break
		}
	}
	text := fmt.Sprintf("umwelt %s %s: %s", [...]string{"denies", "wants a person to approve", "allows"}[d.Verdict], subject, part(strings.TrimSuffix(d.Reason, ".")))
	if d.Source != "" {
		text += " (" + strings.TrimSuffix(d.Source+": "+part(d.Rule), ": ") + ")"
	}
	text += "."
	if s.gate.Untrusted() && d.Verdict != checker.Allow {
		text += " This repository's policy gives no more than the defaults until the user runs `umwelt trust`."
	}
	if s.leaves != nil && d.Verdict != checker.Deny {
		text += " It runs outside the sandbox, with all your rights"
		if why := s.leaves.Reason; s.leaves.Verdict == checker.Ask && why != d.Reason {
			text += ": " + part(why)
		}
		text += "."
	}
	switch {
	case d.Verdict == checker.Allow, d.Verdict == checker.Ask && s.event.CanAsk:
		return text
	case d.Verdict == checker.Ask && approval != "":
		text += " This harness cannot ask here, so the call is denied for now. Once the user has run `" + s.approveCommand(approval) + "`, make the very same call again."
		return strings.TrimSpace(text + " " + s.instead(judge, result, request))
	case d.Verdict == checker.Ask:
		text += " This harness cannot ask here, so the call is denied."
	}
	if instead := s.instead(judge, result, request); instead != "" {
		text += " " + instead
	}
	if d.Cause == checker.Malformed {
		return text
	}
	return text + " If the task needs this, tell the user, who can do it or change the policy; other tools are held to the same rules."
}

// instead names what the table allows in the place of a refused request.
func (s *session) instead(judge *toolcall.Judge, result *toolcall.Result, r checker.Request) string {
	table, d := judge.Table(), result.Decision
	r.Enforces = checker.Counters | checker.Sums | checker.Taints
	switch {
	case d.Cause == checker.Malformed:
		return "Correct the call and try again."
	case d.Cause == checker.Uncertain:
		return "Spell out programs, paths and hosts, with no variables or substitutions, so that they can be judged."
	case r.Type == "file" && d.Cause == checker.Guard && s.isInState(judge, r.ID):
		// To leave out the one file would only lead to the next.
		return "Leave the whole folder " + part(s.gate.State()) + " out of the call, or name a narrower one than that which holds it."
	case r.Type == "file" && r.Access == checker.Read:
		advice := "Leave that file out of the call. "
		if d.Cause == checker.Absent && slices.ContainsFunc(result.Accesses, func(a toolcall.Access) bool { return a.Request.Type == "exec" && a.Request.ID == "grep" }) {
			advice += "Unlike grep -r, rg skips .git and what git ignores. "
		}
		return strings.TrimSpace(advice + listing("You may read in: ", places(judge, r)))
	case r.Type == "file":
		text := listing("You may change files in: ", places(judge, r))
		r.Access = checker.Read
		if d.Cause != checker.Absent && judge.Check(&r).Verdict == checker.Allow {
			text = strings.TrimSpace("You may read it. " + text)
		}
		return text
	case r.Type == "":
		return ""
	}
	offers := s.gate.Offers()
	// Other uses of the same program come first, and other tools of the same class.
	var classes []string
	if own, ok := table.Entity(r.Type, r.ID); ok {
		classes = own.Classes
	}
	var near, far []string
	for _, e := range table.Entities(r.Type) {
		offers = append(offers, prompt.Offer{Type: e.Type, ID: e.ID})
	}
	for _, o := range offers {
		if text := o.String(); o.Type == r.Type && (o.ID != r.ID || len(o.Words) > 0) && !slices.Contains(near, text) && !slices.Contains(far, text) && o.Holds(table, r.Context) {
			e, listed := table.Entity(o.Type, o.ID)
			if o.ID == r.ID || (listed && slices.ContainsFunc(e.Classes, func(c string) bool { return slices.Contains(classes, c) })) {
				near = append(near, text)
			} else {
				far = append(far, text)
			}
		}
		if len(near) > maxOffered {
			break
		}
	}
	verb := [...]string{checker.Run: "run", checker.Connect: "connect to", checker.Send: "send to", checker.Use: "use"}[checker.AccessTo(r.Type)]
	return listing("You may "+verb+": ", append(near, far...))
}

func (s *session) isInState(judge *toolcall.Judge, id string) bool {
	state, isPlaced := judge.ID(s.gate.State())
	return isPlaced && strings.HasPrefix(id, state+"/")
}

// places returns the root's files and folders in which the request's access is allowed.
func places(judge *toolcall.Judge, r checker.Request) []string {
	entries, _ := os.ReadDir(judge.Root()) // advice may be missing
	var folders, files []string
	for _, e := range entries {
		r.ID, r.Open = "/"+e.Name(), false
		switch {
		case e.Name()[0] == '.' || len(folders) > maxOffered:
		case e.IsDir() && judge.CheckFolder(&r).Verdict == checker.Allow && holdsOne(judge, r, 0):
			folders = append(folders, e.Name()+"/")
		case !e.IsDir() && len(files) <= maxOffered && judge.Check(&r).Verdict == checker.Allow:
			files = append(files, e.Name())
		}
	}
	return append(folders, files...)
}

// holdsOne looks near the top of a folder for a file that allows the access.
func holdsOne(judge *toolcall.Judge, r checker.Request, depth int) bool {
	const maxDepth, maxTried = 2, 8
	dir, _ := judge.Path(r.ID)
	entries, _ := os.ReadDir(dir) // advice may be missing
	return (len(entries) == 0 && depth == 0) || slices.ContainsFunc(entries[:min(len(entries), maxTried)], func(e os.DirEntry) bool {
		inner := r
		inner.ID += "/" + e.Name()
		if e.IsDir() {
			return depth < maxDepth && holdsOne(judge, inner, depth+1)
		}
		return judge.Check(&inner).Verdict == checker.Allow
	})
}

func listing(lead string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	if len(items) > maxOffered {
		items = append(items[:maxOffered:maxOffered], "and more")
	}
	return lead + part(strings.Join(items, ", ")) + "."
}
