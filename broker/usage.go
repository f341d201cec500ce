package broker

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
)

// A counter is named after its rule's text, so an edited rule has a new one. To
// keep that from refilling the cap, a family also counts its calls by what they
// touched. A cap then takes on the calls that were made before it was written,
// that it would have matched, and that some cap of their time no longer holds.

const (
	// maxGroups and maxTouched bound a family's usage. Past them only the entities'
	// type is kept, which can only refuse sooner.
	maxGroups  = 64
	maxTouched = 8
)

// usage is what a family's counted calls have touched.
type usage struct {
	// Tables holds the counters of each policy under which a call was counted.
	Tables [][]string `json:"tables"`
	// Groups only grows: a group's calls are stored under its index.
	Groups []group `json:"groups"`

	key     string
	changed bool
}

// group stands for calls that touched the same entities and paid the same counters.
type group struct {
	Table    int      `json:"table"`
	Property string   `json:"property"`
	Counters []string `json:"counters"`
	// Touched is empty where the entities are not known. Types then has their
	// types, or is empty too.
	Touched []touched `json:"touched,omitempty"`
	Types   []string  `json:"types,omitempty"`
}

// touched is an access without its arguments, command or URL, which may hold secrets.
type touched struct {
	Access    string `json:"access"`
	Type      string `json:"type"`
	ID        string `json:"id"`
	Alias     string `json:"alias,omitempty"`
	Method    string `json:"method,omitempty"`
	Open      bool   `json:"open,omitempty"`
	AnyCase   bool   `json:"any_case,omitempty"`
	Requested bool   `json:"requested,omitempty"`
	Principal string `json:"principal,omitempty"`
	Mode      string `json:"mode,omitempty"`
	Tool      string `json:"tool,omitempty"`
	Skill     string `json:"skill,omitempty"`
}

func touchedBy(r *checker.Request) touched {
	return touched{r.Access.String(), r.Type, r.ID, r.Alias, r.Method, r.Open, r.IgnoreCase, r.Requested, r.Principal, r.Mode, r.Tool, r.Skill}
}

// request makes the access again. The task's classes and declared contexts are those of now.
func (t touched) request(now *checker.Context) *checker.Request {
	access, _ := checker.ParseAccess(t.Access)
	return &checker.Request{
		Context: checker.Context{Principal: t.Principal, Mode: t.Mode, Tool: t.Tool, Skill: t.Skill, Task: now.Task, Other: now.Other},
		Access:  access, Type: t.Type, ID: t.ID, Alias: t.Alias, Method: t.Method, Open: t.Open, IgnoreCase: t.AnyCase, Requested: t.Requested,
	}
}

func (u *usage) callsKey(group int) string { return fmt.Sprintf("%s/%d", u.key, group) }

// loadUsage reads a family's usage. Counters that were stored without one each
// become a group whose entities are not known.
func loadUsage(ctx context.Context, tx *ledger.Tx, family string, table *checker.Table) (*usage, error) {
	u, err := ledger.Get[usage](ctx, tx, usagePrefix+family)
	u.key = usagePrefix + family
	if err != nil || len(u.Groups) > 0 {
		return &u, err
	}
	prefix := counterPrefix + family + "/"
	stored, err := scan(ctx, tx, prefix)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pair := range stored {
		name := strings.TrimPrefix(pair.Key, prefix)
		calls, err := ledger.Decode[counter](pair)
		if err != nil {
			return nil, err
		}
		if len(calls) == 0 || strings.Contains(name, "/") {
			continue // it is empty, or it is a counter of the task's grants
		}
		property := "max-calls"
		if calls[0].Sum != "" {
			continue // it came with a client's task, and its argument is not known
		}
		if calls[0].At != 0 {
			property = "max-rate"
		}
		tx.Set(u.callsKey(len(u.Groups)), pair.Value)
		u.Groups, names = append(u.Groups, group{Property: property, Counters: []string{name}}), append(names, name)
	}
	if len(names) == 0 {
		return &u, nil
	}
	if len(without(names, table.Counters())) == 0 {
		// No counted rule has gone, so this is the policy that they were counted under.
		names = table.Counters()
	}
	u.Tables = [][]string{names}
	ledger.Put(tx, u.key, u)
	return &u, nil
}

