package insight

import (
	"errors"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/enforce/console"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/network"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/internal/review/suggest"
)

// Each answers past calls as the hook would with a table.
func Each(opts gate.ReplayOptions, calls replay.Source, visit replay.Visitor) error {
	opts.Calls.HostListens = func(port uint16) bool { return network.HostListens("", port) }
	judge, err := hook.NewReplayer(opts)
	if err != nil {
		return err
	}
	return errors.Join(replay.Each(opts.Table, judge, calls, visit), judge.Close())
}

// Replay is [Each] for a list, and returns an answer for each call.
func Replay(opts gate.ReplayOptions, calls []logged.Call) (answers []*replay.Answer, err error) {
	err = Each(opts, replay.List(calls), func(_ *logged.Call, answer *replay.Answer) { answers = append(answers, answer) })
	return answers, err
}

// causes returns how many of some prompts would come again, and why.
func (s Source) causes(p *project.Project, prompts []logged.Call) (again int, causes []console.Cause, err error) {
	if len(prompts) == 0 {
		return 0, nil, nil
	}
	var asked suggest.Prompts
	if err := Each(gate.ReplayOptions{Table: p.Table, Root: p.World.Root, State: s.State}, replay.List(prompts), asked.Add); err != nil {
		return 0, nil, err
	}
	report, err := suggest.Rules(p, &asked, suggest.DefaultMost)
	if err != nil {
		return 0, nil, err
	}
	for _, c := range report.Causes {
		cause := console.Cause{Subject: c.Subject, Example: c.Example, Times: c.Times, Rule: c.Rule, Why: c.Why}
		cause.Also = "It also allows " + c.Also
		if len(c.Excepts) > 0 {
			cause.Also += "\nIt is an exception to the ask at " + strings.Join(c.Excepts, ", and at ")
		}
		causes = append(causes, cause)
	}
	return report.Prompts, causes, nil
}
