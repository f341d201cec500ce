package toolchain

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/login"
)

// passed are the variables that choose a toolchain or change what it builds.
// They are named in full, since CONDA_TOKEN and its like share their prefixes.
const passed = `
	CC CXX AR LD CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
	GOROOT GOPATH GOFLAGS GOTOOLCHAIN GOOS GOARCH GOAMD64 GOARM64 GOEXPERIMENT GO111MODULE GOWORK
	GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB CGO_ENABLED CGO_CFLAGS CGO_CXXFLAGS CGO_CPPFLAGS CGO_LDFLAGS
	RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS RUST_BACKTRACE
	VIRTUAL_ENV PYTHONPATH PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED PYENV_ROOT PYENV_VERSION CONDA_PREFIX CONDA_DEFAULT_ENV
	UV_PYTHON UV_PYTHON_INSTALL_DIR PIP_INDEX_URL UV_DEFAULT_INDEX
	NVM_DIR NVM_BIN NODE_PATH VOLTA_HOME NODENV_ROOT NODENV_VERSION PNPM_HOME
	JAVA_HOME M2_HOME MAVEN_HOME GRADLE_HOME DOTNET_ROOT
	RBENV_ROOT RBENV_VERSION GEM_HOME GEM_PATH
	ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR MISE_ENV HOMEBREW_PREFIX HOMEBREW_CELLAR XDG_DATA_HOME
	NIX_LD NIX_LD_LIBRARY_PATH NIX_CC NIX_BINTOOLS NIX_CFLAGS_COMPILE NIX_LDFLAGS LOCALE_ARCHIVE
	GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL`

func (f *finder) passVariables() {
	for name := range strings.FieldsSeq(passed) {
		value, set := f.host[name]
		if value, isClean := withoutCredential(value); set && isClean {
			f.env[name] = value
		}
	}
	// These pin a version for one shell, such as ASDF_NODEJS_VERSION.
	for name, value := range f.host {
		if strings.HasSuffix(name, "_VERSION") && matchesAny("ASDF_* MISE_*", name) {
			f.env[name] = value
		}
	}
	// Inside, the data folder is private like the rest of the home folder, so the
	// managers that keep their toolchains in a moved one are told where those are.
	if data, moved := f.env["XDG_DATA_HOME"]; moved {
		delete(f.env, "XDG_DATA_HOME")
		for name, folder := range map[string]string{"MISE_DATA_DIR": "/mise", "UV_PYTHON_INSTALL_DIR": "/uv/python"} {
			if f.env[name] == "" && f.exists(data+folder) {
				f.env[name] = data + folder
			}
		}
	}
}

// credentialWords are what a setting that holds a credential is called.
var credentialWords = []string{"token", "password", "passwd", "secret", "credential", "authorization", "_auth", "apikey", "api_key", "api-key", "bearer"}

func namesCredential(text string) bool {
	lower := strings.ToLower(text)
	return slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(lower, word) })
}

// withheld stands in a URL's path for a key.
const withheld = "withheld"

// withoutCredential returns a value whose URLs have lost their logins, and the keys that some
// registries put in the path. Were such a setting left out, its tool would turn to the public
// registry. It is not clean if the rest names a credential.
func withoutCredential(value string) (cleaned string, isClean bool) {
	cleaned = login.ReplaceURLs(value, func(u *login.URL) {
		u.DropLogin()
		words, followsName := strings.Split(u.Rest, "/"), false
		for i, word := range words {
			if isRandom(word) || (followsName && word != "") {
				// In a list such as GOPROXY, the next URL's scheme follows.
				words[i] = withheld + word[strings.IndexAny(word+",", ",|"):]
			}
			followsName = namesCredential(word)
		}
		u.Rest = strings.Join(words, "/")
	})
	return cleaned, !namesCredential(withoutURLs(cleaned))
}

func withoutURLs(text string) string {
	return login.ReplaceURLs(text, func(u *login.URL) { *u = login.URL{} })
}

// holdsCredential reports whether a setting may hold a credential.
func holdsCredential(text string) bool {
	cleaned, isClean := withoutCredential(text)
	return !isClean || cleaned != text
}

// minRandomWord is the length from which letters mixed with digits are taken for a key.
const minRandomWord = 16

func isRandom(word string) bool {
	return len(word) >= minRandomWord && strings.ContainsAny(word, "0123456789")
}