// inherited returns the keys of the earlier calls that count towards a cap,
// beyond those in its own counter.
func (u *usage) inherited(table *checker.Table, c *charge) (keys []string) {
	for i := range u.Groups {
		g := &u.Groups[i]
		// A cap that was there at the time has counted the calls itself, if it matched them.
		isNew := !slices.Contains(u.Tables[g.Table], c.limit.Counter)
		if isNew && g.Property == measureOf(c.limit) && g.passesTo(table, c) {
			keys = append(keys, u.callsKey(i))
		}
	}
	return keys
}

// passesTo reports whether a new cap takes the place of one that counted the group.
func (g *group) passesTo(table *checker.Table, c *charge) bool {
	if len(g.Touched) == 0 {
		// With no entity to ask about, any new cap may be the one that has gone.
		sameType := len(g.Types) == 0 || slices.Contains(g.Types, c.entity.Type)
		return sameType && len(without(g.Counters, table.Counters())) > 0
	}
	var applying []string
	for _, t := range g.Touched {
		for _, limit := range table.Limits(t.request(c.context)) {
			applying = append(applying, limit.Counter)
		}
	}
	lapsed := len(without(g.Counters, applying)) > 0
	return lapsed && slices.Contains(applying, c.limit.Counter)
}

// place returns the key of the group for a call that pays some caps of one
// property, and adds that group if it is the first such call.
func (u *usage) place(table *checker.Table, charges []*charge) string {
	g := group{Property: measureOf(charges[0].limit)}
	g.Table = slices.IndexFunc(u.Tables, func(names []string) bool { return slices.Equal(names, table.Counters()) })
	if g.Table < 0 {
		g.Table, u.Tables = len(u.Tables), append(u.Tables, table.Counters())
	}
	for _, c := range charges {
		g.Counters, g.Types = append(g.Counters, c.limit.Counter), union(g.Types, c.types)
		g.Touched = append(g.Touched, without(c.touched, g.Touched)...)
	}
	same := func(other group) bool {
		return other.Table == g.Table && slices.Equal(other.Counters, g.Counters) &&
			slices.Equal(other.Touched, g.Touched) && slices.Equal(other.Types, g.Types)
	}
	i := slices.IndexFunc(u.Groups, same)
	if i < 0 && (len(g.Touched) > maxTouched || len(u.Groups) >= maxGroups) {
		g.Touched = nil
		i = slices.IndexFunc(u.Groups, same)
	}
	if i < 0 {
		i, u.Groups, u.changed = len(u.Groups), append(u.Groups, g), true
	}
	return u.callsKey(i)
}

// measureOf names what a cap counts. Only caps that count the same take on each other's calls.
func measureOf(limit checker.Limit) string {
	return strings.TrimSpace(limit.Property + " " + limit.Argument)
}

// add counts a call once for each measure among the caps that it pays.
func (u *usage) add(ctx context.Context, t *tab, due []*charge) error {
	for len(due) > 0 {
		measure := measureOf(due[0].limit)
		charges := slices.DeleteFunc(slices.Clone(due), func(c *charge) bool { return measureOf(c.limit) != measure })
		due = without(due, charges)
		// A group refuses nothing, and keeps a call for the longest of its windows.
		keep := checker.Limit{Count: math.MaxInt64}
		for _, c := range charges {
			keep.Per = max(keep.Per, c.limit.Per)
			if c.limit.Per == 0 && c.limit.Argument != "" {
				keep.Per = 0 // this sum never forgets
				break
			}
		}
		if err := t.add(ctx, u.place(t.table, charges), keep, charges[0].amount); err != nil {
			return err
		}
	}
	return nil
}
