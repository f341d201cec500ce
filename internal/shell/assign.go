package shell

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"mvdan.cc/sh/v3/syntax"
)

// steering lists the variables that change which code a command runs, which
// files it takes its orders from, or which host it reaches. A * stands for any
// start or end. Those in lower case are matched in any case.
const steering = `PATH CDPATH FPATH HOME SHELL ENV BASH* SHELLOPTS PS0 PS1 PS2 PS4 PROMPT_COMMAND GLOBIGNORE EXECIGNORE
POSIXLY_CORRECT HISTFILE ZDOTDIR TEXTDOMAIN* LD_* DYLD_* GCONV_PATH LOCPATH NLSPATH GLIBC_TUNABLES HOSTALIASES
XDG_CONFIG_* *PAGER *EDITOR VISUAL BROWSER *ASKPASS LESS* MANOPT VIMINIT EXINIT
GIT_* SSH_* RSYNC_* CVS_RSH TAR_OPTIONS TAPE GZIP BZIP BZIP2 XZ_OPT XZ_DEFAULTS ZIPOPT UNZIP GREP_OPTIONS RIPGREP_CONFIG_PATH
SIMPLE_BACKUP_SUFFIX AWKPATH AWKLIBPATH CURL_* *WGETRC SSL_CERT_* SSLKEYLOGFILE OPENSSL_* *_CA_BUNDLE *_proxy
NODE_OPTIONS NODE_PATH NODE_EXTRA_CA_CERTS NODE_TLS_* npm_config_* yarn_* PNPM_HOME COREPACK_* BUN_OPTIONS
PYTHONPATH PYTHONHOME PYTHONSTARTUP PYTHONINSPECT PYTHONUSERBASE PYTHONWARNINGS PYTHONBREAKPOINT PYTEST_ADDOPTS PYTEST_PLUGINS
PIP_* UV_* PERL5* PERLLIB RUBYOPT RUBYLIB GEM_* BUNDLE_* LUA_* PHPRC PHP_INI_*
CLASSPATH JAVA_HOME *JAVA_OPTIONS JAVA_TOOL_OPTIONS JAVA_OPTS MAVEN_OPTS GRADLE_OPTS DOTNET_STARTUP_HOOKS
GOFLAGS GOROOT GOENV GOPROXY GOSUMDB GOTOOLCHAIN GOCACHEPROG GOAUTH GOBIN GOVCS GCCGO CGO_* CC CXX CPP LD AR FC PKG_CONFIG
MAKE MAKEFLAGS MFLAGS GNUMAKEFLAGS MAKEFILES RUSTC* RUSTDOC* RUSTFLAGS RUSTUP_* CARGO CARGO_*
DOCKER_* KUBECONFIG KUBECTL_* GH_HOST GH_CONFIG_DIR AWS_CONFIG_FILE AWS_ENDPOINT_URL* TF_CLI_* UMWELT_*
RANDOM SRANDOM OPTIND HISTCMD SECONDS`

// harmless lists the exceptions to steering.
const harmless = `GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_MERGE_AUTOEDIT GIT_LFS_SKIP_SMUDGE
GIT_SHA GIT_COMMIT GIT_BRANCH GIT_TAG GIT_ROOT CGO_ENABLED CARGO_TERM_* CARGO_INCREMENTAL CARGO_BUILD_JOBS CARGO_NET_OFFLINE
DOCKER_BUILDKIT DOCKER_DEFAULT_PLATFORM PIP_NO_INPUT PIP_DISABLE_PIP_VERSION_CHECK UV_NO_PROGRESS UV_OFFLINE
npm_config_loglevel npm_config_color npm_config_fund npm_config_audit`

func listed(list, name string) bool {
	lower := strings.ToLower(name)
	for item := range strings.FieldsSeq(list) {
		if wildcardEnds(item, name) || wildcardEnds(item, lower) {
			return true
		}
	}
	return false
}

// wildcardEnds matches a pattern that may start or end with a star.
func wildcardEnds(pat, s string) bool {
	if suffix, ok := strings.CutPrefix(pat, "*"); ok {
		return strings.HasSuffix(s, suffix)
	}
	if prefix, ok := strings.CutSuffix(pat, "*"); ok {
		return strings.HasPrefix(s, prefix)
	}
	return pat == s
}

