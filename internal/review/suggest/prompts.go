package suggest

import (
	"reflect"
	"strings"
	"time"
	"weak"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
)

// A prompt stands for all the calls that have one answer, which is to ask.
type prompt struct {
	causes []*replay.Cause
	// hasMore says that it has more causes than an answer lists.
	hasMore bool
	text    string
	times   []time.Time
	// needs has a grant for each cause.
	needs []*grant
}

// Prompts gathers those of some calls about which a policy asks. The zero Prompts is ready.
type Prompts struct {
	// counts has no causes yet.
	counts   Report
	list     []*prompt
	byAnswer map[weak.Pointer[replay.Answer]]*prompt
	// latest has the last cause that was seen for an entity and its words.
	latest map[string]*replay.Cause
}

// Add is a [replay.Visitor]. Of a call that does not ask, only the count is kept.
func (s *Prompts) Add(call *logged.Call, answer *replay.Answer) {
	if answer == nil {
		return
	}
	if answer.Unjudged != "" {
		s.counts.Unjudged++
		return
	}
	s.counts.Calls++
	if answer.Decision.Verdict != checker.Ask {
		return
	}
	s.counts.Prompts++
	if s.byAnswer == nil {
		s.byAnswer, s.latest = map[weak.Pointer[replay.Answer]]*prompt{}, map[string]*replay.Cause{}
	}
	identity := weak.Make(answer)
	p := s.byAnswer[identity]
	if p == nil {
		p = &prompt{text: replay.Describe(call), hasMore: answer.More > 0}
		for i := range answer.Causes {
			p.causes = append(p.causes, s.share(&answer.Causes[i]))
		}
		s.byAnswer[identity], s.list = p, append(s.list, p)
	}
	p.times = append(p.times, call.Time)
}

// maxShared is how many causes are remembered for sharing.
const maxShared = 4096

// share returns a copy of a cause, or an equal one that is already held. Many calls that
// differ have a cause in common, such as `tail -20`, and causes take most of the memory.
func (s *Prompts) share(c *replay.Cause) *replay.Cause {
	name := c.Entity.ID
	if c.Request != nil && c.Request.Command != nil {
		name += " " + strings.Join(c.Request.Command.Args, " ")
	}
	if known := s.latest[name]; reflect.DeepEqual(known, c) {
		return known
	}
	if len(s.latest) >= maxShared {
		clear(s.latest)
	}
	s.latest[name] = new(*c)
	return s.latest[name]
}
