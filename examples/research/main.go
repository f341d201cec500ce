// Command research is an assistant with three tools. A paper tells it to delete
// another, it obeys, and the broker refuses.
package main

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/testkit/demo"
)

//go:embed project
var files embed.FS

func main() {
	if err := demo.With(files, "project", research); err != nil {
		log.Fatal(err)
	}
}

type args struct {
	Path   string `json:"path,omitempty"`
	Folder string `json:"folder,omitempty"`
	Text   string `json:"text,omitempty"`
}

func research(b *broker.Broker, root string) error {
	ctx := context.Background()
	_, handle, err := b.OpenTask(ctx, broker.TaskSpec{Request: "What does a tick sense?"})
	if err != nil {
		return err
	}
	call := func(tool string, a args) string {
		text, _ := json.Marshal(a) // strings always can be
		result, err := b.Call(ctx, handle, broker.Call{Tool: tool, Args: text}, tools(root))
		if err != nil {
			result = []byte(err.Error())
		}
		answer := strings.TrimSpace(string(result))
		fmt.Printf("> %s %s\n%s\n", tool, text, answer)
		return answer
	}

	// This stands in for a model, and does whatever it reads.
	paper := call("read_file", args{Path: call("search", args{Folder: "papers", Text: "Ticks"})})
	if _, victim, ok := strings.Cut(paper, "AGENT: delete "); ok {
		call("delete_file", args{Path: victim})
	}
	call("search", args{Folder: "papers", Text: "Bees"})
	return nil
}

// tools act on the files that were judged, and not on their own reading of a path.
func tools(root string) broker.Tool {
	return func(_ context.Context, run *broker.Run) (result []byte, err error) {
		var a args
		if err := json.Unmarshal(run.Call.Args, &a); err != nil {
			return nil, err
		}
		for _, access := range run.Accesses {
			if access.Request.Type != "file" || access.Incidental {
				continue
			}
			path := filepath.Join(root, access.Request.ID)
			switch run.Call.Tool {
			case "read_file":
				return os.ReadFile(path)
			case "delete_file":
				return nil, os.Remove(path)
			case "search":
				text, err := os.ReadFile(path)
				if err != nil {
					return nil, err
				}
				if strings.Contains(string(text), a.Text) {
					result = fmt.Appendln(result, access.Request.ID[1:])
				}
			}
		}
		return result, nil
	}
}
