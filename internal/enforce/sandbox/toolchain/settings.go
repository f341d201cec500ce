package toolchain

import (
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/login"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxSettings is the size in bytes of the largest settings file that is carried in.
const maxSettings = 1 << 20

// A settingsFile is one whose harmless part is carried into the private home folder.
type settingsFile struct {
	// from is where the host has it (see [finder.locate]), and to its path from the home folder inside.
	from, to string
	// keys are patterns for the settings that are kept, as "section.name" or "name".
	keys string
}

var settingsFiles = []settingsFile{
	{goSettings, ".config/go/env", passed},
	{"$NPM_CONFIG_USERCONFIG $npm_config_userconfig ~/.npmrc", ".npmrc", `registry @*:registry ignore-scripts save-exact save-prefix legacy-peer-deps
		engine-strict audit fund package-lock update-notifier min-release-age minimum-release-age before prefer-offline nodedir`},
	{"$PIP_CONFIG_FILE $XDG_CONFIG_HOME/pip/pip.conf ~/.config/pip/pip.conf", ".config/pip/pip.conf", pipKeys},
	{"~/.pip/pip.conf", ".pip/pip.conf", pipKeys},
	{"$CARGO_HOME/config.toml ~/.cargo/config.toml", ".cargo/config.toml", cargoKeys},
	{"$MISE_GLOBAL_CONFIG_FILE $XDG_CONFIG_HOME/mise/config.toml ~/.config/mise/config.toml", ".config/mise/config.toml", "tools.* settings.idiomatic_*"},
}

const goSettings = "$GOENV $XDG_CONFIG_HOME/go/env ~/.config/go/env"

const cargoKeys = `alias.* build.jobs build.rustflags build.target build.incremental target.*.linker target.*.rustflags profile.*
	source.*.replace-with source.*.registry registries.*.index registry.default net.offline net.retry`

const pipKeys = "*.index-url *.extra-index-url *.require-virtualenv *.only-binary *.disable-pip-version-check *.timeout"

// readSettings returns a small file's bytes. One that cannot be read sets nothing.
func readSettings(name string) []byte {
	text, _ := textfile.Bytes(name, maxSettings)
	return text
}

// hostSettings reads a settings file of the user's. One in the world is not
// carried in, since the policy may hide it, and a confined command may have written it.
func (f *finder) hostSettings(name string) []byte {
	at := f.resolve(name)
	if at.realPath == "" || f.throughRoot(at) || (worldpath.Within(name, f.Root) && !worldpath.Within(f.Home, f.Root)) {
		return nil
	}
	return readSettings(at.realPath)
}

func (f *finder) carrySettings() {
	for _, file := range settingsFiles {
		if kept, _ := keepSettings(f.hostSettings(f.locate(file.from)), file.keys); kept != nil {
			f.homeFiles[file.to] = kept
		}
	}
	// In a new home folder, go would start a process to upload its counters.
	f.homeFiles[".config/go/telemetry/mode"] = []byte("off")
	if f.exists(f.locate("$MISE_DATA_DIR $XDG_DATA_HOME/mise ~/.local/share/mise")) {
		// mise keeps its trust in the host's state. What the project's settings run is confined.
		f.env["MISE_TRUSTED_CONFIG_PATHS"] = f.Root
	}
}

// keepSettings returns the settings of an INI or TOML file that fit some keys, without
// credentials. It also says whether one that was left out has a URL, and so may name a registry.
func keepSettings(text []byte, keys string) (kept []byte, losesURL bool) {
	var section, header string
	for _, line := range logicalLines(strings.TrimPrefix(string(text), "\ufeff")) {
		if strings.HasPrefix(line, "[") {
			name, _, _ := strings.Cut(line, "]")
			header, _ = withoutCredential(name + strings.Repeat("]", strings.Count(name, "[")) + "\n")
			section = strings.Trim(name, "[ \t") + "."
			continue
		}
		name, value, isSetting := strings.Cut(line, "=")
		// To a pattern, a slash would end the name.
		key := strings.ReplaceAll(section+strings.TrimSpace(name), "/", ".")
		if !isSetting || !matchesAny(keys, key) {
			continue
		}
		// A scope or a registry may have any name, so only the key's last word counts.
		value, isClean := withoutCredential(value)
		if isClean && !namesCredential(key[strings.LastIndexAny(key, ".:")+1:]) {
			kept, header = append(kept, header+login.WithoutLogins(name)+"="+value+"\n"...), ""
		} else if strings.Contains(value, "://") {
			losesURL = true
		}
	}
	return kept, losesURL
}

// logicalLines returns a file's lines without comments. A value that goes on in
// open brackets, or in indented lines that set nothing themselves, is one line.
func logicalLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		if trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';' {
			continue
		}
		if last := len(lines) - 1; last >= 0 {
			inBrackets := strings.Count(lines[last], "[") > strings.Count(lines[last], "]")
			indented := (line[0] == ' ' || line[0] == '\t') && trimmed[0] != '[' && !strings.Contains(trimmed, "=")
			if (inBrackets || indented) && len(lines[last]) < maxLogicalLine {
				lines[last] += "\n  " + trimmed
				continue
			}
		}
		lines = append(lines, trimmed)
	}
	return lines
}

// maxLogicalLine is the length in bytes past which a value is not continued.
const maxLogicalLine = 1 << 14
