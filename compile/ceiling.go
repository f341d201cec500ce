package compile

import (
	"errors"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// placeCeilings turns the names in the ceilings' file selectors into this world's ids.
// Which rule overrides which is settled before, so it is the same in every world.
func (p *Program) placeCeilings(diags *diag.List) {
	for _, r := range p.Rules {
		if r.Ceiling == 0 || r.Shape.Type != "file" {
			continue
		}
		// The declarations of a block share their shape.
		shape := *r.Shape
		var err, errPositive error
		shape.IDs, err = p.Sheet.Places.IDs(r.Shape.IDs)
		shape.Positive = shape.IDs
		if r.Shape.Positive != r.Shape.IDs {
			shape.Positive, errPositive = p.Sheet.Places.IDs(r.Shape.Positive)
		}
		if err := errors.Join(err, errPositive); err != nil {
			diags.Errorf(r.Selector.Span, "%s: %v", r.Selector.Text, err).Helpf("split it into simpler rules")
			continue
		}
		r.Shape = &shape
	}
}
