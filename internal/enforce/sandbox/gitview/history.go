//go:build linux

package gitview

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// findVersions records the hidden files of the commits among some objects. It takes
// every commit, also one that no branch leads to, since git prints those too. To stay
// quick, it looks only in the folders that hold, or lead to, a known hidden file.
func (s *store) findVersions(objects []string) error {
	wanted := map[string]bool{}
	for name := range s.record.Files {
		for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
			wanted[dir] = true
		}
	}
	r, err := s.newReader()
	if err != nil {
		return err
	}
	defer os.RemoveAll(r.gitDir)
	commits, err := r.commitsAmong(objects)
	if err != nil {
		return err
	}
	// level has the folders that each tree of one depth stands for.
	level := map[string][]string{}
	err = r.read(commits, func(_ string, content []byte) {
		line, _, _ := bytes.Cut(content, []byte("\n"))
		if id, err := hex.DecodeString(strings.TrimPrefix(string(line), "tree ")); err == nil {
			level[string(id)] = []string{""}
		}
	})
	// hidden remembers the answer for each path, since most recur in every commit.
	hidden, versions := map[string]bool{}, map[string][]string{}
	for err == nil && len(level) > 0 {
		next := map[string][]string{}
		err = r.read(slices.Collect(maps.Keys(level)), func(tree string, content []byte) {
			for _, dir := range level[tree] {
				s.walkTree(content, func(mode, base, id []byte) {
					name := dir + string(base)
					if string(mode) == "40000" {
						if wanted[name] {
							note(next, string(id), name+"/")
						}
						return
					}
					if _, known := hidden[name]; !known {
						hidden[name] = s.hides(name)
					}
					if hidden[name] && string(mode) != "160000" {
						note(versions, string(id), name)
					}
				})
			}
		})
		level = next
	}
	if err != nil {
		return err
	}
	return s.recordVersions(r, versions)
}

func note(names map[string][]string, id, name string) {
	if !slices.Contains(names[id], name) {
		names[id] = append(names[id], name)
	}
}

// walkTree calls visit for each entry of a tree object.
func (s *store) walkTree(content []byte, visit func(mode, name, id []byte)) {
	for {
		head, rest, ok := bytes.Cut(content, []byte{0})
		if !ok || len(rest) < int(s.hash) {
			return
		}
		mode, name, _ := bytes.Cut(head, []byte(" "))
		visit(mode, name, rest[:s.hash])
		content = rest[s.hash:]
	}
}

// recordVersions records blobs by their paths, and the large files for which some of them stand.
func (s *store) recordVersions(r *reader, versions map[string][]string) error {
	for id, names := range versions {
		for _, name := range names {
			s.record.add(name, id)
		}
	}
	if !s.holds("lfs") {
		return nil
	}
	return r.read(slices.Collect(maps.Keys(versions)), func(id string, content []byte) {
		_, rest, isPointer := bytes.Cut(content, []byte("\noid sha256:"))
		large, err := hex.DecodeString(string(rest[:min(len(rest), 2*sha256.Size)]))
		for _, name := range versions[id] {
			if isPointer && err == nil {
				s.record.add(name, string(large))
			}
		}
	})
}

// A reader has the host's git read a store's objects. That git runs outside the
// sandbox, so it gets an empty repository of its own, and none of the store's settings.
type reader struct{ git, gitDir, objects string }

func (s *store) newReader() (*reader, error) {
	r := &reader{objects: s.dir + "/objects"}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/bin") {
		program, err := filepath.EvalSymlinks(filepath.Join(dir, "git"))
		if r.git == "" && err == nil && filepath.IsAbs(program) && s.view.Installed(program) {
			r.git = program
		}
	}
	if r.git == "" {
		return nil, errors.New("git is not installed")
	}
	err := os.MkdirAll(s.view.State, 0o700)
	if err == nil {
		r.gitDir, err = os.MkdirTemp(s.view.State, "reader")
	}
	if err != nil {
		return nil, err
	}
	config := ""
	if s.hash == sha256.Size {
		config = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	return r, errors.Join(
		os.Mkdir(r.gitDir+"/refs", 0o700),
		os.WriteFile(r.gitDir+"/HEAD", []byte("ref: refs/heads/none\n"), 0o600),
		os.WriteFile(r.gitDir+"/config", []byte(config), 0o600),
	)
}

func (r *reader) commitsAmong(objects []string) (commits []string, err error) {
	err = r.batch("--batch-check=%(objecttype)", objects, func(id, line string, _ *bufio.Reader) error {
		if line == "commit" {
			commits = append(commits, id)
		}
		return nil
	})
	return commits, err
}

// maxObject is the most bytes that are read of one commit, tree or pointer.
const maxObject = 1 << 26

// read calls visit with each object that the store has. A shallow or partial clone lacks some.
func (r *reader) read(objects []string, visit func(id string, content []byte)) error {
	var content []byte
	return r.batch("--batch=%(objectsize)", objects, func(id, line string, out *bufio.Reader) error {
		if strings.HasSuffix(line, " missing") {
			return nil
		}
		size, err := strconv.Atoi(line)
		if err != nil {
			return err
		}
		content = slices.Grow(content[:0], min(size, maxObject))[:min(size, maxObject)]
		if _, err := io.ReadFull(out, content); err != nil {
			return err
		}
		visit(id, content)
		_, err = out.Discard(size - len(content) + len("\n"))
		return err
	})
}

// batch runs `git cat-file`, which answers each id with a line, in order.
func (r *reader) batch(mode string, objects []string, answer func(id, line string, out *bufio.Reader) error) error {
	if len(objects) == 0 {
		return nil
	}
	var ids []byte
	for _, id := range objects {
		ids = append(hex.AppendEncode(ids, []byte(id)), '\n')
	}
	var stderr bytes.Buffer
	cmd := exec.Command(r.git, "cat-file", "--buffer", mode)
	cmd.Env = []string{"GIT_DIR=" + r.gitDir, "GIT_OBJECT_DIRECTORY=" + r.objects, "GIT_CONFIG_NOSYSTEM=1"}
	cmd.Dir, cmd.Stdin, cmd.Stderr = r.gitDir, bytes.NewReader(ids), &stderr
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	out := bufio.NewReaderSize(pipe, 1<<16)
	for _, id := range objects {
		var line string
		if line, err = out.ReadString('\n'); err == nil {
			err = answer(id, strings.TrimSuffix(line, "\n"), out)
		}
		if err != nil {
			break
		}
	}
	if err = errors.Join(err, pipe.Close(), cmd.Wait()); err != nil {
		return fmt.Errorf("git cat-file: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}
