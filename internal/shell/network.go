package shell

import (
	"net"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

func plainHost(host string) bool {
	return host != "" && !strings.ContainsAny(host, "/\\@?#%[] \t\n")
}

// fetch emits a request for a URL, which may lack its scheme.
func (c *call) fetch(w word, method string, anyPath bool) {
	scheme, rest, ok := strings.Cut(w.text, "://")
	switch {
	case strings.HasPrefix(strings.ToLower(w.text), "file:"):
		c.emit(Fetch{URL: w.text, Open: w.open, Method: method})
		if len(c.disk.changes) > 0 {
			c.unknown("a file: URL may lead through what the command has just made")
		}
		return
	case !ok || strings.ContainsAny(scheme, "/?#@"):
		scheme, rest = "http", w.text
		if strings.Contains(rest, ":/") { // curl takes one slash for two
			c.emit(Fetch{Open: true, Method: method})
			return
		}
	}
	authority, complete := rest, !w.open
	if i := strings.IndexAny(rest, "/?#"); i >= 0 {
		authority, complete = rest[:i], true
	}
	switch {
	// Programs and browsers disagree on the host in these.
	case !complete || authority == "" || strings.ContainsAny(authority, "\\ \t\n\r") || strings.Count(authority, "@") > 1:
		c.emit(Fetch{Open: true, Method: method})
	case w.open && !strings.ContainsAny(rest, "?#"): // after those, the path is complete
		c.emit(Fetch{URL: scheme + "://" + authority + "/", Method: method, AnyPath: true})
	default:
		c.emit(Fetch{URL: scheme + "://" + rest, Method: method, AnyPath: anyPath || strings.Contains(rest, `\`)})
	}
}

// connect emits a connection to [user@]host.
func (c *call) connect(scheme string, w word, port string) {
	if strings.Contains(w.text, "://") {
		c.fetch(w, "", true)
		return
	}
	host := w.text[strings.LastIndexByte(w.text, '@')+1:]
	if h, p, err := net.SplitHostPort(host); err == nil {
		host, port = h, p
	}
	host = strings.Trim(host, "[]")
	if w.open || !plainHost(host) || (port != "" && !digits(port)) {
		c.emit(Fetch{Open: true})
		return
	}
	c.emit(Fetch{URL: scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, port), ":"), AnyPath: true})
}

// splitRemote recognises host:path.
func splitRemote(w word) (host, file word, ok bool) {
	i := strings.IndexAny(w.text, ":/")
	if j := strings.Index(w.text, "]:"); j > 0 && strings.Contains(w.text[:j], "[") && !strings.Contains(w.text[:j], "/") {
		i = j + 1
	}
	if i <= 0 || w.text[i] != ':' {
		return word{}, w, false
	}
	return literal(w.text[:i]), w.after(i + 1), true
}

// method returns the method that an option names, or else the fallback.
func (c *call) method(option, fallback string) string {
	for _, w := range c.values(option) {
		fallback = strings.ToUpper(w.text)
		if !w.known() || strings.ContainsAny(w.text, " \r\n") {
			c.unknown("the method of a request is not a known word")
			return ""
		}
	}
	return fallback
}

// lastName returns the name under which a download is saved.
func lastName(url word) word {
	text, _, _ := strings.Cut(url.text, "#")
	if _, rest, ok := strings.Cut(text, "://"); ok {
		text = rest
	}
	if url.open || strings.ContainsAny(text, `?%\{[`) || strings.HasSuffix(text, ".") {
		return word{text: "./", open: true}
	}
	if !strings.Contains(text, "/") || strings.HasSuffix(text, "/") {
		return literal("index.html")
	}
	return literal(path.Base(text))
}

func (c *call) curl() {
	method := "GET"
	switch {
	case c.has("-I"):
		method = "HEAD"
	case c.has("-T"):
		method = "PUT"
	case c.has("-F", "--form-string") || (c.has("-d", "--data-raw", "--data-binary", "--data-urlencode", "--json") && !c.has("-G")):
		method = "POST"
	}
	method = c.method("-X", method)
	outputs := c.values("-o")
	for _, url := range slices.Concat(c.operands, c.values("--url")) {
		// curl expands {a,b} and [1-9] itself.
		if i := strings.IndexAny(url.text, "{["); i >= 0 && !c.has("-g") && !strings.Contains(url.text, "://[") {
			url = word{text: url.text[:i], open: true}
		}
		if strings.HasPrefix(url.text, "@") {
			url = anyWord(wild)
		}
		c.fetch(url, method, c.has("--path-as-is", "--request-target") || (c.has("-T") && strings.HasSuffix(url.text, "/")))
		if c.has("-O", "--remote-name-all") {
			outputs = append(outputs, lastName(url))
		}
	}
	for _, w := range outputs {
		if strings.Contains(w.text, "#") || c.has("-J") {
			w = anyWord(wild)
		}
		if dirs := c.values("--output-dir"); len(dirs) > 0 && !w.is("-") {
			w = dirs[len(dirs)-1].plus(literal("/")).plus(w)
		}
		c.apply(usage.Write, w)
	}
	for _, g := range c.given {
		for _, w := range g.values {
			c.curlValue(g, w)
		}
	}
}

// curlValue finds the files that one of curl's values names.
func (c *call) curlValue(g given, w word) {
	switch {
	case g.named("-T"):
		if strings.ContainsAny(w.text, "{[") {
			w = anyWord(wild)
		}
		c.apply(usage.Read, w)
	case g.named("-b") && !strings.Contains(w.text, "="):
		c.apply(usage.Read, w)
	case g.named("-w") && (w.open || strings.Contains(w.text, "%output{")):
		c.write(Path{Open: true})
	case g.named("-d", "--data-binary", "--json", "-H", "-w"):
		c.readAfter(w, 0, "@")
	case g.named("--data-urlencode", "--url-query"):
		if i := strings.IndexAny(w.text, "=@"); i >= 0 {
			c.readAfter(w, i, "@")
		} else if w.open {
			c.read(Path{Open: true})
		}
	case g.named("-F"):
		i := strings.IndexByte(w.text, '=') + 1
		if value := w.text[i:]; (i == 0 && w.open) || strings.Contains(value, "headers=") || (hasAnyPrefix(value, "@", "<") && strings.ContainsAny(value, `,"`)) {
			c.read(Path{Open: true})
		} else if before, _, more := strings.Cut(value, ";"); more {
			c.readAfter(literal(before), 0, "@", "<")
		} else {
			c.readAfter(w, i, "@", "<")
		}
	}
}

// readAfter reads the file that follows a mark such as "@" at position i.
func (c *call) readAfter(w word, i int, marks ...string) {
	w = w.after(i)
	if hasAnyPrefix(w.text, marks...) {
		c.apply(usage.Read, w.after(1))
	} else if w.open && w.text == "" && w.trust < ambient {
		c.read(Path{Open: true})
	}
}

func (c *call) wget() {
	method := "GET"
	if c.has("--post-data", "--post-file") {
		method = "POST"
	} else if c.has("--spider") {
		method = ""
	}
	method = c.method("--method", method)
	for _, url := range c.operands {
		c.fetch(url, method, c.has("-r"))
		if c.has("-O", "--spider") {
			continue
		}
		name := lastName(url)
		if dirs := c.values("-P"); len(dirs) > 0 {
			name = dirs[len(dirs)-1].plus(literal("/")).plus(name)
		}
		c.apply(usage.Write, name)
	}
}

func (c *call) dig() {
	for _, w := range c.operands {
		if strings.HasPrefix(w.text, "@") {
			c.connect("udp", w.after(1), "53")
		} else if w.open && w.text == "" {
			c.emit(Fetch{Open: true})
		}
	}
}

// remote follows ssh, scp, sftp and rsync. What runs on the other host is not judged.
func (c *call) remote() {
	c.sshSettings()
	port := ""
	for _, g := range c.given {
		if len(g.values) > 0 && ((c.name == "ssh" && g.named("-p")) || (c.name != "rsync" && g.named("-P")) || g.named("--port")) {
			port = g.values[0].text
			if g.values[0].open {
				port = "?"
			}
		}
	}
	if c.name == "ssh" || c.name == "sftp" {
		if len(c.operands) > 0 {
			c.connect("ssh", c.bound[0][0], port)
		}
		for _, w := range c.values("-L", "-R") {
			c.forward(w)
		}
		// ssh reads options again after the host.
		if rest := c.bound[1]; len(rest) > 0 && c.dashes < 0 && (hasAnyPrefix(rest[0].text, "-") || (rest[0].maybeOption() && rest[0].trust == wild)) {
			c.unknown("%s is given options after the host; put them first", c.name)
		}
		return
	}
	local := func(w word) bool {
		host, _, remote := splitRemote(w)
		switch {
		case strings.Contains(w.text, "://"):
			c.fetch(w, "", true)
		case remote:
			c.connect("ssh", host, port)
		case w.open && !strings.Contains(w.text, "/"):
			c.emit(Fetch{Open: true})
			return true
		}
		return !remote
	}
	var walk *Walk
	if c.has("-r", "-a") {
		walk = &Walk{Follow: c.name == "scp" || c.has("-L"), Keep: c.rsyncFilter()}
	}
	targets := slices.DeleteFunc(slices.Clone(c.bound[1]), func(w word) bool { return !local(w) })
	for _, source := range c.bound[0] {
		c.remoteCopy(source, local(source), targets, walk)
	}
}

// rsyncFilter follows --exclude where it gives a name, and no --include can undo it.
func (c *call) rsyncFilter() func(rel string, dir bool) bool {
	if !c.has("--exclude") || c.has("--include", "--exclude-from") {
		return nil
	}
	var files, folders []func(string) bool
	for _, w := range c.values("--exclude") {
		if !w.known() || w.text == "!" || hasAnyPrefix(w.text, "+ ", "- ") {
			return nil
		}
		name, onlyFolders := strings.CutSuffix(w.text, "/")
		if match, ok := nameMatcher(literal(name)); ok && !strings.ContainsAny(name, `\?[`) {
			folders = append(folders, match)
			if !onlyFolders {
				files = append(files, match)
			}
		}
	}
	return func(rel string, dir bool) bool {
		return !matchesAny(files, path.Base(rel)) && (!dir || !matchesAny(folders, path.Base(rel)))
	}
}

// forward follows a tunnel, [address:]port:host:port, to the host at its far end.
func (c *call) forward(w word) {
	parts := strings.Split(w.text, ":")
	if n := len(parts); w.known() && (n == 3 || n == 4) && digits(parts[n-3]) && digits(parts[n-1]) {
		c.connect("tcp", literal(parts[n-2]), parts[n-1])
	} else {
		c.apply(usage.Unknown, w)
	}
}

func (c *call) remoteCopy(source word, local bool, targets []word, walk *Walk) {
	if local && len(targets) == 0 {
		c.access(checker.Read, source, walk)
	}
	if local && c.has("--remove-source-files") {
		c.access(checker.Delete, source, walk)
	}
	if c.name == "rsync" && c.has("-n") {
		return
	}
	_, name, _ := splitRemote(source)
	contents := c.name == "rsync" && strings.HasSuffix(name.text, "/")
	name.text = path.Base(name.text)
	for _, target := range targets {
		if !local && (walk != nil || strings.ContainsAny(name.text, "*?[{$` ")) {
			c.apply(usage.WriteUnder, target)
			continue
		}
		into := len(c.bound[0]) > 1 || (c.name == "rsync" && walk != nil && slices.Contains(c.disk.kinds(c.place(source).Text), isFolder))
		for _, to := range c.destinations(c.place(target), name, into, contents) {
			if local {
				c.copy(Copy{From: c.place(source), To: to, Walk: walk})
			} else {
				c.write(to)
			}
			if c.has("--delete") {
				c.file(File{Access: checker.Delete, Path: to, Walk: &Walk{}, IfExists: true})
			}
		}
	}
}

// sshSettings checks the values that can name a command or another host.
func (c *call) sshSettings() {
	if c.name == "rsync" {
		if slices.ContainsFunc(c.values("-e"), func(w word) bool { return !w.is("ssh") }) {
			c.unknown("rsync -e names a command to run")
		}
		return
	}
	for _, w := range c.values("-o") {
		key, _, _ := strings.Cut(strings.ReplaceAll(strings.ToLower(w.text), " ", "="), "=")
		if w.open || (!inList(`stricthostkeychecking batchmode connecttimeout connectionattempts serveraliveinterval serveralivecountmax
			loglevel identitiesonly passwordauthentication pubkeyauthentication preferredauthentications compression user requesttty`, key) &&
			!strings.EqualFold(w.text, "UserKnownHostsFile=/dev/null")) {
			c.unknown("an option given to %s with -o can run a command or reach another host", c.name)
		}
	}
}
