package broker

import (
	"crypto/sha256"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/decimal"
)

// A budget is the name under which some callers' counters are kept. It is a family's
// id, unless `counted-per` has others share them. Taints always stay with the family.

// budgetsOf returns the budget of a cap of the policy, and after it the others that a
// call's earlier counts may be under, if the rule had another `counted-per` then.
func budgetsOf(limit checker.Limit, who *checker.Context, family string) []string {
	if limit.CountedPer == "" {
		return []string{family}
	}
	callers := append([]checker.Ref{{Type: "principal", ID: who.Principal}}, who.Other...)
	// All who lack the context share one counter, or leaving it out would bring a new budget.
	own := checker.Ref{Type: limit.CountedPer}
	budgets := []string{"", family}
	for _, caller := range callers {
		if caller.Type == own.Type {
			own = caller
		} else {
			budgets = append(budgets, sharedBudget(caller))
		}
	}
	budgets[0] = sharedBudget(own)
	return budgets
}

// sharedBudget is no task's id, which is in hex, and has no slash.
func sharedBudget(caller checker.Ref) string {
	sum := sha256.Sum256([]byte(caller.Type + "\x00" + caller.ID))
	return fmt.Sprintf("shared-%x", sum[:16])
}

// whoHas starts a sentence about those who share a counter.
func whoHas(limit checker.Limit) string {
	switch limit.CountedPer {
	case "":
		return "the task has"
	case checker.CountedPerAll:
		return "the budget that all tasks share has"
	}
	return "the " + limit.CountedPer + " has"
}

// amountOf returns what a call adds to a `max-sum`, or "" for any other cap.
func amountOf(limit checker.Limit, request *checker.Request) string {
	i := slices.IndexFunc(request.Args, func(arg checker.Arg) bool { return arg.Name == limit.Argument })
	if limit.Argument == "" || i < 0 {
		return ""
	}
	return request.Args[i].Amount()
}

// exact reads a sum that has been checked or stored. The empty one is zero.
func exact(sum string) *big.Rat {
	if n, ok := new(big.Rat).SetString(sum); ok {
		return n
	}
	return new(big.Rat)
}

// refusalOfSum says why a `max-sum` does not admit an amount, or returns "".
func (c counter) refusalOfSum(limit checker.Limit, amount string, now time.Time) string {
	needed, ok := decimal.Parse(amount)
	if !ok || needed.Sign() < 0 {
		return fmt.Sprintf("the argument %q must be a number that is not negative", limit.Argument)
	}
	left := exact(limit.Sum)
	for _, s := range c {
		left.Sub(left, exact(s.Sum))
	}
	if needed.Cmp(left) <= 0 {
		return ""
	}
	shown := "0" // a cap that has been lowered may be overdrawn
	if left.Sign() > 0 {
		shown = decimal.Format(left)
	}
	text := fmt.Sprintf("%s only %s left of the %s that %q may add up to", whoHas(limit), shown, limit.Sum, limit.Argument)
	if limit.Per == 0 {
		return text
	}
	text += fmt.Sprintf(" in %v", limit.Per)
	for _, s := range c {
		if needed.Cmp(left.Add(left, exact(s.Sum))) <= 0 {
			return fmt.Sprintf("%s; try again in %v", text, s.wait(limit, now))
		}
	}
	return text
}
