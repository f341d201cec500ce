package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/net/weburl"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

var errMalformed = errors.New("a rule is Tool or Tool(specifier), with nothing after the bracket; Claude Code cannot apply this one either")

// A remark comes with a rule that was carried over with another meaning.
type remark string

func (r remark) Error() string { return string(r) }

// translate returns the counterpart of one rule.
func (im *importer) translate(l list, original string) ([]rule, error) {
	tool, specifier, hasSpecifier := strings.Cut(strings.TrimSpace(original), "(")
	specifier, closed := strings.CutSuffix(specifier, ")")
	misspelt := func(known string) bool { return known != tool && strings.EqualFold(known, tool) }
	if tool == "" || strings.Trim(tool, letters+"0123456789_-.*") != "" || (hasSpecifier && (!closed || specifier == "")) ||
		strings.ContainsFunc(specifier, func(r rune) bool { return r == 0 || r == unicode.ReplacementChar }) ||
		slices.ContainsFunc(harness.Tools("claude-code"), misspelt) {
		return nil, errMalformed
	}
	if !hasSpecifier || specifier == "*" {
		return wholeTool(l, tool)
	}
	if name, value, ok := strings.Cut(specifier, ":"); ok && isParameter(tool, name) {
		if l == allow || strings.Contains(value, "*") {
			return nil, errors.New("only a deny or ask rule on an exact value of a parameter can be carried over")
		}
		return toolRules(tool, "[arg-"+name+"="+cssparse.Quote(strings.TrimSpace(value))+"]"), nil
	}
	switch tool {
	case "Bash", "Monitor":
		rules, err := command(l, specifier)
		// Under umwelt:base the files are editable already.
		if err == nil && l == allow && !im.target.HasBase {
			rules = append(rules, changesOf(specifier)...)
		}
		return rules, err
	case "Read":
		return im.paths(l, specifier, "visible")
	case "Edit":
		return im.paths(l, specifier, "editable")
	case "Write", "NotebookEdit", "MultiEdit", "Glob", "Grep":
		property, instead := "editable", "Edit"
		if tool[0] == 'G' {
			property, instead = "visible", "Read"
		}
		if l == allow {
			return nil, fmt.Errorf("Claude Code never matches %s(path); write %s(path) if you mean it", tool, instead) //nolint:staticcheck // a product's name
		}
		rules, err := im.paths(l, specifier, property)
		if err == nil {
			err = remark(fmt.Sprintf("Claude Code never matches %s(path); it is enforced here as %s(path)", tool, instead))
		}
		return rules, err
	case "WebFetch":
		return domain(l, specifier)
	case "Agent", "Task":
		if strings.Contains(specifier, "*") {
			return nil, errors.New("name each sub-agent; a pattern cannot be carried over")
		}
		return toolRules(tool, "[arg-subagent_type="+cssparse.Quote(specifier)+"]"), nil
	case "Skill":
		name := strings.TrimSuffix(specifier, " *")
		if strings.Contains(name, " ") {
			return nil, errors.New("a skill is judged by its name, not by its arguments")
		}
		selector, err := matching("skill", strings.TrimPrefix(name, "/"))
		if err != nil {
			return nil, err
		}
		// "name:*" is the skill with any arguments, and also every skill of a plugin of that name.
		if own, ok := strings.CutSuffix(strings.TrimPrefix(name, "/"), ":*"); ok && own != "" && !strings.Contains(own, "*") {
			return allowRule(named("skill", own), selector), nil
		}
		return allowRule(selector), nil
	}
	return nil, fmt.Errorf("a specifier of %s has no counterpart; write a rule on one of its arguments, as in tool#Name[arg-key=\"value\"]", tool)
}

// isParameter tells Tool(parameter:value) from a specifier that holds a colon.
func isParameter(tool, name string) bool {
	switch tool {
	case "Bash", "Monitor":
		return name == "run_in_background" || name == "dangerouslyDisableSandbox"
	case "Agent", "Task":
		return name == "model" || name == "isolation" || name == "run_in_background" || name == "subagent_type"
	case "Read", "Edit", "Write", "WebFetch", "Skill", "PowerShell":
		return false
	}
	return name != "" && strings.Trim(name, letters+"_") == "" && !strings.Contains(tool, "*")
}

// toolRules selects a tool, under each of its names, with a condition.
func toolRules(tool, condition string) []rule {
	if tool == "Agent" || tool == "Task" {
		return allowRule("tool#Agent"+condition, "tool#Task"+condition)
	}
	return allowRule(named("tool", tool) + condition)
}

// matching selects the ids that a pattern with "*" for any text matches.
func matching(entityType, pattern string) (string, error) {
	switch {
	case pattern == "":
		return "", errMalformed
	case pattern == "*":
		return entityType, nil
	case !strings.Contains(pattern, "*"):
		return named(entityType, pattern), nil
	}
	parts := strings.Split(pattern, "*")
	for i := range parts {
		parts[i] = glob.Escape(parts[i])
	}
	wild := "*"
	if entityType == "exec" {
		wild = "**" // a program's id may be a path
	}
	return globbed(entityType, strings.Join(parts, wild))
}

