// Package reformat applies [cssparse.Format], or some edits, to files, and keeps
// their encoding and their mode.
package reformat

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

// Expand replaces each folder by the policy files beneath it.
func Expand(paths []string) ([]string, error) {
	var files []string
	for _, root := range paths {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			files = append(files, root)
			continue
		}
		err := filepath.WalkDir(root+string(filepath.Separator), func(path string, e fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case e.IsDir() && e.Name() == ".git":
				return fs.SkipDir
			case e.Type().IsRegular() && strings.HasSuffix(path, ".umw"):
				files = append(files, path)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// File reports whether a file's layout differs from the standard one, and mends
// it if write is set. A file with syntax errors is left as it is.
func File(path string, write bool) (differs bool, diags diag.List, err error) {
	return rewrite(path, write, func(source *diag.Source) (string, diag.List) {
		tidy, diags := cssparse.Format(source)
		// Line endings are git's to convert. Under autocrlf, a line that a program
		// added has another ending than the rest, and the commit has neither.
		if strings.ReplaceAll(tidy, "\r\n", "\n") == strings.ReplaceAll(source.Text, "\r\n", "\n") {
			return source.Text, diags
		}
		return tidy, diags
	})
}

// Edit applies edits, which are in order and do not overlap, to the file that a source was read from.
func Edit(path string, read *diag.Source, edits []diag.Edit) error {
	_, diags, err := rewrite(path, true, func(source *diag.Source) (string, diag.List) {
		if source.Text != read.Text {
			return source.Text, diag.List{{Message: "it changed after it was read; try again"}}
		}
		var text strings.Builder
		done := 0
		for _, e := range edits {
			text.WriteString(read.Text[done:e.Span.Start] + e.Text)
			done = e.Span.End
		}
		return text.String() + read.Text[done:], nil
	})
	if err == nil && diags.HasErrors() {
		return fmt.Errorf("cannot fix %s: %s", path, diags[0].Message)
	}
	return err
}

func rewrite(path string, write bool, change func(*diag.Source) (string, diag.List)) (differs bool, diags diag.List, err error) {
	raw, err := textfile.Bytes(path, cssparse.MaxSize)
	if err != nil {
		return false, nil, err
	}
	codec := encodingOf(raw)
	text, err := codec.NewDecoder().String(string(raw))
	if err != nil {
		return false, nil, err
	}
	source := &diag.Source{Name: filepath.ToSlash(path), Text: text}
	// Decoding replaces what is malformed, and writing that back would lose it.
	if back, err := codec.NewEncoder().String(text); text != "" && (err != nil || back != string(raw)) {
		diags.Errorf(diag.Span{Source: source}, "the file is not valid in the encoding that its first bytes name").Helpf("save it as UTF-8")
		return false, diags, nil //nolint:nilerr // it is reported as a diagnostic
	}
	tidy, diags := change(source)
	if tidy == text || !write {
		return tidy != text, diags, nil
	}
	if raw, err = codec.NewEncoder().Bytes([]byte(tidy)); err != nil {
		return true, nil, err
	}
	return true, nil, atomicfile.Write(path, raw, 0o644)
}

// encodingOf returns the encoding that a byte order mark names.
func encodingOf(raw []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(raw, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(raw, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(raw, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return encoding.Nop
}