// steers reports whether giving a variable this value changes what commands do.
func (a *analyser) steers(name string, value word) bool {
	watched, seen := a.watched[name]
	if !seen {
		watched = listed(steering, name) && !listed(harmless, name)
		a.watched[name] = watched
	}
	if !watched {
		return false
	}
	only := func(prefixes ...string) bool {
		return !slices.ContainsFunc(strings.Fields(value.text), func(f string) bool { return !hasAnyPrefix(f, prefixes...) })
	}
	switch {
	case oneOf(name, "RANDOM", "SRANDOM", "OPTIND", "HISTCMD", "SECONDS"): // evaluated as arithmetic
		return value.level() != number
	case !value.known():
		return true
	case strings.HasSuffix(name, "PAGER"), strings.HasSuffix(name, "EDITOR"), name == "VISUAL":
		return !idleProgram(value)
	case name == "GOFLAGS":
		return !only("-mod=", "-count=", "-tags=", "-race", "-trimpath", "-buildvcs=", "-p=", "-short", "-timeout=")
	case name == "NODE_OPTIONS":
		return !only("--max-old-space-size=", "--max_old_space_size=", "--no-warnings", "--no-deprecation",
			"--enable-source-maps", "--experimental-vm-modules", "--trace-warnings", "--openssl-legacy-provider")
	case name == "RUSTFLAGS", name == "RUSTDOCFLAGS":
		return !oneOf(value.text, "-D warnings", "-Dwarnings", "-A warnings", "-Awarnings")
	case name == "GOTOOLCHAIN":
		return value.text != "local"
	case name == "GOPROXY":
		return value.text != "off"
	}
	return true
}

// idleProgram reports whether a pager or editor is one that people name to have none.
func idleProgram(w word) bool { return w.known() && oneOf(w.text, "", "cat", "true", "false", ":") }

// assign sets a variable. Any variable may have been exported already, so one
// that steers counts wherever it is set.
func (a *analyser) assign(st *state, name string, value word) *state {
	if a.steers(name, value) {
		a.unknown("setting %s changes what commands do", name)
	}
	a.steps += len(st.vars) / 16
	v := st.vars[name]
	if v.readonly || v.items != nil {
		value = anyWord(wild)
	}
	value.loose = false
	v.value, v.items, v.own = value, nil, true
	a.assigned[name] = true
	return st.with(name, v)
}

// mayAssign is assign where the variable may as well keep the value that it has.
func (a *analyser) mayAssign(st *state, name string, value word) *state {
	wasOwn := st.vars[name].own
	st = a.assign(st, name, value)
	v := st.vars[name]
	v.own = wasOwn
	st.vars[name] = v // assign returned a fresh copy
	return st
}

func (a *analyser) export(st *state, name string, value word) *state {
	st = a.assign(st, name, value)
	v := st.vars[name]
	v.exported = true
	st.vars[name] = v // assign returned a fresh copy
	return st
}

// assignment follows name=value in any of its forms.
func (x *expander) assignment(as *syntax.Assign, set func(*state, string, word) *state) {
	name := as.Name.Value
	x.arithmetic(as.Index)
	if as.Array == nil {
		value := x.single(as.Value)
		if as.Append {
			x.expands(name)
			value = x.st.get(name).plus(value)
		}
		if as.Index != nil {
			value, set = anyWord(wild), x.mayAssign
		}
		x.st = set(x.st, name, value)
		return
	}
	if as.Append {
		x.expands(name)
	}
	old := x.st.vars[name]
	items, exact := []word{}, !old.readonly
	if as.Append {
		items, exact = slices.Clone(old.items), exact && old.items != nil
	}
	for _, e := range as.Array.Elems {
		x.arithmetic(e.Index)
		exact = exact && e.Index == nil
		if e.Value != nil {
			items = append(items, x.fields(e.Value)...)
		}
	}
	x.st = x.assign(x.st, name, anyWord(wild))
	if exact && allKnown(items) && len(items) > 0 && len(items) <= maxWords {
		x.st = x.st.with(name, variable{value: items[0], items: items, own: true})
	}
}

