package toolchain

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// A project's own settings may be hidden, for a token's sake or because git ignores them. A package
// manager that found none would look for private packages on the public registry.

// projectKeys are the settings that are kept of an INI or TOML file, by how its path ends.
// These files may also hold variables, of which any could be a secret.
var projectKeys = map[string]string{
	"/.cargo/config.toml": projectCargoKeys, "/.cargo/config": projectCargoKeys,
	"/pip.conf": pipKeys + " *.no-index *.find-links *.trusted-host", "/uv.toml": "*", "/bunfig.toml": "install* test.* run.* preload",
}

const projectCargoKeys = cargoKeys + " build.* target.* source.* registries.* registry net.* patch.* paths resolver.* unstable.*"

// IsProjectSettings reports whether a path is that of a package manager's settings. It reads no file.
func IsProjectSettings(name string) bool {
	switch path.Base(name) {
	case ".npmrc", ".yarnrc", ".yarnrc.yml", "pip.conf", "uv.toml", "bunfig.toml":
		return true
	case "config", "config.toml":
		return path.Base(path.Dir(name)) == ".cargo"
	}
	return false
}

var errEntangled = errors.New("it is hidden, and a line has both a registry's address and a credential; give the credential a line of its own, or show the file in the policy")

// CleanProjectSettings returns such a file without its credentials and comments.
func CleanProjectSettings(name string, text []byte) ([]byte, error) {
	for ending, keys := range projectKeys {
		if !strings.HasSuffix(name, ending) {
			continue
		}
		kept, losesURL := keepSettings(text, keys)
		if losesURL {
			return nil, errEntangled
		}
		return kept, nil
	}
	separator := map[string]string{".npmrc": "=", ".yarnrc": " ", ".yarnrc.yml": ": "}[path.Base(name)]
	var kept []byte
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		cleaned, err := cleanLine(strings.TrimRight(line, " \t\r\n"), separator)
		if err != nil {
			return nil, err
		}
		if cleaned != "" {
			kept = append(kept, cleaned+"\n"...)
		}
	}
	return kept, nil
}

// loginEndings end the names of npm's and Yarn's further settings that are part of a login.
var loginEndings = []string{"auth", "authident", "key", "cert", "otp", "user", "username", "email", "pass", "license"}

// cleanLine returns what is kept of a line of npm's or Yarn's, or "". They have too many settings to list.
func cleanLine(line, separator string) (string, error) {
	content := strings.TrimLeft(line, " \t")
	indent, isYAML := line[:len(line)-len(content)], separator == ": "
	if content == "" || content[0] == '#' || content[0] == ';' {
		return "", nil
	}
	for _, comment := range []string{" #", " ;"} {
		content, _, _ = strings.Cut(content, comment)
	}
	if isYAML && (strings.HasSuffix(content, ":") || content == "-") {
		opener, _ := withoutCredential(content)
		return indent + opener, nil
	}
	name, value, isSetting := strings.Cut(content, separator)
	if isItem := isYAML && strings.HasPrefix(content, "- "); !isSetting && isItem {
		name, value, separator = "-", content[len("- "):], " "
	} else if !isSetting {
		return "", nil // it goes on from the line before, which may be a key's
	}
	// A scope may have any name, so only the last word counts.
	last := strings.ToLower(strings.Trim(name[strings.LastIndexByte(name, ':')+1:], `"' `))
	isLogin := namesCredential(last) || slices.ContainsFunc(loginEndings, func(end string) bool { return strings.HasSuffix(last, end) })
	isSwitch := value == "true" || value == "false"
	value, isClean := withoutCredential(value)
	// Only npm takes a setting that Yarn would refuse as unknown, such as a licence for an install script.
	mayBeKey := separator == "=" && isRandom(value) && !strings.ContainsAny(value, "/.")
	name, _ = withoutCredential(name)
	switch {
	case isSwitch, !isLogin && isClean && !mayBeKey:
		return indent + name + separator + value, nil
	case !isYAML:
		return "", nil
	case strings.Contains(value, "://") || strings.Contains(value, "{ "):
		return "", errEntangled
	}
	// Yarn refuses a scope that is left with no settings.
	return indent + name + separator + `""`, nil
}
