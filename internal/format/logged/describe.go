package logged

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// commandNames are the arguments in which tools take a command, which says all by itself.
var commandNames = [...]string{"command", "cmd"}

// subjectNames are the arguments that are shown first, and without their names.
var subjectNames = [...]string{"file_path", "filePath", "notebook_path", "path", "url", "uri"}

// Describe words the call for a person: its command, or its path or URL and then its
// other arguments. It leaves out the tool. It keeps line breaks, so escape it before showing it.
func (c *Call) Describe() string {
	if len(c.Argv) > 0 {
		return commandLine(c.Argv)
	}
	var parts []string
	for i := range c.Accesses {
		parts = append(parts, c.Accesses[i].describe())
	}
	if len(parts) > 0 {
		return strings.Join(parts, ", ")
	}
	for _, name := range commandNames {
		var words []string
		if script := textOf(c.Args[name]); script != "" {
			return script
		} else if json.Unmarshal(c.Args[name], &words) == nil && len(words) > 0 {
			return commandLine(words)
		}
	}
	rest := maps.Clone(c.Args)
	for _, name := range subjectNames {
		if subject := textOf(rest[name]); subject != "" {
			parts = append(parts, subject)
			delete(rest, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rest)) {
		var value bytes.Buffer
		_ = json.Compact(&value, rest[name]) // what is not JSON is shown as nothing
		parts = append(parts, name+"="+value.String())
	}
	return strings.Join(parts, " ")
}

func (a *Access) describe() string {
	switch {
	case a.Type == "exec":
		return commandLine(append([]string{a.ID}, a.Args...))
	case a.Type != "network":
		return a.Access + " " + a.Type + "#" + a.ID
	}
	address := a.ID
	if a.Scheme != "" {
		address = a.Scheme + "://" + address
	}
	isUsualPort := (a.Scheme == "https" && a.Port == "443") || (a.Scheme == "http" && a.Port == "80")
	if a.Port != "" && !isUsualPort {
		address += ":" + a.Port
	}
	return strings.TrimSpace(a.Method + " " + address + a.Path)
}

// textOf returns a JSON string's text, and "" for any other value.
func textOf(value json.RawMessage) (text string) {
	_ = json.Unmarshal(value, &text)
	return text
}

// commandLine writes words as a person would type them into a shell.
func commandLine(words []string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@%="
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.Trim(word, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
