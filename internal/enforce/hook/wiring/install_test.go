package wiring

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func tree(t *testing.T, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		text, _ := os.ReadFile(path) // a folder has none
		files[path] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// roundTrip installs twice, uninstalls, and wants every byte and folder as it was.
func roundTrip(t *testing.T, h *harness.Harness, files map[string]string) {
	t.Helper()
	root := testkit.Tree(t, files)
	before, path := tree(t, root), SettingsFile(h, root)
	for _, flags := range [][]string{{"--mode", "it's"}, {"--sandbox"}} {
		if changed, err := Install(path, Plan{Harness: h, Program: "umwelt", Flags: flags, Prompts: true}); err != nil || !changed {
			t.Fatalf("install: %v, %v", changed, err)
		}
		if changed, err := Install(path, Plan{Harness: h, Program: "umwelt"}); err != nil || changed {
			t.Fatalf("a second install: %v, %v", changed, err)
		}
	}
	for _, want := range []bool{true, false} {
		if removed, err := Uninstall(path, h); err != nil || removed != want {
			t.Fatalf("uninstall: %v, %v", removed, err)
		}
	}
	if diff := cmp.Diff(before, tree(t, root)); diff != "" {
		t.Errorf("%s: %s", h, diff)
	}
}

func TestUninstallRestoresEveryByte(t *testing.T) {
	const other = `{"hooks": [{"type": "command", "command": "echo umwelt hook"}]}`
	for _, h := range harness.Hooked() {
		roundTrip(t, h, map[string]string{"a": ""})
		roundTrip(t, h, map[string]string{filepath.Dir(h.Settings.File) + "/mine": ""})
		if h.Settings.Form == harness.Plugin {
			continue
		}
		head := `"description": "x"`
		if h.Settings.Version != "" {
			head = `"version": 1`
		}
		texts := []string{
			"{}", "{}\n", `{"description":"x"}`, `{HEAD, "hooks": {}}`, `{HEAD, "hooks": {"EVENT": []}}`,
			"{\r\n\tHEAD,\r\n\t\"hooks\": {\r\n\t\t\"EVENT\": [\r\n\t\t\t" + other + "\r\n\t\t]\r\n\t}\r\n}\r\n",
			"{\n  \"hooks\": { \"Stop\": [ " + other + " ] } ,\n  HEAD \n}",
		}
		if h.Settings.TakesByteOrderMark {
			texts = append(texts, "\ufeff{HEAD}\r\n")
		}
		if !h.Settings.PlainJSON {
			texts = append(texts, "// mine\n{\n  HEAD, // why\n}\n", "{\n  // nothing yet\n}\n", "{\"hooks\": {\"EVENT\": ["+other+", /* a */ ] // b\n}}")
		}
		for _, text := range texts {
			roundTrip(t, h, map[string]string{h.Settings.File: strings.NewReplacer("HEAD", head, "EVENT", h.Protocol.ToolEvent()).Replace(text)})
		}
	}
}

func TestATeammateWithoutTheProgramIsToldHowToGetIt(t *testing.T) {
	shells := map[string][]string{"sh": {"-c"}, "pwsh": {"-NoProfile", "-NonInteractive", "-Command"}}
	for name, flags := range shells {
		t.Run(name, func(t *testing.T) {
			shell := testkit.Need(t, name)
			for _, h := range harness.Hooked() {
				one := dressed(h, "/no/umwelt hook "+h.Name)
				command := map[string]string{"sh": one.line(), "pwsh": one.PowerShell}[name]
				if command == "" || h.Settings.Form == harness.Plugin || one.FailClosed {
					continue
				}
				cmd := exec.Command(shell, append(flags, command)...)
				cmd.Env = quietPowerShell(t)
				output, _ := cmd.CombinedOutput()
				if cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), ifMissing(h)) {
					t.Errorf("%s: status %d, with %s", h, cmd.ProcessState.ExitCode(), output)
				}
			}
		})
	}
}

func quietPowerShell(t *testing.T) []string {
	return []string{"HOME=" + t.TempDir(), "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1"}
}

// Cursor puts the one command into sh, or on Windows into a pipeline of PowerShell 5.1.
func TestCursorsCommandRunsInBothShells(t *testing.T) {
	cursor, _ := harness.Find("cursor")
	program := filepath.Join(t.TempDir(), "umwelt")
	if err := os.WriteFile(program, []byte("#!/bin/sh\nread -r event; printf '%s|' \"$event\" \"$@\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	command := dressed(cursor, harness.Quote(program, "hook", "cursor", "--mode", "a b")).Command
	if strings.Contains(command, "||") || strings.Contains(command, "&&") {
		t.Errorf("PowerShell 5.1 cannot read %s", command)
	}
	for _, argv := range [][]string{
		{"sh", "-c", "echo event | " + command},
		{"pwsh", "-NoProfile", "-NonInteractive", "-Command", "'event' | & { $input | " + command + " }"},
	} {
		cmd := exec.Command(testkit.Need(t, argv[0]), argv[1:]...)
		cmd.Env = quietPowerShell(t)
		output, err := cmd.CombinedOutput()
		if want := "event|hook|cursor|--mode|a b|--if-missing|" + ifMissing(cursor) + "|"; err != nil || strings.TrimSpace(string(output)) != want {
			t.Errorf("%s: %v, %s", argv[0], err, output)
		}
	}
}

func FuzzWords(f *testing.F) {
	f.Add("it's", `a "b" \c`)
	f.Fuzz(func(t *testing.T, a, b string) {
		want := []string{strings.ToValidUTF8(a, ""), strings.ToValidUTF8(b, "")}
		if diff := cmp.Diff(want, wordsOf(harness.Quote(want...))); diff != "" {
			t.Error(diff)
		}
		undressed(a + b)
	})
}
