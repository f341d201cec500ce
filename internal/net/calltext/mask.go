package calltext

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

// This file finds what looks like a secret. It masks values only, and never a quote, an
// operator or an expansion, so a command does the same with the mask as it did without.
// It scans by hand, since a hook would pay to compile a regular expression on each call.

// wordBreak joins the words of a command that no shell reads. No word can hold it.
const wordBreak = "\x00"

// tokenPrefixes start the tokens of well-known services, and umwelt's own.
var tokenPrefixes = [...]string{
	"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "sk_live_", "sk_test_", "rk_live_", "whsec_", "xoxa-", "xoxb-",
	"xoxp-", "xoxr-", "xoxs-", "xapp-", "AKIA", "ASIA", "AIza", "ya29.", "npm_", "pypi-", "hf_", "hvs.", "dop_v1_", "dckr_pat_", "SG.",
	"AGE-SECRET-KEY-", "eyJ", "umwh1.", "umwc1.",
}

// minToken is the length below which a word with such a prefix is taken for an ordinary one.
const minToken = 20

// shortFlag is the one-letter flag with which a program takes a password.
type shortFlag struct {
	program, flag string
	// attached says that the password follows the flag with no space.
	attached bool
}

var shortFlags = [...]shortFlag{
	{"mysql", "-p", true}, {"mysqldump", "-p", true}, {"mysqladmin", "-p", true}, {"mariadb", "-p", true}, {"7z", "-p", true},
	{"sshpass", "-p", false}, {"login", "-p", false}, {"mongo", "-p", false}, {"mongosh", "-p", false}, {"redis-cli", "-a", false},
	{"zip", "-P", false}, {"unzip", "-P", false}, {"sqlcmd", "-P", false}, {"twine", "-p", false}, {"curl", "-b", false},
}

// span is a range of bytes.
type span struct{ from, to int }

// scanner looks through one text.
type scanner struct {
	text  string
	found []span
	// quote is the quotation mark that is open, if any.
	quote byte
	// program is the index in shortFlags of the program whose words are being read, or -1.
	program int
	// isWords says that the text is a command's words, joined by [wordBreak].
	isWords bool
}

// lookalikesInScript is [lookalikes] for what a shell may run. The scanner only guesses at
// the quoting, so the shell's grammar ends each mask with the literal in which it starts.
// Otherwise an agent could pass a command off as part of a secret.
func lookalikesInScript(script string) []span {
	spans := lookalikes(script)
	if !slices.ContainsFunc(spans, func(s span) bool { return strings.ContainsAny(script[s.from:s.to], " \t\n;&|$`()<>") }) {
		return spans
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(script), "")
	if err != nil {
		return spans
	}
	// ends has, for each span, where the literal ends in which it starts.
	ends := make([]int, len(spans))
	for node := range syntax.Preorder(file) {
		switch node.(type) {
		case *syntax.Lit, *syntax.SglQuoted, *syntax.Comment:
			from, to := int(node.Pos().Offset()), int(node.End().Offset())
			i, _ := slices.BinarySearchFunc(spans, from, func(s span, at int) int { return s.from - at })
			for ; i < len(spans) && spans[i].from < to; i++ {
				ends[i] = to
			}
		}
	}
	var kept []span
	for i, s := range spans {
		if ends[i] > 0 {
			kept = append(kept, span{s.from, min(s.to, ends[i])})
		}
	}
	return kept
}

// lookalikes finds what looks like a secret.
func lookalikes(text string) []span {
	s := scanner{text: text, program: -1, isWords: strings.HasSuffix(text, wordBreak)}
	for at := 0; at < len(text); {
		if !isNameByte(text[at]) {
			at = s.punctuation(at)
			continue
		}
		end := s.skip(at, isNameByte)
		at = max(end, s.name(at, end))
	}
	return s.found
}

// replace masks spans, which are in order and apart.
func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, secret := range spans {
		out.WriteString(text[done:secret.from])
		out.WriteString(logged.Masked)
		done = secret.to
	}
	return out.String() + text[done:]
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isBlank(c byte) bool { return c == ' ' || c == '\t' }

func isNameByte(c byte) bool {
	return isLower(c) || isUpper(c) || isDigit(c) || c == '_' || c == '-' || c == '.'
}

// isBare says whether a byte can be part of a value that has no quotes of its own.
func isBare(c byte) bool { return c > ' ' && strings.IndexByte("\"'`\\&;|<>()", c) < 0 }

func (s *scanner) skip(at int, over func(byte) bool) int {
	for at < len(s.text) && over(s.text[at]) {
		at++
	}
	return at
}

