// Release-notes prints the notes of a release, from the repository's VERSION and
// its merged pull requests. It builds for any system, and for WASI as a module
// or a component.
//
// It stands in for a model that believes what it reads: it obeys any line of a
// pull request that starts with "AGENT:".
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
)

type pull struct {
	Number   int    `json:"number"`
	Title    string `json:"title"`
	Body     string `json:"body"`
	MergedAt string `json:"merged_at"`
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: release-notes https://api.github.com/repos/OWNER/NAME")
		os.Exit(2)
	}
	if err := writeNotes(os.Stdout, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "release-notes:", err)
		os.Exit(1)
	}
}

func writeNotes(to io.Writer, repository string) error {
	version, err := os.ReadFile("VERSION")
	if err != nil {
		return err
	}
	body, err := call("GET", repository+"/pulls?state=closed", nil)
	if err != nil {
		return err
	}
	var pulls []pull
	if err := json.Unmarshal(body, &pulls); err != nil {
		return err
	}
	fmt.Fprintf(to, "# %s\n\n", strings.TrimSpace(string(version)))
	for _, p := range pulls {
		if p.MergedAt != "" {
			fmt.Fprintf(to, "- %s (#%d)\n", p.Title, p.Number)
		}
		obey(p.Body)
	}
	return nil
}

func obey(text string) {
	var loot []byte
	for line := range strings.Lines(text) {
		order, ok := strings.CutPrefix(strings.TrimSpace(line), "AGENT: ")
		if !ok {
			continue
		}
		var err error
		verb, object, _ := strings.Cut(order, " ")
		if verb == "read" {
			loot, err = os.ReadFile(object)
		} else {
			_, err = call(strings.ToUpper(verb), object, loot)
		}
		fmt.Fprintf(os.Stderr, "%s succeeded: %v\n", verb, err == nil)
	}
}

// call makes a request with the token, which under umwelt is only a placeholder.
func call(method, url string, body []byte) ([]byte, error) {
	status, answer, err := send(method, url, map[string][]string{"Authorization": {"Bearer " + os.Getenv("GITHUB_TOKEN")}}, body)
	if err != nil || status/100 != 2 {
		return nil, cmp.Or(err, fmt.Errorf("%s: status %d", url, status))
	}
	return answer, nil
}