// simple follows a command with its leading assignments.
func (a *analyser) simple(x *expander, assigns []*syntax.Assign, words []word, in stream) result {
	if len(words) == 0 {
		for _, as := range assigns {
			x.assignment(as, a.assign)
		}
		return either(x.st)
	}
	before := x.st
	for _, as := range assigns {
		x.assignment(as, a.export)
	}
	if x.ran {
		in = stream{piped: in.piped}
	}
	during := x.st
	r := a.command(during, words, in, true)
	if len(assigns) == 0 {
		return r
	}
	// The assignments end with the command, except that some shells keep those
	// before a function or a special builtin.
	_, lasting := before.funcs[words[0].text]
	lasting = lasting || !words[0].known() || oneOf(words[0].text, ":", ".", "eval", "exec", "export", "set", "shift", "trap", "unset")
	return r.each(func(st *state) *state {
		for _, as := range assigns {
			name := as.Name.Value
			old, had := before.vars[name]
			if lasting || !st.vars[name].equal(during.vars[name]) {
				old, had = variable{value: before.get(name).or(st.get(name)), readonly: old.readonly}, true
			}
			st = st.with(name, old)
			if !had {
				delete(st.vars, name)
			}
		}
		return st
	})
}

// declClause follows export, declare and their kin, as the parser gives them.
func (a *analyser) declClause(x *expander, c *syntax.DeclClause) result {
	name := c.Variant.Value
	if _, shadowed := x.st.funcs[name]; shadowed || len(c.Assigns) > 0 {
		a.unknown("%s is a function here, or follows an assignment", name)
	}
	for _, as := range c.Assigns {
		x.assignment(as, a.assign)
	}
	// All the words are expanded before any is assigned.
	var words []word
	var arrays []*syntax.Assign
	for _, as := range c.Args {
		switch {
		case as.Name == nil:
			words = append(words, x.fields(as.Value)...)
		case as.Naked:
			x.arithmetic(as.Index)
			words = append(words, literal(as.Name.Value))
		case as.Array != nil || as.Index != nil || as.Append:
			arrays = append(arrays, as)
			words = append(words, literal(as.Name.Value))
		default:
			value := x.single(as.Value)
			if as.Value != nil && len(x.braces(as.Value)) > 1 {
				value = anyWord(wild)
			}
			words = append(words, literal(as.Name.Value+"=").plus(value))
		}
	}
	a.emitBuiltin(name, true, words)
	before := x.st
	x.st = a.declare(x.st, name, words)
	for _, as := range arrays {
		x.assignment(as, a.assign)
		if (len(c.Args) > 1 && x.st.vars[as.Name.Value].items == nil) || (!before.equal(x.st) && len(words) > 2) {
			x.st = a.mayAssign(x.st, as.Name.Value, anyWord(wild))
		}
	}
	return either(x.st)
}

func (a *analyser) declare(st *state, builtin string, words []word) *state {
	flags := ""
	for len(words) > 0 && words[0].known() && hasAnyPrefix(words[0].text, "-", "+") {
		flags, words = flags+words[0].text, words[1:]
	}
	if strings.Trim(flags, "-xrpagA") != "" {
		a.unknown("%s with these options changes how variables or functions behave", builtin)
	}
	if len(words) == 0 && builtin != "local" {
		a.emit(Variable{})
	}
	local := builtin != "export" && builtin != "readonly"
	for _, w := range words {
		name, _, assigns := strings.Cut(w.text, "=")
		if !a.variableName(word{text: name, open: w.open && !assigns}) {
			st = st.forget()
			continue
		}
		if fn := a.frame.fn; fn != nil && local {
			fn.locals = append(fn.locals, name)
		}
		old := st.get(name)
		if strings.Contains(flags, "p") {
			a.expander(st).expands(name)
		}
		if assigns {
			value := w.after(len(name) + 1)
			// For an array, the value is parsed again.
			if (strings.ContainsAny(flags, "aA") || st.vars[name].items != nil) && (value.open || strings.HasPrefix(value.text, "(")) {
				a.unknown("%s parses the value of an array again, which can run commands", builtin)
			}
			// These fail to assign outside a function, or only print.
			if (builtin == "local" && a.frame.fn == nil) || strings.Contains(flags, "p") {
				st = a.mayAssign(st, name, value.or(old))
			} else {
				st = a.assign(st, name, value)
			}
		} else if local && a.frame.fn != nil {
			st = a.mayAssign(st, name, old.or(literal("")))
		}
		v := st.vars[name]
		v.value = st.get(name)
		v.exported = v.exported || builtin == "export" || strings.Contains(flags, "x")
		v.readonly = v.readonly || builtin == "readonly" || strings.Contains(flags, "r")
		st = st.with(name, v)
	}
	return st
}

// plainCommand describes the words of a builtin or a program that nothing describes.
func (a *analyser) plainCommand(words []word) checker.Command {
	return a.readings(nil, words)[0].command
}
