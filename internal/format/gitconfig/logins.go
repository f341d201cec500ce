package gitconfig

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/login"
)

// IsSettingsFile reports whether a file in a git folder holds settings, by its slash-separated path from there.
func IsSettingsFile(rel string) bool {
	base := path.Base(rel)
	// A branch may have any name.
	isRef := strings.Contains("/"+rel, "/refs/")
	return !isRef && (base == "config" || strings.HasPrefix(base, "config.") || strings.HasSuffix(base, ".config"))
}

// Masked returns a settings file without its passwords and tokens, also those in comments.
// Each setting stays in its place, and every other line stays as it is.
func Masked(text string) string {
	var masked strings.Builder
	for _, l := range linesOf(text) {
		masked.WriteString(l.masked)
	}
	return masked.String()
}

// Unmasked returns an edited copy of a masked file with the logins back in each line that was left as it was.
func Unmasked(edited, original string) string {
	type place struct{ section, masked string }
	waiting := map[place][]string{}
	for _, l := range linesOf(original) {
		at := place{l.section, strings.TrimSpace(l.masked)}
		waiting[at] = append(waiting[at], l.text)
	}
	var whole strings.Builder
	for _, l := range linesOf(edited) {
		at, text := place{l.section, strings.TrimSpace(l.text)}, l.text
		if originals := waiting[at]; len(originals) > 0 {
			text, waiting[at] = originals[0], originals[1:]
		}
		// The last line may have had no end.
		if strings.HasSuffix(l.text, "\n") && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		whole.WriteString(text)
	}
	return whole.String()
}

// A line is one of a settings file, with those that continue it.
type line struct {
	text, masked string
	// section is the masked header under which it stands.
	section string
}

func linesOf(text string) (lines []line) {
	var section, whole string
	for len(text) > 0 {
		end := strings.IndexByte(text, '\n') + 1
		if end == 0 {
			end = len(text)
		}
		whole, text = whole+text[:end], text[end:]
		content := strings.TrimRight(whole, "\r\n")
		if isContinued := (len(content)-len(strings.TrimRight(content, `\`)))%2 == 1; isContinued && text != "" {
			continue
		}
		header, setting := cutHeader(content)
		header = login.WithoutLogins(header)
		if header != "" {
			section = strings.TrimSpace(header)
		}
		lines = append(lines, line{text: whole, masked: header + maskLine(setting) + whole[len(content):], section: section})
		whole = ""
	}
	return lines
}

// cutHeader parts a section's header from a setting that follows on the same line.
func cutHeader(text string) (header, rest string) {
	if !strings.HasPrefix(strings.TrimLeft(text, blanks+"\ufeff"), "[") {
		return "", text
	}
	isQuoted := false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case text[i] == '"':
			isQuoted = !isQuoted
		case text[i] == ']' && !isQuoted:
			return text[:i+1], text[i+1:]
		}
	}
	return text, ""
}

func maskLine(text string) string {
	joined := strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(text)
	name, value, _ := strings.Cut(joined, "=")
	if IsLogin(strings.Trim(name, blanks+"#;"), value) {
		return login.WithoutLogins(name) + "="
	}
	if masked := login.WithoutLogins(joined); masked != joined {
		return masked
	}
	return text
}

// IsLogin reports whether a setting's whole value is to be taken for a credential. The name may have its section before it.
func IsLogin(name, value string) bool {
	name, value = strings.ToLower(name[strings.LastIndexByte(name, '.')+1:]), strings.ToLower(strings.Trim(value, blanks+`"`))
	if value == "" || value == "true" || value == "false" {
		return false
	}
	isNamedSo := name == "pass" || slices.ContainsFunc([]string{"extraheader", "token", "password", "passwd", "smtppass", "secret", "apikey", "api-key"},
		func(end string) bool { return strings.HasSuffix(name, end) })
	// An alias or a credential helper may have one written into its command.
	isInCommand := strings.Contains(value, "password=") || strings.Contains(value, "authorization:")
	isProxyLogin := name == "proxy" && strings.Contains(value, "@") && !strings.Contains(value, "://")
	return isNamedSo || isInCommand || isProxyLogin
}
