//go:build linux

package gitview

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
)

// A reader has the host's git read a store's objects. That git runs outside the
// sandbox, so it gets an empty repository of its own, and none of the store's settings.
type reader struct {
	ctx                  context.Context
	git, gitDir, objects string
	// contents is started when it is first needed, and serves the whole survey.
	contents *catFile
}

func (s *store) newReader() (*reader, error) {
	r := &reader{ctx: s.view.Context, objects: s.dir + "/objects", gitDir: s.folder() + "/reader"}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/bin") {
		// A version manager's shim leads to a program of another name.
		program, err := filepath.EvalSymlinks(filepath.Join(dir, "git"))
		if r.git == "" && err == nil && filepath.IsAbs(program) && path.Base(program) == "git" && s.view.Installed(program) {
			r.git = program
		}
	}
	if r.git == "" {
		return nil, errors.New("git is not installed")
	}
	config := ""
	if s.hash == sha256.Size {
		config = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	err := os.MkdirAll(r.gitDir+"/refs", 0o700)
	// Another run's git may be reading them.
	for name, text := range map[string]string{"/HEAD": "ref: refs/heads/none\n", "/config": config} {
		if now, absent := os.ReadFile(r.gitDir + name); err == nil && (absent != nil || string(now) != text) {
			err = atomicfile.Write(r.gitDir+name, []byte(text), 0o600)
		}
	}
	return r, err
}

func (r *reader) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.ctx, r.git, args...)
	cmd.Dir, cmd.Env = r.gitDir, []string{"GIT_DIR=" + r.gitDir, "GIT_OBJECT_DIRECTORY=" + r.objects, "GIT_CONFIG_NOSYSTEM=1"}
	return cmd
}

func (r *reader) close() {
	if r.contents != nil {
		r.contents.end()
	}
}

// describe calls visit with the kind and size of each object. One that cannot be read has no kind that git knows.
func (r *reader) describe(objects []string, visit func(id, kind string, size int)) error {
	c, err := r.start("--buffer", "--batch-check=%(objecttype) %(objectsize)")
	if err != nil {
		return err
	}
	defer c.end()
	return c.ask(objects, true, func(i int, line string) error {
		kind, digits, _ := strings.Cut(line, " ")
		size, _ := strconv.Atoi(digits) // for one that is missing, it is that word
		visit(objects[i], kind, size)
		return nil
	})
}

// maxObject is the most bytes that are read of one commit, tree or pointer.
const maxObject = 1 << 26

// read calls visit with the place of each object that the store has. A shallow or partial clone lacks some.
func (r *reader) read(objects []string, visit func(i int, content []byte)) (err error) {
	if len(objects) == 0 {
		return nil
	}
	if r.contents == nil {
		if r.contents, err = r.start("--batch=%(objectsize)"); err != nil {
			return err
		}
	}
	var content []byte
	return r.contents.ask(objects, false, func(i int, line string) error {
		if strings.HasSuffix(line, " missing") {
			return nil
		}
		size, err := strconv.Atoi(line)
		if err != nil {
			return err
		}
		content = slices.Grow(content[:0], min(size, maxObject))[:min(size, maxObject)]
		if _, err := io.ReadFull(r.contents.out, content); err != nil {
			return err
		}
		visit(i, content)
		_, err = r.contents.out.Discard(size - len(content) + len("\n"))
		return err
	})
}

// A catFile is a running `git cat-file`, which answers each id with a line, in order.
type catFile struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
}

func (r *reader) start(options ...string) (*catFile, error) {
	c := &catFile{cmd: r.command(append([]string{"cat-file"}, options...)...)}
	c.cmd.Stderr = &c.stderr
	in, inErr := c.cmd.StdinPipe()
	out, outErr := c.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	c.in, c.out = in, bufio.NewReaderSize(out, 1<<16)
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	return c, nil
}

// ask calls answer with the first line about each object. isLast says that nothing more will be asked.
func (c *catFile) ask(objects []string, isLast bool, answer func(i int, line string) error) (err error) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		// A failure to write shows as an answer that does not come.
		in := bufio.NewWriterSize(c.in, 1<<16)
		for _, id := range objects {
			_, _ = in.Write(append(hex.AppendEncode(in.AvailableBuffer(), []byte(id)), '\n'))
		}
		_ = in.Flush()
		if isLast {
			_ = c.in.Close()
		}
	}()
	for i := 0; i < len(objects) && err == nil; i++ {
		var line string
		if line, err = c.out.ReadString('\n'); err == nil {
			err = answer(i, strings.TrimSuffix(line, "\n"))
		}
	}
	if err != nil {
		c.end()
		err = fmt.Errorf("git cat-file: %w: %s; run `git fsck` outside the sandbox", err, bytes.TrimSpace(c.stderr.Bytes()))
	}
	<-written
	return err
}

func (c *catFile) end() {
	// It only reads, and has said all that was wanted.
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}
