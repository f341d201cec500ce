package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Commands returns the words of each simple command in a script, as a harness's own
// rules see them: without their quotes, and with nothing expanded.
func Commands(script string) (commands [][]string, err error) {
	file, err := syntax.NewParser().Parse(&shallowReader{text: script}, "")
	if err != nil {
		return nil, err
	}
	unquote := strings.NewReplacer(`'`, "", `"`, "", `\`, "")
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			var words []string
			for _, word := range call.Args {
				end := min(int(word.End().Offset()), len(script))
				words = append(words, unquote.Replace(script[min(int(word.Pos().Offset()), end):end]))
			}
			commands = append(commands, words)
		}
		return true
	})
	return commands, nil
}
