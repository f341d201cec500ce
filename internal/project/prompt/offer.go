package prompt

import (
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
)

// maxOffers is how many offers of one type are kept.
const maxOffers = 256

// Offer is something that a grant names, to suggest in place of a refused call.
// Whether it is really allowed is for the table to say.
type Offer struct {
	Type string
	// ID may hold "*".
	ID string
	// Words follow a program's name.
	Words []string `json:",omitempty"`
}

// Offers returns what the sheet's grants name, files apart.
func Offers(sheet *cascade.Sheet) []Offer {
	var offers []Offer
	counts := map[string]int{}
	for _, rule := range sheet.Rules {
		for _, d := range rule.Declarations {
			if d.Property.Name != "allow" || d.Value.Level != checker.Allow {
				continue
			}
			for _, sel := range rule.Selectors {
				if o := offerOf(sel.Target); o.ID != "" && counts[o.Type] < maxOffers {
					counts[o.Type]++
					offers = append(offers, o)
				}
			}
		}
	}
	return offers
}

func offerOf(target cascade.Compound) Offer {
	o := Offer{Type: target.Type}
	for _, c := range target.Conds {
		switch {
		case c.Negated:
		case namesID(c), c.Kind == cascade.CondGlob:
			o.ID = c.Value
		case c.Kind == cascade.CondCommand:
			o.Words = c.Words
		case c.Kind == cascade.CondArgs && o.Words == nil:
			o.Words = strings.Fields(strings.TrimSuffix(c.Value, " *"))
		}
	}
	return o
}

func namesID(c cascade.Cond) bool {
	return c.Kind == cascade.CondAttr && c.Op == "=" && (c.Name == "id" || c.Name == "name")
}

func (o Offer) String() string { return strings.Join(append([]string{o.ID}, o.Words...), " ") }

// Holds says whether the table allows the offer's plainest use in a context.
func (o Offer) Holds(table *checker.Table, ctx checker.Context) bool {
	r := plain(ctx, o.Type, strings.ReplaceAll(o.ID, "*", "x"))
	if r.Command != nil {
		r.Command.Args = o.Words
		for _, word := range o.Words {
			if strings.HasPrefix(word, "-") {
				r.Command.Flags = append(r.Command.Flags, word)
			} else {
				r.Command.Operands = append(r.Command.Operands, word)
			}
		}
	}
	return table.Check(&r).Verdict == checker.Allow
}

// plain returns the simplest access to an entity, with nothing left unknown.
func plain(ctx checker.Context, entityType, id string) checker.Request {
	ctx.Enforces, ctx.ArgsKnown = checker.AllDuties, true
	r := checker.Request{Context: ctx, Access: checker.AccessTo(entityType), Type: entityType, ID: id}
	switch entityType {
	case "tool":
		r.Tool, r.Args = id, nil
	case "exec":
		r.Command = &checker.Command{}
	case "network":
		r.Method, r.Scheme, r.Port, r.Path = "GET", "https", "443", "/"
	}
	return r
}
