package shell

import (
	"net"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// plumbing is the outcome of a command's redirections.
type plumbing struct {
	in stream
	// diverted says that the output is not just what the command prints, and
	// mayFail that the command may not be run at all.
	diverted, mayFail bool
}

func (x *expander) redirects(redirs []*syntax.Redirect, in stream) plumbing {
	io := plumbing{in: in}
	for _, r := range redirs {
		op, fd := r.Op.String(), "1"
		if op[0] == '<' {
			fd = "0"
		}
		if r.N != nil {
			fd = r.N.Value
		}
		if name, ok := strings.CutPrefix(fd, "{"); ok {
			name = strings.TrimSuffix(name, "}")
			if x.variableName(literal(name)) {
				x.st = x.assign(x.st, name, anyWord(number))
			}
		}
		var input stream
		switch op {
		case "<<", "<<-":
			input = textStream(x.heredoc(r))
			input.piped = true
		case "<<<":
			input = textStream(x.single(r.Word).plus(literal("\n")))
			input.piped = true
		default:
			input.piped = x.redirect(&io, op, fd, r.Word)
		}
		// Bash reads 00 as 0.
		if strings.Trim(fd, "0") == "" {
			io.in = input
		} else if fd != "2" || strings.HasSuffix(op, "&") {
			io.diverted = true
		}
	}
	return io
}

// redirect follows a redirection to a file or a descriptor, and reports
// whether it certainly names a file.
func (x *expander) redirect(io *plumbing, op, fd string, target *syntax.Word) bool {
	words := x.fields(target)
	// A POSIX shell takes a glob here for a plain name.
	if text := target.Lit(); strings.ContainsAny(text, "*?[") && (len(words) != 1 || words[0].text != text) {
		words = append(words, x.single(target))
	}
	file := len(words) == 1
	io.mayFail = io.mayFail || !file
	for _, w := range words {
		if from := strings.TrimSuffix(w.text, "-"); (op == ">&" || op == "<&") &&
			((!w.open && (from == "" || digits(from))) || (w.open && w.level() == number)) {
			if !w.is("1") && !w.is("2") && !w.is("-") {
				io.mayFail, x.oddDescriptor = true, true
			}
			file = false
			continue
		}
		p := pathIn(x.st.dir, w)
		if op == ">&" && strings.ContainsAny(w.text, "$`") {
			x.unknown("bash expands the word after >& twice")
		}
		if p.Text != "/dev/null" {
			io.mayFail = true
		}
		file = file && !p.Open && (!device(p) || p.Text == pipeName)
		if x.socket(w) {
			continue
		}
		if op[0] == '<' {
			x.oddDescriptor = x.oddDescriptor || fd != "0"
			x.read(p)
		}
		if op[0] != '<' || op == "<>" {
			x.write(p)
		}
	}
	return file
}

// socket handles the paths for which bash opens a connection.
func (x *expander) socket(w word) bool {
	if !hasAnyPrefix(w.text, "/dev/tcp/", "/dev/udp/") {
		return false
	}
	scheme := w.text[len("/dev/"):len("/dev/tcp")]
	host, port, _ := strings.Cut(w.text[len("/dev/tcp/"):], "/")
	if w.open || !digits(port) || !plainHost(host) {
		x.emit(Fetch{Open: true})
	} else {
		x.emit(Fetch{URL: scheme + "://" + net.JoinHostPort(host, port), AnyPath: true})
	}
	return true
}

func (x *expander) heredoc(r *syntax.Redirect) word {
	if r.Hdoc == nil {
		return word{}
	}
	quoted := r.Word.Lit() == "" || strings.Contains(r.Word.Lit(), `\`)
	l := &fieldList{whole: true}
	for i, part := range r.Hdoc.Parts {
		lit, ok := part.(*syntax.Lit)
		if !ok {
			x.parts(l, []syntax.WordPart{part}, true)
			continue
		}
		text := lit.Value
		if r.Op == syntax.DashHdoc {
			lines := strings.Split(text, "\n")
			for j := range lines {
				if i+j == 0 || j > 0 {
					lines[j] = strings.TrimLeft(lines[j], "\t")
				}
			}
			text = strings.Join(lines, "\n")
		}
		if !quoted {
			text = unescape(text, "$`\\")
		}
		x.textBytes += len(text)
		l.cur.word = l.cur.plus(literal(text))
	}
	// Bash joins continued lines before it looks for the end, and ends a document
	// inside $( ) at "END)". The parser does neither.
	end := x.single(&syntax.Word{Parts: literalParts(r.Word)}).text
	for line := range strings.Lines(l.cur.text) {
		if rest, ok := strings.CutPrefix(line, end); ok && (rest == "\n" || strings.HasPrefix(strings.TrimLeft(rest, " \t"), ")")) {
			x.unknown("shells disagree on where a here-document ends; choose another end word")
		}
	}
	return l.cur.word
}

// literalParts drops the parts of a word that would expand.
func literalParts(w *syntax.Word) (parts []syntax.WordPart) {
	for _, part := range w.Parts {
		switch p := part.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
			parts = append(parts, p)
		case *syntax.DblQuoted:
			parts = append(parts, literalParts(&syntax.Word{Parts: p.Parts})...)
		}
	}
	return parts
}
