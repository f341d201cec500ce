package auditlog

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
)

// followEvery is how often --follow looks for new records.
const followEvery = 200 * time.Millisecond

// show is one run of `audit show`.
type show struct {
	query  logged.Query
	format string
	follow bool
	out    *bufio.Writer
}

func (l Log) showCommand() *cobra.Command {
	var s show
	cmd := &cobra.Command{
		Use: "show", Short: "Print the log, one record a line", Args: cobra.NoArgs,
		Example: l.examples("show --refused --last 20", "show --project . --since 2h", "show --calls --last 10 --follow", "show --task 8d41c07e55a2b9f3 --format json"),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch {
			case s.format != "text" && s.format != "json":
				return fmt.Errorf("there is no format %q: choose text or json", s.format)
			case s.query.Last < 0:
				return errors.New("--last takes a number of records")
			case s.query.Project != "":
				if s.query.Project, err = ProjectRoot(s.query.Project); err != nil {
					return err
				}
			}
			s.out = bufio.NewWriter(cmd.OutOrStdout())
			// The log that is followed may not have been begun yet.
			for {
				err := l.List(cmd, func(b *broker.Broker) error { return s.run(cmd, b) })
				if err != nil || !s.waits(cmd) {
					return err
				}
				s.query.Last = 0
			}
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&s.query.Conversation, "task", "", "only the task or conversation with this `ID`, and its sub-tasks")
	flags.StringVar(&s.query.Project, "project", "", "only the calls of the project in this `DIR`")
	flags.Var(Moment{&s.query.Since}, "since", "only what is younger than an age such as 2h or 7d, or than a date")
	flags.Int64Var(&s.query.After, "after", 0, "only the records after the one with this `NUMBER`")
	flags.IntVar(&s.query.Last, "last", 0, "only the last `N` records")
	flags.BoolVar(&s.query.Refused, "refused", false, "only what was denied or needed a person")
	flags.BoolVar(&s.query.Brief, "calls", false, "only one record for each call, and what it was refused as it ran")
	flags.BoolVarP(&s.follow, "follow", "f", false, "go on printing records as they come")
	flags.StringVar(&s.format, "format", "text", "text, or json for one object a line")
	return cmd
}

// ProjectRoot returns the name under which the log knows the project that a folder lies in.
func ProjectRoot(folder string) (string, error) {
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	root, err := filepath.EvalSymlinks(absolute)
	if errors.Is(err, fs.ErrNotExist) && filepath.IsAbs(folder) {
		return absolute, nil // the project may be gone, or on another machine
	} else if err != nil {
		return "", fmt.Errorf("--project takes a project's folder: %w", err)
	}
	// A repository that has no world of its own is governed from its top.
	for dir := root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, mark := range []string{project.WorldName, ".git"} {
			if _, err := os.Lstat(filepath.Join(dir, mark)); err == nil {
				return dir, nil
			}
		}
	}
	return root, nil
}

// waits pauses before the next look, and says whether there is to be one.
func (s *show) waits(cmd *cobra.Command) bool {
	if !s.follow {
		return false
	}
	select {
	case <-cmd.Context().Done():
		return false
	case <-time.After(followEvery):
		return true
	}
}

func (s *show) run(cmd *cobra.Command, b *broker.Broker) (err error) {
	encoder := json.NewEncoder(s.out)
	write := func(entry broker.LogEntry) error {
		if s.format == "json" {
			return encoder.Encode(entry)
		}
		_, err := fmt.Fprintln(s.out, diag.Printable(recordLine(&entry)))
		return err
	}
	for more := true; more; more = s.waits(cmd) {
		s.query.After, err = b.ReadLog(cmd.Context(), s.query, write)
		if err = cmp.Or(s.out.Flush(), err); err != nil {
			return err
		}
		s.query.Last = 0
	}
	return nil
}

// recordLine words a record. The call's text comes last, since it is free.
func recordLine(r *broker.LogEntry) string {
	words := []string{fmt.Sprint(r.Seq), r.Timestamp.Format(time.RFC3339), cmp.Or(r.Task, "-"), string(r.Kind), r.Decision, r.Tool}
	const shown = 3
	// A command may run one program several times.
	accesses := slices.Compact(slices.Clone(r.Accesses))
	what := strings.Join(accesses[:min(len(accesses), shown)], ", ")
	if more := len(accesses) + r.Omitted - shown; more > 0 {
		what += fmt.Sprintf(" and %d more", more)
	}
	why := r.Reason
	if r.Control != "" && r.Entity != "" {
		why = r.Entity + ": " + why
	} else if r.Kind == audit.KindDecision && r.Control == "" && r.Approval == "" {
		why = ""
	}
	var observed, text string
	if r.Observed {
		observed = "observed"
	}
	// The accesses say all that there is to say of a file that a running call touched.
	if r.Text != nil && !slices.Contains(r.Accesses, r.Text.Text) {
		text = r.Text.Text
	}
	for _, part := range [][2]string{
		{"%s", what}, {"[%s]", r.Control}, {"%s", why}, {"(%s)", r.Source}, {"principal=%s", r.Principal}, {"mode=%s", r.Mode},
		{"role=%s", r.Role}, {"taints=%s", strings.Join(r.Taints, ",")}, {"approval=%s", r.Approval}, {"by=%s", r.By},
		{"(%s)", observed}, {"text=%s", text},
	} {
		if part[1] != "" {
			words = append(words, fmt.Sprintf(part[0], part[1]))
		}
	}
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}