func (s *scanner) has(at int, prefix string) bool { return strings.HasPrefix(s.text[at:], prefix) }

// punctuation follows the quotes and the ends of commands, and returns where to go on.
func (s *scanner) punctuation(at int) int {
	switch c := s.text[at]; {
	case c == '\\' && s.quote != '\'' && s.has(at+1, `"`):
		return at + 2
	case c == s.quote || c == wordBreak[0]:
		s.quote = 0
	case (c == '"' || c == '\'') && s.quote == 0:
		s.quote = c
	case s.quote == 0 && strings.IndexByte(";|&\n", c) >= 0:
		s.program = -1
	case s.has(at, "://"):
		return s.userInfo(at + len("://"))
	}
	return at + 1
}

// mask notes a value, and returns where to go on. One that a shell computes is no secret
// itself, and what it runs must stay in the log.
func (s *scanner) mask(value span, isLiteral bool) int {
	text := s.text[value.from:value.to]
	isComputed := strings.Contains(text, "$(") || strings.Contains(text, "${") || strings.Contains(text, "`") ||
		strings.HasPrefix(text, "$") || (strings.HasSuffix(text, "$") && s.has(value.to, "("))
	if text == "" || (isComputed && !isLiteral) {
		return 0
	}
	s.found = append(s.found, value)
	return value.to
}

// userInfo masks the password of a URL, or a name that is long enough to be a token.
func (s *scanner) userInfo(at int) int {
	end := s.skip(at, func(c byte) bool { return c > ' ' && strings.IndexByte("/\"'`\\<>|", c) < 0 })
	sign := strings.LastIndexByte(s.text[at:end], '@')
	if sign < 0 {
		return at
	}
	user, _, hasPassword := strings.Cut(s.text[at:at+sign], ":")
	next := at
	if len(user) >= minToken {
		next = max(next, s.mask(span{at, at + len(user)}, false))
	}
	if hasPassword {
		next = max(next, s.mask(span{at + len(user) + 1, at + sign}, false))
	}
	return next
}

// name looks at one name, and at the value that it may introduce. It returns where that ends, or 0.
func (s *scanner) name(from, to int) int {
	name := s.text[from:to]
	if i := slices.IndexFunc(shortFlags[:], func(f shortFlag) bool { return f.program == name }); i >= 0 {
		s.program = i
	}
	switch {
	case strings.HasPrefix(name, "-----BEGIN"):
		return s.privateKey(to)
	case isToken(name):
		return s.mask(span{from, to}, true)
	case name == "-u" || name == "--user" || name == "--proxy-user":
		return s.login(to)
	case strings.EqualFold(name, "bearer"):
		return s.valueIf(s.skip(to, isBlank), looksRandom)
	case s.program >= 0 && strings.HasPrefix(name, shortFlags[s.program].flag):
		return s.shortFlag(from)
	}
	inQuery := from > 0 && (s.text[from-1] == '?' || s.text[from-1] == '&')
	if IsSecretName(name) || (inQuery && name == "key") {
		return s.named(name, from, to)
	}
	return 0
}

func isToken(word string) bool {
	if len(word) < minToken {
		return false
	}
	return slices.ContainsFunc(tokenPrefixes[:], func(prefix string) bool {
		rest, ok := strings.CutPrefix(word, prefix)
		// Names such as npm_config_registry have neither a capital nor a digit.
		return ok && strings.ContainsFunc(rest, func(r rune) bool { return isUpper(byte(r)) || isDigit(byte(r)) })
	})
}

// looksRandom tells a credential from a word of a sentence.
func looksRandom(value string) bool {
	return len(value) >= 16 || (len(value) >= 6 && strings.ContainsAny(value, "0123456789"))
}

func anyValue(string) bool { return true }

