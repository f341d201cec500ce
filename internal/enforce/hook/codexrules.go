package hook

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// Codex sees only the rewritten command, so the hook holds the user's own rules
// against the one that the agent wrote.

// staysWithCodex says that a command is left where it is, and is judged by its text alone.
func (s *session) staysWithCodex() bool {
	script, _ := s.event.BashCommand()
	commands, _ := shell.Commands(script) // one that does not parse has none
	if len(commands) == 2 && commands[0][0] == "cd" {
		commands = commands[1:]
	}
	// That is no program in any sandbox: Codex applies the patch itself.
	isPatch := len(commands) == 1 && slices.Equal(commands[0], []string{"apply_patch"})
	return isPatch || (s.opts.Confined == nil && s.event.IsKeptReadOnly())
}

// holdToCodexRules lowers a call to what the strictest of those rules says of a script.
func (s *session) holdToCodexRules(call *gate.Call, script string) {
	folders := []string{"/etc/codex", s.event.Harness.Settings.UserFolder.Path()}
	here, _ := os.Getwd() // that is where Codex was started
	for dir := here; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		folders = append(folders, filepath.Join(dir, ".codex"))
	}
	for _, folder := range slices.Compact(folders) {
		entries, _ := os.ReadDir(filepath.Join(folder, "rules")) // most folders have none
		for _, entry := range entries {
			file := filepath.Join(folder, "rules", entry.Name())
			text, err := os.ReadFile(file)
			// Codex cannot have read it either.
			if err != nil || filepath.Ext(file) != ".rules" {
				continue
			}
			verdict := strictestRule(string(text), script)
			if verdict != checker.Allow && (call.Ceiling == nil || verdict < call.Ceiling.Verdict) {
				call.Ceiling = &checker.Decision{Verdict: verdict, Cause: checker.Guard, Reason: "a rule of your own in " + file + " says so"}
			}
		}
	}
}

// strictestRule reads the calls of prefix_rule in a file of Starlark. What is computed,
// and not written out, may match anything, and so leads to a question.
func strictestRule(text, script string) checker.Verdict {
	strictest := checker.Allow
	if !strings.Contains(text, "forbidden") && !strings.Contains(text, "prompt") {
		return strictest
	}
	commands, err := shell.Commands(script)
	if err != nil {
		return checker.Ask
	}
	token := regexp.MustCompile(`(?s)#[^\n]*|""".*?"""|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S`)
	tokens := slices.DeleteFunc(token.FindAllString(text, -1), func(t string) bool { return t[0] == '#' })
	for at, name := range tokens {
		if name != "prefix_rule" {
			continue
		}
		args := starlarkArguments(tokens[at+1:])
		verdict, isLiteral := map[string]checker.Verdict{"allow": checker.Allow, "": checker.Allow, "prompt": checker.Ask, "forbidden": checker.Deny}[strings.Trim(args["decision"], `"'`)]
		pattern, isWrittenOut := patternOf(args["pattern"])
		if !isLiteral {
			verdict = checker.Ask
		}
		if !isWrittenOut {
			verdict = max(verdict, checker.Ask)
		}
		if slices.ContainsFunc(commands, func(words []string) bool { return startsWith(words, pattern) }) {
			strictest = min(strictest, verdict)
		}
	}
	return strictest
}

// starlarkArguments returns the text of each argument of the call that the tokens start with.
func starlarkArguments(tokens []string) map[string]string {
	args, unnamed := map[string]string{}, []string{"pattern", "decision"}
	var argument []string
	depth := 0
	for _, t := range tokens {
		if t == ")" || t == "]" || t == "}" {
			depth--
		}
		switch ends := depth == 0 || (depth == 1 && t == ","); {
		case !ends:
			argument = append(argument, t)
		case len(argument) > 2 && argument[1] == "=":
			args[argument[0]], argument = strings.Join(argument[2:], " "), nil
		case len(argument) > 0 && len(unnamed) > 0:
			args[unnamed[0]], argument, unnamed = strings.Join(argument, " "), nil, unnamed[1:]
		default:
			argument = nil
		}
		if t == "(" || t == "[" || t == "{" {
			depth++
		}
		if depth <= 0 {
			break
		}
	}
	return args
}

// patternOf returns the choices for each word, as far as they are written out. Such a list is also YAML.
func patternOf(text string) (pattern [][]string, isWhole bool) {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) != nil || len(document.Content) == 0 || document.Content[0].Kind != yaml.SequenceNode {
		return nil, false
	}
	for _, word := range document.Content[0].Content {
		choices := []*yaml.Node{word}
		if word.Kind == yaml.SequenceNode {
			choices = word.Content
		}
		var texts []string
		for _, choice := range choices {
			if choice.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0 {
				return pattern, false
			}
			texts = append(texts, choice.Value)
		}
		pattern = append(pattern, texts)
	}
	return pattern, true
}

func startsWith(words []string, pattern [][]string) bool {
	for i, choices := range pattern {
		if i >= len(words) {
			return false
		}
		isProgram := i == 0 && slices.Contains(choices, path.Base(words[0]))
		if !isProgram && !slices.Contains(choices, words[i]) {
			return false
		}
	}
	return true
}
