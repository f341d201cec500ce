package cascade

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// Shape is what a selector means: one condition in each dimension.
type Shape struct {
	Type string
	// IDs is the condition on the target's id, and Sample a well-formed one of them.
	IDs    *a.Lang
	Sample string
	// Positive is IDs before anything negated is taken out.
	Positive *a.Lang
	// Dims holds the other dimensions that the selector restricts, sorted by key.
	Dims []Dim
	// Empty says that the selector matches nothing in any world.
	Empty bool

	// readings is nil unless Unicode spelling matters.
	readings *readings
}

// DimKind is a kind of dimension.
type DimKind uint8

// The kinds of dimension. A class, a flag, :requested, :own and :ignored have no
// value: they are there or absent. A nameless context's id is absent.
const (
	DimID    DimKind = iota // of a context
	DimClass                // has a Name
	DimAttr                 // has a Name
	DimAccess
	DimMethod
	DimScheme
	DimPort
	DimPath
	DimOperands // each followed by a NUL
	DimWords    // all arguments, joined by spaces
	DimFlag     // has a Name
	DimArg      // has a Name, without "arg-"
	DimRequested
	DimOwn
	DimIgnored
	DimInIgnoredFolder // no selector spells it; the guard on .gitignore files has it
)

// DimKey names a dimension.
type DimKey struct {
	// Of is a context's type, or empty for the target.
	Of   string
	Kind DimKind
	Name string
}

// Compare orders keys.
func (k DimKey) Compare(o DimKey) int {
	return cmp.Or(strings.Compare(k.Of, o.Of), cmp.Compare(k.Kind, o.Kind), strings.Compare(k.Name, o.Name))
}

// Dim is the condition in one dimension.
type Dim struct {
	DimKey
	Values *a.Lang
	// Absent says that having no value is accepted.
	Absent bool
	// Doubtful is nil unless the dimension has a comparison. It then holds the values
	// that are no numbers and meet the other conditions, and so only might match.
	Doubtful *a.Lang
	// Sample is one of Values, if HasValues.
	Sample    string
	HasValues bool
}

var domains = sync.OnceValue(func() (d struct{ access, word, port, path, operands *a.Lang }) {
	texts, digit := a.Of(glob.Texts()), a.Bytes(a.ByteRange{Lo: '0', Hi: '9'})
	d.access = a.MustBuild(a.Alt(a.Text("read"), a.Text("write"), a.Text("delete")))
	d.word = glob.IDs("tool")
	d.port = a.MustBuild(a.Alt(a.Text("0"), a.Seq(a.Bytes(a.ByteRange{Lo: '1', Hi: '9'}), a.Star(digit))))
	d.path = glob.Texts().Prepend("/")
	d.operands = a.MustBuild(a.Star(a.Seq(texts, a.Text("\x00"))))
	return d
})

// Domain returns the values that a dimension can have for a type of target,
// and whether it can have none.
func (k DimKey) Domain(targetType string) (values *a.Lang, canBeAbsent bool) {
	switch k.Kind {
	case DimID:
		return glob.IDs(k.Of), true
	case DimAccess:
		if k.Of != "" {
			return a.Literal("use"), false
		}
		if targetType != "file" {
			return a.Literal(accessTo(targetType)), false
		}
		return domains().access, false
	case DimMethod, DimScheme:
		return domains().word, false
	case DimPort:
		return domains().port, false
	case DimPath:
		return domains().path, false
	case DimOperands:
		return domains().operands, false
	case DimWords:
		return glob.Texts(), false
	case DimAttr, DimArg:
		return glob.Texts(), true
	}
	return a.Literal(""), true
}

// Dim returns the shape's condition in a dimension. One that it leaves open
// accepts everything.
func (s *Shape) Dim(key DimKey) (Dim, bool) {
	for _, d := range s.Dims {
		if d.DimKey == key {
			return d, true
		}
	}
	return Dim{DimKey: key, Values: a.All(), Absent: true, HasValues: true}, false
}

// ShapeOf works out what a selector means. It fails if that passes the budget.
// A path is taken as written; an [Entry] has the Unicode spellings that its declaration holds for.
func ShapeOf(sel *Selector) (*Shape, error) {
	written, err := shapeOf(sel, false)
	if err != nil || sel.Target.Type != "file" || !slices.ContainsFunc(sel.Target.Conds, Cond.spellingMatters) {
		return written, err
	}
	meant, err := shapeOf(sel, true)
	if err != nil {
		return nil, err
	}
	return written, written.settleSpellings(meant)
}

