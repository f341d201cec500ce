package query

import (
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// NewJudge returns the judge that a broker with the same state folder has. That may be empty.
func NewJudge(table *checker.Table, root, state string) (*toolcall.Judge, error) {
	protected, err := secret.Protect(table, root, state, worldpath.Options{})
	if err != nil {
		return nil, err
	}
	return toolcall.New(protected, root, toolcall.Options{})
}
