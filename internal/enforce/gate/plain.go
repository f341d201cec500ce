package gate

import (
	"fmt"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
)

// This file is for a caller that judges very many files at once, as those in git's index.

// IsPlain makes the table current for a folder, and says that it alone decides on the files directly in it.
func (v *View) IsPlain(folder string) bool {
	request := File(checker.Read, strings.TrimSuffix(folder, "/")+"/file")
	return v.soleTable(&request) != nil
}

// soleTable gives a request the view's context, and returns the table if it alone decides on that, or else nil.
func (v *View) soleTable(request *checker.Request) *checker.Table {
	request.Context = v.Context
	judge, err := v.judgeFor(request, Link)
	if err != nil || v.gate.parentOf(v.Context) != "" || len(v.gate.innersOf(request, false)) > 0 || !judge.GoesByTable(request) {
		return nil
	}
	return judge.Table()
}

// FreeReads returns [View.ReadsFreely] for the files directly in one folder, or nil unless that is plain.
func (v *View) FreeReads(folder string) func(id string) bool {
	if !v.IsPlain(folder) {
		return nil
	}
	table, request := v.Table(), File(checker.Read, "")
	request.Context = v.Context
	return func(id string) bool {
		request.ID = id
		return table.Check(&request).Verdict == checker.Allow && isStateless(table, &request)
	}
}

func isStateless(table *checker.Table, request *checker.Request) bool {
	return len(table.Limits(request)) == 0 && len(table.Taints(request)) == 0
}

// PlainReads returns a test of whether a file in such a folder may be read, whoever made it.
// The same identity, in whatever process, stands for the same answers.
func (v *View) PlainReads() (identity string, allows func(id string) bool) {
	table, request := v.Table(), File(checker.Read, "")
	request.Context = v.Context
	return fmt.Sprintf("%s %#v", table.Digest(), v.Context), func(id string) bool {
		request.ID = id
		return table.Check(&request).Verdict == checker.Allow
	}
}
