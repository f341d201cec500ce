package console

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

const (
	// The causes are those of the prompts of so many days, and of at most so many refused calls.
	reviewDays    = 14
	maxReviewed   = 5000
	maxCauses     = 6
	reviewLasts   = 10 * time.Second
	reviewTimeout = time.Minute
)

// Reviewer loads the project with a root, and explains the calls that prompted there.
type Reviewer func(root string, prompts []logged.Call) (Review, error)

// Review is what a project's policy gives, and where it gets in the way.
type Review struct {
	// Prompts counts those that would come again. Causes has the most frequent first, and a prompt may have several.
	Prompts   int
	Causes    []Cause
	Authority Authority
	// Notice is something that the person should know of both, if anything.
	Notice string
}

// Cause is one reason for prompts.
type Cause struct {
	// Subject is what was asked about, and Example one such call.
	Subject, Example string
	Times            []time.Time
	// Rule would remove the prompts, and Also says what else it would allow. Why says why there is none.
	Rule, Also, Why string
}

// Authority is a table of what may be done, with a column for each mode that differs.
type Authority struct {
	Columns  []string
	Sections []Section
	Legend   []string
}

// Section is the rows for one type of entity.
type Section struct {
	Title string
	Rows  []Row
}

// Row is some entities, with a verdict for each column.
type Row struct {
	Label string
	// Depth is how far it lies beneath the section's first rows, as a file does beneath its folders.
	Depth int
	Cells []Cell
}

// Cell is a verdict. Tone is "allow", "read", "ask" or "deny".
type Cell struct{ Text, Tone string }

// reviews has one cache for each project that has been looked at.
type reviews struct {
	mu     sync.Mutex
	byRoot map[string]*cached[Review]
}

// of returns a project's cache, and drops those of projects that are no longer offered.
func (r *reviews) of(root string, offered []string) *cached[Review] {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := map[string]*cached[Review]{root: {}}
	for _, one := range offered {
		if known := r.byRoot[one]; known != nil {
			kept[one] = known
		}
	}
	r.byRoot = kept
	return kept[root]
}

type reviewView struct {
	// Project is the one that is shown, and is empty if there is none yet.
	Project  string
	Projects []string
	Ready    bool
	Problem  string
	Notice   string

	Days, Prompts int
	Causes        []causeView
	Authority     Authority
}

type causeView struct {
	Cause
	// Bars has one for each day, today last.
	Bars []bar
}

// bar is a day's prompts, in the units of the chart.
type bar struct {
	X, Y, Height, Count int
	Day                 string
}

func (c *Console) showReview(w http.ResponseWriter, r *http.Request, _ *session) error {
	return render(w, http.StatusOK, "review", c.reviewView(r.Context(), r.URL.Query().Get("project")))
}

func (c *Console) reviewView(ctx context.Context, wanted string) *reviewView {
	view := &reviewView{Projects: c.projects(ctx), Days: reviewDays}
	if len(view.Projects) == 0 {
		return view
	}
	// Only a project that is offered is ever loaded, whatever the address says.
	root := view.Projects[max(slices.Index(view.Projects, wanted), 0)]
	got := c.reviews.of(root, view.Projects).get(reviewLasts, func() (Review, error) { return c.review(root) })
	view.Project, view.Ready, view.Notice, view.Authority = root, got.ready, got.value.Notice, got.value.Authority
	if got.err != nil {
		view.Problem = got.err.Error()
	}
	view.Prompts = got.value.Prompts
	for _, cause := range got.value.Causes[:min(len(got.value.Causes), maxCauses)] {
		cause.Example = fromRoot(root, cause.Example)
		view.Causes = append(view.Causes, causeView{cause, barsOf(cause.Times, time.Now())})
	}
	return view
}

// projects returns the console's own project, and then those with recent calls.
func (c *Console) projects(ctx context.Context) (roots []string) {
	if c.Project != "" {
		roots = append(roots, c.Project)
	}
	calls, _ := c.recent.get(ctx, c.Broker) // the activity tells of an error
	for i := range slices.Backward(calls) {
		if root := calls[i].Project; root != "" && !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	return roots
}

// review outlives the request that starts it.
func (c *Console) review(root string) (Review, error) {
	ctx, cancel := context.WithTimeout(context.Background(), reviewTimeout)
	defer cancel()
	var prompts []logged.Call
	query := logged.Query{Project: root, Since: dayBefore(time.Now(), reviewDays-1), Refused: true, Last: maxReviewed}
	_, err := c.Broker.ReadLog(ctx, query, func(entry broker.LogEntry) error {
		if entry.Text.Prompted() {
			prompts = append(prompts, *entry.Text)
		}
		return nil
	})
	if err != nil {
		return Review{}, err
	}
	return c.Review(root, prompts)
}

// dayBefore returns the midnight that starts the day so many days before a time's.
func dayBefore(t time.Time, days int) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day()-days, 0, 0, 0, 0, t.Location())
}

// barsOf counts times by the day.
func barsOf(times []time.Time, now time.Time) []bar {
	const pitch, tallest = 8, 24
	bars, most := make([]bar, reviewDays), 1
	for i := range bars {
		from, to := dayBefore(now, reviewDays-1-i), dayBefore(now, reviewDays-2-i)
		bars[i] = bar{X: i * pitch, Day: from.Format("Mon 2 Jan")}
		for _, t := range times {
			if !t.Before(from) && t.Before(to) {
				bars[i].Count++
			}
		}
		most = max(most, bars[i].Count)
	}
	for i := range bars {
		// A day without prompts is a hairline, and a day with any is clearly more.
		bars[i].Height = 1
		if bars[i].Count > 0 {
			bars[i].Height = max(bars[i].Count*tallest/most, 3)
		}
		bars[i].Y = tallest - bars[i].Height
	}
	return bars
}
