package diff

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/git"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Only git's plumbing is used: it reads objects as they are stored, and touches
// no checkout, index, filter or hook.

// treeOf returns the tree that a revision names. It is "" for the HEAD of a
// repository with no commit yet.
func treeOf(top, rev string) (string, error) {
	object, err := git.Output(top, "rev-parse", "--verify", "--quiet", "--end-of-options", rev)
	if err == nil && !strings.HasPrefix(object, "^") {
		if tree, err := git.Output(top, "rev-parse", "--verify", "--quiet", object+"^{tree}"); err == nil {
			return tree, nil
		}
	}
	if _, unborn := git.Output(top, "symbolic-ref", "--quiet", "HEAD"); rev == "HEAD" && err != nil && unborn == nil {
		return "", nil
	}
	return "", fmt.Errorf("git knows no revision %q; name one commit, branch or tag, and in a shallow clone fetch it first", rev)
}

// extraction copies a tree's folders, links and some of its files.
type extraction struct {
	// original is the checkout, and copy the folder that stands in for it.
	original, copy string
	wanted         func(name string) bool
	// borrowed names the files that may be taken from the checkout.
	borrowed []string
	// links names the links that were made.
	links []string
}

type blob struct {
	object, name string
	link         bool
}

// mayBeFound reports whether a load can read a file that nothing names.
func mayBeFound(name string) bool {
	return slices.Contains([]string{".gitignore", "RBAC.md", "SOUL.md", "SKILL.md", project.WorldName, project.PolicyName}, path.Base(name))
}

// mayBeInput reports whether a load is likely to read a file.
func mayBeInput(name string) bool {
	return mayBeFound(name) || strings.HasSuffix(name, ".umw") || strings.HasSuffix(name, ".world.yml")
}

// run extracts a tree of the repository at the folder sub. An os.Root keeps a
// malformed tree from writing elsewhere.
func (x *extraction) run(root *os.Root, sub, tree string) error {
	repository := filepath.Join(x.original, filepath.FromSlash(sub))
	listing, err := git.Output(repository, "ls-tree", "-r", "-t", "-z", "--full-tree", tree)
	if err != nil {
		return err
	}
	var blobs []blob
	for entry := range strings.SplitSeq(listing, "\x00") {
		head, name, _ := strings.Cut(entry, "\t")
		fields := strings.Fields(head)
		if len(fields) != 3 || !filepath.IsLocal(name) || slices.Contains(strings.Split(name, "/"), ".git") {
			continue
		}
		switch name = path.Join(sub, name); {
		case fields[1] != "blob":
			err = root.MkdirAll(name, 0o700)
		case fields[0] == "120000" || x.wanted(name):
			blobs = append(blobs, blob{fields[2], name, fields[0] == "120000"})
		}
		// A submodule that is not checked out is an empty folder on both sides.
		if _, absent := os.Lstat(filepath.Join(x.original, name, ".git")); fields[1] == "commit" && err == nil && absent == nil {
			if err = x.run(root, name, fields[2]); err != nil {
				err = fmt.Errorf("the submodule %s lacks the commit %s; fetch it there: %w", name, fields[2], err)
			}
		}
		if err != nil {
			return err
		}
	}
	return x.write(root, repository, blobs)
}

func (x *extraction) write(root *os.Root, repository string, blobs []blob) error {
	var objects strings.Builder
	for _, b := range blobs {
		objects.WriteString(b.object + "\n")
	}
	cmd := git.Command(repository, "cat-file", "--batch")
	cmd.Stdin = strings.NewReader(objects.String())
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	reader := bufio.NewReader(pipe)
	for _, b := range blobs {
		if err = x.one(root, reader, b); err != nil {
			err = fmt.Errorf("%s: %w", b.name, err)
			break
		}
	}
	return errors.Join(err, pipe.Close(), cmd.Wait())
}

func (x *extraction) one(root *os.Root, reader *bufio.Reader, b blob) error {
	head, err := reader.ReadString('\n')
	if err != nil {
		return err
	}
	size, err := strconv.Atoi(strings.TrimSpace(head[strings.LastIndexByte(head, ' ')+1:]))
	if err != nil {
		return fmt.Errorf("git has no object %s", b.object)
	}
	// One byte past the limit is enough for a load to refuse the file.
	data := make([]byte, min(size, snapshot.MaxSize+1))
	if _, err = io.ReadFull(reader, data); err == nil {
		_, err = reader.Discard(size - len(data) + 1)
	}
	switch {
	case err != nil:
		return err
	case !b.link:
		return root.WriteFile(b.name, data, 0o600)
	}
	// A link into the checkout must lead into the copy, and one out of it stay out.
	target := filepath.FromSlash(string(data))
	if rel, inside := worldpath.Rel(x.original, target); inside && filepath.IsAbs(target) {
		target = filepath.Join(x.copy, rel)
	} else if !filepath.IsAbs(target) && !filepath.IsLocal(filepath.Join(filepath.Dir(b.name), target)) {
		target = filepath.Join(x.original, filepath.Dir(b.name), target)
	}
	x.links = append(x.links, b.name)
	// Where links cannot be made, git too writes them as files.
	if root.Symlink(target, b.name) != nil {
		return root.WriteFile(b.name, data, 0o600)
	}
	return nil
}

// borrow copies from the checkout the files that git ignores, such as a policy
// that a package manager installed. No revision can hold them.
func (x *extraction) borrow(root *os.Root, names []string) error {
	for _, name := range names {
		if _, err := root.Lstat(name); err == nil || mayBeFound(name) {
			continue
		}
		if _, tracked := git.Output(x.original, "check-ignore", "--quiet", "--", "./"+name); tracked != nil {
			continue
		}
		data, err := os.ReadFile(filepath.Join(x.original, name))
		if err == nil {
			err = errors.Join(root.MkdirAll(path.Dir(name), 0o700), root.WriteFile(name, data, 0o600))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// surround links what lies around the checkout to the same places around the
// copy, for a policy that imports a file from outside its repository.
func (x *extraction) surround() {
	for actual, mirror := x.original, x.copy; actual != filepath.Dir(actual); actual, mirror = filepath.Dir(actual), filepath.Dir(mirror) {
		// What cannot be listed or linked shows as a missing import.
		entries, _ := os.ReadDir(filepath.Dir(actual))
		for _, e := range entries {
			_ = os.Symlink(filepath.Join(filepath.Dir(actual), e.Name()), filepath.Join(filepath.Dir(mirror), e.Name()))
		}
	}
}
