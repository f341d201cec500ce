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
	// The statements whose output goes on to be saved, as in `cat <<EOF | tee file`.
	piped := map[*syntax.Stmt]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		if pipe, ok := node.(*syntax.BinaryCmd); ok && pipe.Op == syntax.Pipe && savesInput(pipe.Y) {
			piped[pipe.X] = true
		}
		statement, ok := node.(*syntax.Stmt)
		if !ok || (!savesInput(statement) && (!piped[statement] || programOf(statement) != "cat")) {
			return true
		}
		for _, redirect := range statement.Redirs {
			for _, literal := range literalsOf(redirect.Hdoc) {
				at := literalSpan(script, literal, redirect)
				edits = append(edits, edit{at, shortened(script[at.from:at.to])})
			}
		}
		return true
	})
	slices.SortFunc(edits, func(a, b edit) int { return a.from - b.from })
	var out strings.Builder
	done := 0
	for _, e := range edits {
		out.WriteString(script[done:max(done, e.from)] + e.text)
		done = max(done, e.to)
	}
	return out.String() + script[done:]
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
	if len(words) > 1 && words[0] == "sudo" {
		return words[1:]
	}
	return words
}

func programOf(statement *syntax.Stmt) string {
	if words := wordsOf(statement); len(words) > 0 {
		return path.Base(words[0])
	}
	return ""
}

// savesInput says whether a statement puts its standard input into files.
func savesInput(statement *syntax.Stmt) bool {
	switch programOf(statement) {
	case "tee", "sponge", "dd", "patch", "apply_patch", "applypatch":
		return true
	case "git":
		return slices.Contains(wordsOf(statement), "apply")
	case "cat", "base64":
		return slices.ContainsFunc(statement.Redirs, func(r *syntax.Redirect) bool {
			isOutput := r.N == nil || r.N.Value == "1"
			return isOutput && (r.Op == syntax.RdrOut || r.Op == syntax.AppOut || r.Op == syntax.RdrClob || r.Op == syntax.RdrAll)
		})
	}
	return false
}
