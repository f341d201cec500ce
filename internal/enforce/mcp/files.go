//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/fsserver"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// arguments returns a call's arguments as they are judged and sent.
func (l *link) arguments(ctx context.Context, tool string, raw json.RawMessage) (json.RawMessage, error) {
	if len(raw) == 0 || string(raw) == "null" {
		return json.RawMessage("{}"), nil
	}
	// The broker refuses and logs arguments that do not parse.
	if args, unparsed := toolcall.ParseArgs(raw); unparsed == nil && l.filesystem && fsserver.HasTool(tool) {
		if err := fsserver.Absolute(args, sync.OnceValues(func() ([]string, error) { return l.allowedFolders(ctx) })); err != nil {
			return nil, err
		}
		return json.Marshal(args)
	}
	return raw, nil
}

// allowedFolders asks the filesystem server where it works. The client is not shown the answer.
func (l *link) allowedFolders(ctx context.Context) ([]string, error) {
	ctx, cancel := l.target.Patient(ctx)
	defer cancel()
	result, err := l.up.CallTool(ctx, &mcp.CallToolParams{Name: fsserver.FoldersTool})
	if err != nil || result.IsError {
		return nil, fmt.Errorf("the filesystem server does not say which folders it works in: %w", l.explain(cmp.Or(context.Cause(ctx), err, errors.New("it gave an error"))))
	}
	return fsserver.Folders(textOf(result)), nil
}

func textOf(result *mcp.CallToolResult) string {
	var texts []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// filterListing builds a listing anew, without what is hidden.
func (l *link) filterListing(v *gate.View, run *gate.Run, call toolcall.Call, result *mcp.CallToolResult) (*mcp.CallToolResult, error) {
	args := call.Args
	local := slices.ContainsFunc(run.Accesses, func(a toolcall.Access) bool { return a.Request.Type == "file" })
	if !l.filesystem && (args["path"] == nil || !local) {
		return result, nil // another server's tool, which shares only the name
	}
	var dir string
	if err := json.Unmarshal(args["path"], &dir); err != nil {
		return nil, errors.New(`argument "path" must be a string`)
	}
	dir = filepath.Clean(dir)
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(l.dir, dir)
	}
	if result.IsError {
		return failure(fsserver.Failure(dir, textOf(result))), nil
	}
	text, err := fsserver.Filter(call.Context.Tool, dir, textOf(result), func(file string) bool { return shows(v, file) })
	filtered := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	if result.StructuredContent != nil {
		filtered.StructuredContent = map[string]string{"content": text}
	}
	return filtered, err
}

func (l *link) roots(ctx context.Context) (mcp.Result, error) {
	a, err := l.asker(ctx)
	if err != nil {
		return nil, err
	}
	if a.can.RootsV2 == nil {
		return nil, errors.New("the client does not support roots")
	}
	if err := l.gate.Access(ctx, l.person(a.flight), use(rootsID)); err != nil {
		return nil, err
	}
	given, err := put[mcp.ListRootsResult](ctx, l, a, &mcp.ListRootsParams{})
	if err != nil {
		return nil, err
	}
	result := &mcp.ListRootsResult{Roots: []*mcp.Root{}}
	for _, root := range given.Roots {
		for _, dir := range l.narrow(a.view, root) {
			address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/")}
			result.Roots = append(result.Roots, &mcp.Root{Name: root.Name, URI: address.String()})
		}
	}
	return result, nil
}

// narrow returns the parts of a client's root that lie in the world and, since
// roots replace the filesystem server's folders, in those that it started with.
func (l *link) narrow(v *gate.View, root *mcp.Root) (dirs []string) {
	if root == nil {
		return nil
	}
	u, parsed := parseURI(root.URI)
	path, local := u.file()
	path, err := filepath.EvalSymlinks(path)
	if !parsed || !local || err != nil {
		return nil
	}
	parts := []string{path}
	if len(l.folders) > 0 {
		parts = nil
	}
	for _, folder := range l.folders {
		folder, err := filepath.EvalSymlinks(folder)
		if err == nil && worldpath.Within(path, folder) {
			parts = append(parts, path)
		} else if err == nil && worldpath.Within(folder, path) {
			parts = append(parts, folder)
		}
	}
	for _, dir := range parts {
		if worldpath.Within(v.Judge().Root(), dir) {
			dir = v.Judge().Root()
		}
		if shows(v, dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