func globbed(entityType, pattern string) (string, error) {
	_, err := glob.Lang(entityType, pattern)
	return entityType + ":glob(" + cssparse.Quote(pattern) + ")", err
}

// wholeTool translates a rule with no specifier.
func wholeTool(l list, tool string) ([]rule, error) {
	if server, ok := strings.CutPrefix(tool, "mcp__"); ok && !strings.Contains(server, "__") && !strings.Contains(server, "*") {
		tool += "__*"
	}
	if before, _, wild := strings.Cut(tool, "*"); wild {
		if l == allow && (!strings.HasPrefix(before, "mcp__") || strings.Count(before, "__") < 2) {
			return nil, errors.New("in an allow rule, Claude Code takes a pattern only after mcp__server__")
		}
		selector, err := matching("tool", tool)
		if err != nil {
			return nil, err
		}
		return allowRule(selector), nil
	}
	if l != allow {
		switch tool {
		case "Bash":
			return allowRule("tool#Bash", "tool#Monitor"), nil
		case "Read":
			return allowRule("tool#Read", "tool#Grep", "tool#Glob", "tool#LSP"), nil
		case "Edit":
			return []rule{{[]string{"file"}, "editable"}}, nil
		}
		return toolRules(tool, ""), nil
	}
	// The defaults let these tools through, and ask about what they touch.
	switch tool {
	case "Bash":
		return allowRule("exec"), nil
	case "Edit":
		return []rule{{[]string{"file"}, "editable"}}, nil
	case "Write", "MultiEdit", "NotebookEdit":
		return []rule{{[]string{"tool#" + tool + " file"}, "editable"}}, nil
	case "WebFetch":
		return allowRule("tool#WebFetch network"), nil
	case "Skill":
		return allowRule("skill"), nil
	}
	return toolRules(tool, ""), nil
}

func domain(l list, specifier string) ([]rule, error) {
	pattern, ok := strings.CutPrefix(specifier, "domain:")
	if !ok {
		return nil, fmt.Errorf("%w; write WebFetch(domain:example.com)", errMalformed)
	}
	pattern = strings.ToLower(strings.TrimSuffix(strings.TrimSpace(pattern), "."))
	host, err := weburl.Host(strings.ReplaceAll(pattern, "*", "x"))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; after domain: comes a host, with no scheme, port or path", errMalformed)
	case !strings.Contains(pattern, "*"):
		pattern = host
	case l == allow && pattern != "*" && strings.Contains(strings.TrimPrefix(pattern, "*."), "*"):
		return nil, errors.New(`here "*" would also match dots, and so other people's hosts; list the hosts`)
	}
	selector, err := matching("network", pattern)
	if err != nil {
		return nil, err
	}
	if l == allow {
		selector = "tool#WebFetch " + selector
	}
	return allowRule(selector), nil
}

// paths translates a pattern in gitignore's syntax.
func (im *importer) paths(l list, pattern, property string) ([]rule, error) {
	if rest, ok := strings.CutPrefix(pattern, "//**"); ok {
		pattern = "**" + rest
	}
	pattern, outside, err := im.fromRoot(pattern)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(pattern, "!") {
		return nil, errors.New("a negated pattern has no counterpart; add :not(…) to the rule that it narrows")
	}
	rest, anchored := strings.CutPrefix(pattern, "/")
	rest, dotted := strings.CutPrefix(rest, "./")
	body := strings.TrimSuffix(strings.TrimSuffix(rest, "/**"), "/")
	folder := body != rest
	if body == "" || body == "." || body == "**" {
		return []rule{{[]string{"file"}, property}}, nil
	}
	// A lone name matches at any depth; in an allow rule, only a bare file name does.
	start := "/"
	if !anchored && !strings.Contains(body, "/") && (l != allow || (!dotted && !folder)) {
		start = "/**/"
	}
	body = start + strings.NewReplacer("{", "[{]", "}", "[}]").Replace(body)
	if strings.HasPrefix(body, "/**/") {
		body = body[1:]
	}
	// What matches a folder matches all beneath it.
	patterns := []string{body + "/**"}
	if !folder {
		// A pattern with no wildcard is an error once it names a folder, so "/[a]" stands for "/a".
		if !strings.ContainsAny(body, `*?[\`) {
			_, size := utf8.DecodeRuneInString(body[1:])
			first := body[1 : 1+size]
			if first == "^" || first == "!" {
				first = `\` + first
			}
			body = "/[" + first + "]" + body[1+size:]
		}
		patterns = []string{body, patterns[0]}
	}
	var selectors []string
	for _, p := range patterns {
		selector, err := globbed("file", p)
		if err != nil {
			return nil, err
		}
		selectors = append(selectors, selector)
	}
	if outside && l == allow && property == "editable" {
		// Out there, reading needs a grant too.
		return []rule{{selectors, "visible"}, {selectors, property}}, nil
	}
	return []rule{{selectors, property}}, nil
}
