package cascade

import (
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
)

// NamesAddress reports whether a selector names private addresses: one, or those
// that start with some numbers, as "10.1.*" does. Only such a rule can grant one.
func (s *Shape) NamesAddress() bool {
	if s.Type != "network" {
		return false
	}
	if host, single := s.Positive.Single(); single {
		return checker.IsPrivate(host)
	}
	start := s.Positive.Prefix()
	startsIPv4 := strings.Contains(start, ".") && strings.Trim(start, "0123456789.") == ""
	return startsIPv4 || strings.Contains(start, ":")
}

// privateAddress returns the cascade among the grants that name the entity, if
// it is a private address that needs one, and otherwise nil.
func (e *evaluation) privateAddress(on inCall) *Outcome {
	if on.Type != "network" || !checker.IsPrivate(on.ID) {
		return nil
	}
	if _, listed := e.Sheet.world.Entity(on.Type, on.ID); listed && !e.req.Resolved {
		return nil
	}
	on.namingGrantsOnly = true
	o := e.permission(on, e.Sheet.Property("allow"))
	if o.Verdict == checker.Deny {
		o.Ruling = Ruling{Cause: checker.PrivateAddress}
	}
	return o
}