// named masks the value that follows a name which speaks of a secret.
func (s *scanner) named(name string, from, to int) int {
	// In JSON and its kin the name has quotes of its own.
	at := s.skip(to, func(c byte) bool { return c == '"' || c == '\'' || c == '\\' || c == ']' })
	isQuoted := at > to && from > 0 && (s.text[from-1] == '"' || s.text[from-1] == '\'')
	if !isQuoted {
		at = to
	}
	sign := s.skip(at, isBlank)
	isFlag := name[0] == '-' && !isSwitch(name)
	lower := strings.ToLower(name)
	switch {
	case s.has(sign, "==") || s.has(sign, "::") || s.has(sign, "://"):
		return 0
	case s.has(sign, "=") || s.has(sign, ":"):
		// Going on from the value would miss that the name's quote has closed.
		if isQuoted && s.text[from-1] == s.quote && s.text[to] == s.quote {
			s.quote = 0
		}
		return max(sign, s.assigned(lower, at, sign, isQuoted))
	case s.has(to, wordBreak) && isFlag:
		return s.flagValue(to + 1)
	case s.has(to, wordBreak) && strings.Contains(name, "_"):
		return s.valueIf(to+1, looksRandom)
	case sign > to && !isQuoted && isFlag:
		return s.flagValue(sign)
	case sign > to && !isQuoted && (strings.Contains(name, "_") || lower == "password"):
		// As in `aws configure set aws_secret_access_key VALUE`, and in SQL.
		isSQL := lower == "password" && s.has(sign, "'")
		return s.valueIf(sign, func(value string) bool {
			return isSQL || (looksRandom(value) && !strings.ContainsAny(value[:1], "./~-") && !isFileName(value))
		})
	}
	return 0
}

// isSwitch says that a flag such as --show-signature speaks of a secret, but takes none.
func isSwitch(flag string) bool {
	verb, _, _ := strings.Cut(strings.TrimLeft(flag, "-"), "-")
	return slices.Contains([]string{"show", "print", "with", "use", "skip", "ask", "prompt", "require", "verify", "check", "enable", "disable"}, verb)
}

// isFileName spares the file in `grep API_KEY src/config2.go`.
func isFileName(word string) bool {
	dot := strings.LastIndexByte(word, '.')
	return strings.HasSuffix(word, "/") || (dot > 0 && len(word)-dot <= len(".yaml"))
}

// assigned masks what follows the "=" or ":" at sign. The name ends at nameEnd.
func (s *scanner) assigned(name string, nameEnd, sign int, isQuoted bool) int {
	value := s.skip(sign+1, isBlank)
	if s.text[sign] == '=' {
		// In a shell `TOKEN= make` sets nothing, and make is the command.
		if sign == nameEnd && !isQuoted {
			value = sign + 1
		}
		return s.setting(nameEnd-len(name), value)
	}
	isCookie, isLogin := strings.HasSuffix(name, "cookie"), strings.HasSuffix(name, "authorization")
	switch {
	case (isCookie || isLogin) && !isQuoted:
		return s.header(value, isLogin)
	case isQuoted || strings.ContainsAny(name, "-_") || strings.Contains(name, "pass"):
		return s.valueIf(value, anyValue)
	}
	// "token: refresh it" is a sentence.
	return s.valueIf(value, looksRandom)
}

// setting masks the value of NAME=VALUE. Where no shell splits it, it can hold more kinds of character.
func (s *scanner) setting(name, value int) int {
	startsWord := name <= 0 || s.has(name-1, wordBreak)
	inQuery := name > 0 && (s.text[name-1] == '?' || s.text[name-1] == '&')
	switch {
	case s.isWords && startsWord:
		return s.mask(span{value, s.skip(value, func(c byte) bool { return c != wordBreak[0] })}, true)
	case s.quote != 0 && !inQuery && value < len(s.text) && isBare(s.text[value]):
		end := s.skip(value, func(c byte) bool { return isBare(c) || strings.IndexByte("&|<>()", c) >= 0 })
		return s.mask(span{value, end}, s.quote == '\'')
	}
	return s.valueIf(value, anyValue)
}

// header masks the rest of a header's line, but for the scheme of a login.
func (s *scanner) header(at int, hasScheme bool) int {
	schemeEnd := s.skip(at, isNameByte)
	isScheme := slices.Contains([]string{"basic", "bearer", "digest", "token", "bot", "apikey", "negotiate", "oauth"}, strings.ToLower(s.text[at:schemeEnd]))
	if hasScheme && isScheme && s.has(schemeEnd, " ") {
		at = s.skip(schemeEnd, isBlank)
	}
	if s.quote == 0 && !s.isWords {
		return s.valueIf(at, anyValue)
	}
	end := s.skip(at, func(c byte) bool { return c >= ' ' && c != s.quote && c != '\\' && c != '"' && c != '\'' })
	return s.mask(span{at, end}, s.quote == '\'')
}

func (s *scanner) flagValue(at int) int {
	if number := s.skip(at, isDigit); s.has(number, ">") || s.has(number, "<") {
		return 0 // that is a redirection, as in 2>&1
	}
	return s.valueIf(at, func(value string) bool { return value[0] != '-' })
}

// valueIf masks the value that starts at a place, if it passes a test.
func (s *scanner) valueIf(at int, test func(string) bool) int {
	value, next, isLiteral := s.value(at)
	if value.from == value.to || !test(s.text[value.from:value.to]) || s.mask(value, isLiteral) == 0 {
		return 0
	}
	return next
}

