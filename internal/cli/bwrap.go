package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/run"
	"github.com/umwelt-policy/umwelt/internal/project"
)

func init() {
	compileTargets["bwrap"] = compileTarget{summary: "arguments for bubblewrap, where plain mounts are enough", inContext: true, build: buildBwrap}
}

// buildBwrap writes one option a line, quoted so that both a shell and xargs read it back.
func buildBwrap(p *project.Project, who checker.Context) ([]byte, error) {
	g, err := gate.Open(gate.Options{Table: p.Table, Root: p.World.Root, Principal: who.Principal, Mode: who.Mode, Confines: true})
	if err != nil {
		return nil, err
	}
	defer g.Close() //nolint:errcheck // nothing was written
	command := run.Command{Gate: g, Tool: who.Tool}
	options, narrower, err := command.Bubblewrap(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, "umwelt:", err)
		return nil, errFindings
	}
	var text []byte
	for _, words := range options {
		for i, word := range words {
			if strings.ContainsFunc(word, func(r rune) bool { return r < ' ' || r == 0x7f }) {
				return nil, fmt.Errorf("%q cannot be written on one line; use `umwelt run`", words[min(i, 1)])
			}
			if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:+,@") != "" {
				words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
		}
		text = fmt.Appendln(text, strings.Join(words, " "))
	}
	for _, note := range narrower {
		fmt.Fprintln(os.Stderr, "umwelt: narrower than the table:", note)
	}
	return text, nil
}
