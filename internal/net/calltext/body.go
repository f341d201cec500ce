package calltext

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file leaves out the bodies of files.

// isBodyName says whether tools take a file's content in an argument of this name.
func isBodyName(name string) bool {
	switch strings.ToLower(strings.ReplaceAll(name, "_", "")) {
	case "content", "contents", "filetext", "filecontent", "filecontents", "newcontent", "contentbase64", "newsource", "inserttext",
		"oldstring", "newstring", "oldstr", "newstr", "oldtext", "newtext", "codeedit":
		return true
	}
	return false
}

// sizeNote stands for a body. An empty one stays empty, since some tools then do something else.
func sizeNote(body string) string {
	if body == "" {
		return ""
	}
	return fmt.Sprintf("[%d bytes]", len(body))
}

func isPatch(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "*** Begin Patch") }

// patchHeaders keeps of a patch the lines that name its files.
func patchHeaders(patch string) string {
	var headers strings.Builder
	for line := range strings.Lines(patch) {
		if strings.HasPrefix(strings.TrimSpace(line), "*** ") {
			headers.WriteString(line)
		}
	}
	return headers.String()
}

// withoutHereFiles leaves out of a command the here-documents that it saves or applies
// as files. One that a program runs stays, as does all that the shell expands in one.
func withoutHereFiles(script string) string {
	if !strings.Contains(script, "<<") {
		return script
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return script
	}
	type edit struct {
		span
		text string
	}
	var edits []edit
	// saved holds the statements whose output ends in a file. One is visited before those inside it.
	saved := map[*syntax.Stmt]bool{}
	for node := range syntax.Preorder(file) {
		// A script in quotes, as after `bash -c`, may save files of its own.
		if at, ok := quotedText(script, node); ok {
			edits = append(edits, edit{at, withoutHereFiles(script[at.from:at.to])})
		}
		statement, ok := node.(*syntax.Stmt)
		if !ok {
			continue
		}
		isSaved := saved[statement] || writesFile(statement)
		passDown(saved, statement, isSaved)
		if !savesInput(statement, isSaved) {
			continue
		}
		for _, redirect := range statement.Redirs {
			for _, literal := range literalsOf(redirect.Hdoc) {
				at := literalSpan(script, literal, redirect)
				edits = append(edits, edit{at, shortened(script[at.from:at.to])})
			}
		}
	}
	slices.SortFunc(edits, func(a, b edit) int { return a.from - b.from })
	var out strings.Builder
	done := 0
	for _, e := range edits {
		out.WriteString(script[done:max(done, e.from)] + e.text)
		done = max(done, e.to)
	}
	return out.String() + script[done:]
}

// quotedText returns where a text stands that means just what it says.
func quotedText(script string, node syntax.Node) (at span, ok bool) {
	switch quoted := node.(type) {
	case *syntax.SglQuoted:
		ok = !quoted.Dollar
	case *syntax.DblQuoted:
		ok = !quoted.Dollar
	}
	if !ok {
		return at, false
	}
	at = span{int(node.Pos().Offset()) + 1, int(node.End().Offset()) - 1}
	isInside := 0 < at.from && at.from < at.to && at.to < len(script)
	return at, isInside && (script[at.to] == '\'' || !strings.ContainsAny(script[at.from:at.to], "\\$`"))
}

// passDown notes whose output is saved among the statements directly inside one.
func passDown(saved map[*syntax.Stmt]bool, statement *syntax.Stmt, isSaved bool) {
	var inner []*syntax.Stmt
	switch command := statement.Cmd.(type) {
	case *syntax.Block:
		inner = command.Stmts
	case *syntax.Subshell:
		inner = command.Stmts
	case *syntax.BinaryCmd:
		saved[command.X], saved[command.Y] = isSaved, isSaved
		if command.Op == syntax.Pipe || command.Op == syntax.PipeAll {
			saved[command.X] = savesInput(command.Y, isSaved || writesFile(command.Y))
		}
	}
	for _, one := range inner {
		saved[one] = isSaved
	}
}

func literalsOf(document *syntax.Word) (literals []*syntax.Lit) {
	if document == nil {
		return nil
	}
	for _, part := range document.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			literals = append(literals, literal)
		}
	}
	return literals
}

// literalSpan returns where a part of a here-document stands, without the closing word.
func literalSpan(script string, literal *syntax.Lit, redirect *syntax.Redirect) span {
	to := min(int(literal.End().Offset()), len(script))
	from := min(int(literal.Pos().Offset()), to)
	// The parser counts the closing line to the last part.
	if parts := redirect.Hdoc.Parts; parts[len(parts)-1] == literal {
		to = from + strings.LastIndexByte(script[from:to], '\n') + 1
	}
	return span{from, to}
}

// shortened stands for one stretch of a here-document, and ends its line if that did.
func shortened(text string) string {
	switch {
	case isPatch(text) || strings.Contains(text, "\n*** End Patch"):
		return patchHeaders(text)
	case strings.TrimSpace(text) == "":
		return text
	case strings.HasSuffix(text, "\n"):
		return sizeNote(text) + "\n"
	}
	return sizeNote(text)
}

func wordsOf(statement *syntax.Stmt) (words []string) {
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok {
		for _, word := range call.Args {
			words = append(words, word.Lit())
		}
	}
	if len(words) == 0 || words[0] != "sudo" {
		return words
	}
	for words = words[1:]; len(words) > 1 && strings.HasPrefix(words[0], "-"); words = words[1:] {
		if words[0] == "-u" || words[0] == "-g" {
			words = words[1:]
		}
	}
	return words
}

// writesFile says whether a statement sends its own output to a file.
func writesFile(statement *syntax.Stmt) bool {
	return slices.ContainsFunc(statement.Redirs, func(r *syntax.Redirect) bool {
		isOutput := r.N == nil || r.N.Value == "1"
		if !isOutput || !slices.Contains([]syntax.RedirOperator{syntax.RdrOut, syntax.AppOut, syntax.RdrClob, syntax.RdrAll, syntax.AppAll}, r.Op) {
			return false
		}
		_, isProgram := r.Word.Parts[0].(*syntax.ProcSubst)
		return !isProgram
	})
}

// savesInput says whether a statement puts its standard input into files. isSaved says that its output goes to one.
func savesInput(statement *syntax.Stmt, isSaved bool) bool {
	words := wordsOf(statement)
	if len(words) == 0 {
		return false
	}
	switch path.Base(words[0]) {
	case "tee", "sponge", "dd", "patch", "apply_patch", "applypatch":
		return true
	case "git":
		return slices.Contains(words, "apply")
	case "cat", "base64", "envsubst", "sed", "tr", "sort", "jq", "gzip":
		return isSaved
	}
	return false
}