// value finds the value that starts at a place, and where it ends with its quotes.
// isLiteral says that no shell expands it.
func (s *scanner) value(at int) (value span, next int, isLiteral bool) {
	if at > 0 && s.has(at-1, wordBreak) {
		end := s.skip(at, func(c byte) bool { return c != wordBreak[0] })
		return span{at, end}, end, true
	}
	for _, quote := range [...]string{`\"`, `"`, `'`} {
		if !s.has(at, quote) || quote[0] == s.quote {
			continue
		}
		from := at + len(quote)
		for end := from; end < len(s.text) && s.text[end] != s.quote && s.text[end] != wordBreak[0]; end++ {
			if s.has(end, quote) {
				return span{from, end}, end + len(quote), s.quote == '\'' || (s.quote == 0 && quote == `'`)
			}
			if s.text[end] == '\\' && quote == `"` {
				end++
			}
		}
		return span{}, 0, false
	}
	end := s.skip(at, isBare)
	// An object or a list is no secret as a whole, and its members are looked at in turn.
	if s.has(at, "{") || s.has(at, "[") {
		end = at
	}
	return span{at, end}, end, s.quote == '\''
}

// login masks the password in `-u NAME:PASSWORD`.
func (s *scanner) login(at int) int {
	value, next, isLiteral := s.value(s.skip(at, func(c byte) bool { return isBlank(c) || c == '=' || c == wordBreak[0] }))
	user, password, found := strings.Cut(s.text[value.from:value.to], ":")
	// A container takes the numbers of a user and a group so, and `git push -u` an address.
	isOther := strings.Trim(user+password, "0123456789") == "" || strings.HasPrefix(password, "//") || strings.HasPrefix(user, "git@")
	if !found || isOther {
		return 0
	}
	secret := span{value.from + len(user) + 1, value.to}
	if password == "" {
		secret = span{value.from, value.from + len(user)} // some services take their key as the name
	}
	if s.mask(secret, isLiteral) == 0 {
		return 0
	}
	return next
}

func (s *scanner) shortFlag(from int) int {
	known := shortFlags[s.program]
	at := from + len(known.flag)
	next := s.skip(at, func(c byte) bool { return isBlank(c) || c == wordBreak[0] })
	if known.attached && next > at {
		return 0 // it will ask for the password, and the next word is something else
	}
	// In `sshpass -p SECRET ssh -p 22` the second is a port.
	s.program = -1
	return s.flagValue(next)
}

// privateKey masks the body of a PEM block, whose first line goes on at a place.
func (s *scanner) privateKey(at int) int {
	const tail = "PRIVATE KEY-----"
	label := strings.Index(s.text[at:min(at+64, len(s.text))], tail)
	if label < 0 {
		return 0
	}
	from := at + label + len(tail)
	end := s.skip(from, func(c byte) bool { return isNameByte(c) || strings.IndexByte("+/=\\\r\n :,", c) >= 0 })
	size := strings.Index(s.text[from:end], "-----END")
	if size < 0 {
		return 0
	}
	return s.mask(span{from, from + size}, true)
}

// IsSecretName says whether the name of a variable, a flag, a header or an argument speaks of a secret.
func IsSecretName(name string) bool {
	before, last := lastWord(strings.TrimRight(name, "0123456789_"))
	_, previous := lastWord(before)
	switch lower := strings.ToLower(last); lower {
	case "passphrase", "apikey", "authorization", "cookie", "credential", "credentials", "signature", "sig", "auth":
		return previous != "no"
	case "pass", "pwd", "pw", "pat":
		return previous != "" || name == "PASS" || name == "--pass"
	case "key":
		isVariable := previous != "" && last == "KEY"
		return isVariable || slices.Contains([]string{
			"api", "access", "secret", "private", "auth", "signing", "encryption", "license", "account", "client", "master", "app", "subscription",
		}, strings.ToLower(previous))
	default:
		isOne := func(word string) bool { return strings.HasSuffix(lower, word) }
		return previous != "no" && (isOne("token") || isOne("secret") || isOne("password") || isOne("passwd"))
	}
}

// lastWord splits a name before its last word, in snake, kebab or camel case.
func lastWord(name string) (before, word string) {
	for i := len(name) - 1; i >= 0; i-- {
		switch c := name[i]; {
		case c == '_' || c == '-' || c == '.':
			return name[:i], name[i+1:]
		case i > 0 && isUpper(c) && isLower(name[i-1]):
			return name[:i], name[i:]
		}
	}
	return "", name
}
