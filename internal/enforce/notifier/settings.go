package notifier

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const maxSettings = 64 << 10

// settings are one notify.yml.
type settings struct {
	Command []string          `yaml:"command"`
	Webhook string            `yaml:"webhook"`
	Headers map[string]string `yaml:"headers"`

	file string
}

func (s *settings) folder() string { return filepath.Dir(s.file) }

// Files returns the settings that are there. XDG_CONFIG_HOME adds no folder, since a
// repository can set a hook's variables, and these files start programs.
func Files() []string {
	folders := []string{userconfig.Organisation()}
	if home, err := os.UserHomeDir(); err == nil {
		folders = append(folders, userconfig.InHome(home))
	}
	return userconfig.Find(folders, userconfig.NotifyName)
}

// Check reports what is wrong with the settings, for calls in a project.
func Check(project string) (err error) {
	for _, file := range Files() {
		_, fault := load(file, project)
		err = errors.Join(err, fault)
	}
	return err
}

// load reads a file, unless the project or its agent could have written it.
func load(file, project string) (*settings, error) {
	if project != "" {
		project = worldpath.Top(realPath(project))
	}
	if err := checkPlace(file, project); err != nil {
		return nil, fmt.Errorf("%s is not used: %w", file, err)
	}
	source, _, err := textfile.Read(file, file, maxSettings)
	if err != nil {
		return nil, err
	}
	s, err := parse(source.Text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	s.file = file
	if err := s.checkCommand(project); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}

func checkPlace(file, project string) error {
	info, err := os.Lstat(file)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		// Only the folder is guarded against agents, and not what a link in it leads to.
		return errors.New("it must be a file and no link; put the file itself there, or link the whole folder")
	case info.Mode()&0o002 != 0 && runtime.GOOS != "windows":
		return errors.New("any user can change it; run `chmod 600` on it")
	}
	folder := filepath.Dir(file)
	if folder == userconfig.Organisation() || folder == userconfig.InHome(accountHome()) {
		return nil
	}
	// HOME is not the account's own, so a repository's settings may have chosen it.
	actual := realPath(folder)
	inCheckout := worldpath.Top(actual) != actual
	if !filepath.IsAbs(folder) || inCheckout || (project != "" && worldpath.Within(actual, project)) {
		return errors.New("$HOME leads into a project, whose files must not choose what is run; set HOME to your own home folder")
	}
	return nil
}

// accountHome returns the home folder as the system has it, whatever HOME says.
func accountHome() string {
	account, err := user.Current()
	if err == nil {
		// Current falls back on HOME, and this does not.
		account, err = user.LookupId(account.Uid)
	}
	if err != nil {
		return string(filepath.Separator)
	}
	return account.HomeDir
}

// realPath follows links as far as they lead.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	end, _ := worldpath.Resolve(path, true, false)
	return end.Path
}

func parse(text string) (*settings, error) {
	const forms = "write `command: [PROGRAM, WORD…]`, `webhook: URL` or both, and any `headers: {NAME: VALUE}` for the webhook"
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	var s settings
	err := decoder.Decode(&s)
	if errors.Is(err, io.EOF) {
		return &s, nil // all of it is commented out
	}
	if err != nil {
		// The library's message may quote a value, which may be a secret.
		line := regexp.MustCompile(`line \d+`).FindString(err.Error())
		return nil, fmt.Errorf("%s cannot be read; %s", cmp.Or(line, "it"), forms)
	}
	var second yaml.Node
	if !errors.Is(decoder.Decode(&second), io.EOF) {
		return nil, errors.New("it has a second document; take out the `---`")
	}
	address, err := url.Parse(s.Webhook)
	isWebAddress := err == nil && address.Host != "" && (address.Scheme == "https" || address.Scheme == "http")
	switch {
	case s.Webhook != "" && !isWebAddress:
		return nil, errors.New("the webhook must be a URL that starts with https:// or http://")
	case s.Webhook == "" && (len(s.Command) == 0 || len(s.Headers) > 0):
		return nil, errors.New(forms)
	}
	return &s, nil
}

// checkCommand finds the program, and refuses a command that an agent could change.
func (s *settings) checkCommand(project string) error {
	if len(s.Command) == 0 {
		return nil
	}
	program, err := s.findProgram(s.Command[0])
	if err != nil {
		return err
	}
	s.Command[0] = program
	for _, word := range s.Command {
		// Any word may be a script's path.
		path := realPath(worldpath.Join(s.folder(), word))
		isGuarded := worldpath.Within(path, realPath(s.folder()))
		// A service's root may be the whole disk, where its tools decide what can be written.
		isWholeDisk := filepath.Dir(project) == project
		if project != "" && worldpath.Within(path, project) && !isGuarded && !isWholeDisk {
			return fmt.Errorf("%s lies in the project, where an agent could change it; move it to %s", word, s.folder())
		}
	}
	return nil
}

// findProgram never asks PATH, which may have folders that an agent can write.
func (s *settings) findProgram(name string) (string, error) {
	if filepath.IsAbs(name) {
		return name, nil
	}
	for _, folder := range append([]string{s.folder()}, filepath.SplitList(systemPath())...) {
		if found, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("there is no program %q in %s or in the system's own folders; give its whole path", name, s.folder())
}
