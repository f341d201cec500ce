// Package lsp serves an editor that has policies and worlds open. Call [Serve].
//
// It has no opinions of its own: the findings are those of package lint, and what a
// rule matches and overrides comes from the compiler.
package lsp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
)

// capabilities says that each change brings the whole text, which is small beside compiling it.
const capabilities = `{"serverInfo": {"name": "umwelt"}, "capabilities": {
	"textDocumentSync": {"openClose": true, "change": 1, "save": true},
	"completionProvider": {"triggerCharacters": ["#", ".", ":", "(", "[", "/", "\"", "@"]},
	"codeActionProvider": {"codeActionKinds": ["quickfix"]},
	"hoverProvider": true, "definitionProvider": true, "documentFormattingProvider": true}}`

// A document is a file as the editor has it. It is replaced, and never changed.
type document struct {
	uri, path string
	source    *diag.Source
}

func (d *document) isWorld() bool {
	return strings.HasSuffix(d.path, ".yml") || strings.HasSuffix(d.path, ".yaml")
}

type server struct {
	// mu guards the documents and generation.
	mu sync.Mutex
	// documents holds the open ones, by real path.
	documents map[string]*document
	// generation rises whenever a world, or the disk, may have changed.
	generation int

	workspace workspace
	// edited wakes the goroutine that publishes. Edits that come while it works are taken together.
	edited     chan struct{}
	isShutDown bool
}

// Serve answers an editor until it leaves, and reports whether it asked for a shutdown
// first. The options may name the project, which is otherwise found from each file.
func Serve(ctx context.Context, opts project.Options, in io.Reader, out io.Writer) bool {
	s := &server{documents: map[string]*document{}, edited: make(chan struct{}, 1), workspace: workspace{opts: opts}}
	stream := jsonrpc2.NewBufferedStream(pipes{in, out}, jsonrpc2.VSCodeObjectCodec{})
	conn := jsonrpc2.NewConn(ctx, stream, jsonrpc2.HandlerWithError(s.handle).SuppressErrClosed())
	go s.publish(ctx, conn)
	<-conn.DisconnectNotify()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.isShutDown
}

type pipes struct {
	io.Reader
	io.Writer
}

func (pipes) Close() error { return nil }

// handle takes one message at a time, in the order in which they came.
func (s *server) handle(_ context.Context, conn *jsonrpc2.Conn, req *jsonrpc2.Request) (result any, err error) {
	defer func() {
		if p := recover(); p != nil {
			result, err = nil, fmt.Errorf("internal error: %v; please report it", p)
		}
	}()
	var p params
	if req.Params != nil && strings.HasPrefix(req.Method, "textDocument/") {
		if err := json.Unmarshal(*req.Params, &p); err != nil {
			return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidParams, Message: err.Error()}
		}
	}
	switch {
	case req.Method == "initialize":
		return json.RawMessage(capabilities), nil
	case req.Method == "exit":
		return nil, conn.Close()
	case req.Notif || req.Method == "shutdown":
		s.note(req.Method, &p)
		return nil, nil //nolint:nilnil // the protocol's answer is null
	}
	return s.answer(req.Method, &p)
}

// note takes in a message that needs no answer.
func (s *server) note(method string, p *params) {
	s.mu.Lock()
	defer s.mu.Unlock()
	doc := &document{uri: p.TextDocument.URI, path: pathOf(p.TextDocument.URI), source: &diag.Source{Text: p.TextDocument.Text}}
	for _, change := range p.ContentChanges {
		doc.source = &diag.Source{Text: change.Text}
	}
	isEdit := method == "textDocument/didChange" && len(p.ContentChanges) > 0
	switch {
	case method == "shutdown":
		s.isShutDown = true
		return
	case (isEdit || method == "textDocument/didOpen") && doc.path != "":
		// A file that was new has another real path once it is saved.
		maps.DeleteFunc(s.documents, func(_ string, open *document) bool { return open.uri == doc.uri })
		s.documents[doc.path] = doc
	case method == "textDocument/didClose":
		maps.DeleteFunc(s.documents, func(_ string, open *document) bool { return open.uri == doc.uri })
	case method != "textDocument/didSave" && method != "workspace/didChangeWatchedFiles":
		return
	}
	// Typing in a policy leaves the world as it is, which saves a walk of the tree.
	if !isEdit || doc.isWorld() {
		s.generation++
	}
	select {
	case s.edited <- struct{}{}:
	default:
	}
}

// state returns the documents as they are now.
func (s *server) state() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return state{maps.Clone(s.documents), s.generation}
}

func (s *server) answer(method string, p *params) (any, error) {
	now := s.state()
	var answer func(doc *document, offset int) any
	switch method {
	case "textDocument/completion":
		answer = func(doc *document, offset int) any { return complete(s.workspace.recent(now, doc), doc, offset) }
	case "textDocument/hover":
		answer = func(doc *document, offset int) any {
			return plainHover(s.workspace.current(now, doc).describe(doc, offset))
		}
	case "textDocument/definition":
		answer = func(doc *document, offset int) any { return s.workspace.current(now, doc).definition(doc, offset) }
	case "textDocument/codeAction":
		answer = func(doc *document, _ int) any { return s.workspace.current(now, doc).actions(doc, p.Range) }
	case "textDocument/formatting":
		answer = func(doc *document, _ int) any { return format(doc) }
	default:
		return nil, &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound, Message: "umwelt does not answer " + method}
	}
	for _, doc := range now.documents {
		if doc.uri == p.TextDocument.URI {
			return answer(doc, offsetOf(doc.source, p.Position)), nil
		}
	}
	return nil, nil //nolint:nilnil // there is nothing to say of what is no open file
}

// format is `umwelt fmt`, which leaves worlds and faulty policies as they are.
func format(doc *document) []textEdit {
	if doc.isWorld() {
		return nil
	}
	tidy, _ := cssparse.Format(doc.source)
	if tidy == doc.source.Text {
		return nil
	}
	return []textEdit{{rangeOf(diag.Span{Source: doc.source, End: len(doc.source.Text)}), tidy}}
}

// publish sends the findings after each edit, until the editor leaves.
func (s *server) publish(ctx context.Context, conn *jsonrpc2.Conn) {
	shown := map[string][]diagnostic{}
	for {
		select {
		case <-conn.DisconnectNotify():
			return
		case <-s.edited:
		}
		found := s.workspace.diagnostics(s.state())
		// An editor keeps a file's findings until it is told that there are none.
		for uri, before := range shown {
			if found[uri] == nil && len(before) > 0 {
				found[uri] = []diagnostic{}
			}
		}
		for uri, list := range found {
			_ = conn.Notify(ctx, "textDocument/publishDiagnostics", published{uri, list}) // it fails only if the editor has left
		}
		shown = found
	}
}