func shapeOf(sel *Selector, anySpelling bool) (*Shape, error) {
	s := &Shape{Type: sel.Target.Type, IDs: a.All(), Positive: a.All()}
	for _, c := range sel.Context {
		if err := s.add(c.Type, c, false); err != nil {
			return nil, err
		}
	}
	if err := s.add("", sel.Target, anySpelling); err != nil {
		return nil, err
	}
	if s.Type == "file" {
		if err := s.rebase(sel); err != nil {
			return nil, err
		}
	}
	var inhabited bool
	s.Sample, inhabited = s.IDs.Witness(glob.IDs(s.Type))
	s.Empty = !inhabited

	kept := s.Dims[:0]
	for _, d := range s.Dims {
		domain, canBeAbsent := d.Domain(s.Type)
		d.Absent = d.Absent && canBeAbsent
		d.Sample, d.HasValues = d.Values.Witness(domain)
		s.Empty = s.Empty || (!d.HasValues && !d.Absent)
		if d.Absent == canBeAbsent && d.HasValues {
			if open, err := a.Subset(domain, d.Values, a.All()); err != nil {
				return nil, err
			} else if open {
				continue
			}
		}
		kept = append(kept, d)
	}
	s.Dims = kept
	slices.SortFunc(s.Dims, func(x, y Dim) int { return x.Compare(y.DimKey) })
	return s, nil
}

// add narrows the shape by a compound: the target's, or that of a context.
func (s *Shape) add(of string, compound Compound, anySpelling bool) error {
	for _, c := range compound.Conds {
		key, values, err := meaning(compound.Type, c, anySpelling)
		if err != nil {
			return err
		}
		key.Of = of
		narrow := a.Intersect
		if c.Negated {
			narrow = a.Minus
		}
		if key == (DimKey{Kind: DimID}) {
			if s.IDs, err = narrow(s.IDs, values); err == nil && !c.Negated {
				s.Positive, err = a.Intersect(s.Positive, values)
			}
		} else {
			i := slices.IndexFunc(s.Dims, func(d Dim) bool { return d.DimKey == key })
			if i < 0 {
				i, s.Dims = len(s.Dims), append(s.Dims, Dim{DimKey: key, Values: a.All(), Absent: true})
			}
			d := &s.Dims[i]
			d.Absent = d.Absent && c.Negated
			err = d.narrow(narrow, values, c.Compares())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// narrow applies one more condition to a dimension.
func (d *Dim) narrow(by func(x, y *a.Lang) (*a.Lang, error), values *a.Lang, compares bool) (err error) {
	switch {
	case compares && d.Doubtful == nil:
		// A comparison says nothing of what is no number, and neither does its opposite.
		if d.Doubtful, err = a.Minus(d.Values, numbers()); err == nil {
			d.Values, err = a.Intersect(d.Values, numbers())
		}
	case !compares && d.Doubtful != nil:
		d.Doubtful, err = by(d.Doubtful, values)
	}
	if err == nil {
		d.Values, err = by(d.Values, values)
	}
	return err
}

// anchored reports whether a compound speaks of a path from the root, and not
// only of names that might lie in any folder.
func (c Compound) anchored() bool { return slices.ContainsFunc(c.Conds, Cond.anchored) }

func (c Cond) anchored() bool {
	switch c.Kind {
	case CondAttr:
		return (c.Name == "id" || c.Name == "path") && (c.Op == "=" || c.Op == "^=")
	case CondGlob:
		whole, _ := glob.Anchor("file", c.Value)
		return !strings.HasPrefix(whole, "/**")
	}
	return slices.ContainsFunc(c.Folder, Cond.anchored)
}

// rebase moves a clamp's paths from its own world's root to the outermost one.
// Beyond that world's root, the clamp holds unless it is anchored.
func (s *Shape) rebase(sel *Selector) error {
	f := sel.Frame
	if f.Down == "" && f.Up == "" && !f.Apart {
		return nil
	}
	var err error
	apply := func(op func(x, y *a.Lang) (*a.Lang, error), x, y *a.Lang) *a.Lang {
		if err != nil {
			return x
		}
		var l *a.Lang
		if l, err = op(x, y); err != nil {
			return x
		}
		return l
	}
	// unmoved holds the ids that are matched as they are.
	unmoved := a.None()
	for _, at := range f.Mounts {
		unmoved = apply(a.Union, unmoved, apply(a.Union, a.Literal(at), a.All().Prepend(strings.TrimSuffix(at, "/")+"/")))
	}
	if !sel.Target.anchored() && f.Apart {
		unmoved = a.All()
	} else if !sel.Target.anchored() && f.Down != "" {
		unmoved = apply(a.Union, unmoved, a.Complement(a.All().Prepend(f.Down+"/")))
	}
	for _, l := range []**a.Lang{&s.IDs, &s.Positive} {
		moved := a.None()
		if !f.Apart {
			moved = (*l).After(f.Up + "/").Prepend(f.Down + "/")
		}
		*l = apply(a.Union, apply(a.Minus, moved, unmoved), apply(a.Intersect, *l, unmoved))
	}
	return err
}
