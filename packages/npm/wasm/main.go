//go:build js

// Command wasm is `umwelt decide --table` for Node; ../src/checker.ts is its other half.
// The disk and git are reached through Node, so paths are resolved as in the command.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall/js"
	"unsafe"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/toolcall"
)

var (
	judge *toolcall.Judge
	// input is where Node writes a query. Text crosses in memory, since one call
	// through syscall/js costs more than a check.
	input []byte
)

func main() {
	settings := js.Global().Get("settings")
	if err := open(settings); err != nil {
		settings.Set("failure", err.Error())
		return
	}
	// Collecting is slow on one thread, and what is live is small.
	debug.SetGCPercent(400)
	// The exports can be called only while the program lives.
	select {}
}

func open(settings js.Value) error {
	// Go's own loader has room for only 8 KB of variables.
	for variable := range strings.SplitSeq(settings.Get("environment").String(), "\x00") {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // one with no name means nothing to us
	}
	table, root, err := project.OpenTable(settings.Get("table").String(), settings.Get("root").String())
	if err != nil {
		return fmt.Errorf("cannot use the table: %w", err)
	}
	state := settings.Get("state").String()
	if state == "" {
		state, _ = userconfig.State() // a user with no home has no state to hide
	}
	judge, err = query.NewJudge(table, root, state)
	return err
}

// reserve returns the address of room for a query.
//
//go:wasmexport reserve
func reserve(size int32) unsafe.Pointer {
	input = make([]byte, size)
	return unsafe.Pointer(unsafe.SliceData(input))
}

// The parts of an answer, in the order of `parts` in checker.ts.
const (
	decisionPart = iota
	valuePart
	reasonPart
	sourcePart
	entityPart
	taintPart
)

//go:wasmimport umwelt tell
func tell(part int32, text string)

// decide answers the query at the start of input, by telling each part that is not empty.
//
//go:wasmexport decide
func decide(size int32, tableAlone bool) {
	answer := ask(input[:size], tableAlone)
	for part, text := range [...]string{
		decisionPart: answer.Decision, valuePart: string(answer.Value), reasonPart: answer.Reason, sourcePart: answer.Source, entityPart: answer.Entity,
	} {
		if text != "" {
			tell(int32(part), text)
		}
	}
	for _, class := range answer.Taints {
		tell(taintPart, class)
	}
}

func ask(text []byte, tableAlone bool) (answer query.Answer) {
	defer func() {
		// A fault in one query must not take the checker from all later ones.
		if fault := recover(); fault != nil {
			answer = query.Answer{Decision: checker.Deny.String(), Reason: fmt.Sprint("the checker failed: ", fault)}
		}
	}()
	q, err := query.Parse(text, judge.Table().DeclaredContexts()...)
	if err != nil {
		return query.Answer{Decision: checker.Deny.String(), Reason: err.Error()}
	}
	if tableAlone {
		return q.Check(judge.Table())
	}
	return q.Answer(judge)
}
