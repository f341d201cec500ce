package checkout

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/project/git"
)

// Read calls take with the stored content of each entry. For a link that is its target.
func (r *Repository) Read(entries []Entry, take func(Entry, []byte) error) error {
	byHolder := map[string][]Entry{}
	for _, e := range entries {
		byHolder[e.In] = append(byHolder[e.In], e)
	}
	for in, held := range byHolder {
		if err := readObjects(r.path(in), held, take); err != nil {
			return err
		}
	}
	return nil
}

func readObjects(dir string, entries []Entry, take func(Entry, []byte) error) error {
	var objects strings.Builder
	for _, e := range entries {
		objects.WriteString(e.Object + "\n")
	}
	cmd := git.Command(dir, "cat-file", "--batch")
	cmd.Stdin = strings.NewReader(objects.String())
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	reader := bufio.NewReader(pipe)
	for _, e := range entries {
		var data []byte
		if data, err = readObject(reader); err == nil {
			err = take(e, data)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", e.Name, err)
			break
		}
	}
	return errors.Join(err, pipe.Close(), cmd.Wait())
}

func readObject(reader *bufio.Reader) ([]byte, error) {
	head, err := reader.ReadString('\n')
	if err != nil {
		return nil, err
	}
	size, err := strconv.Atoi(strings.TrimSpace(head[strings.LastIndexByte(head, ' ')+1:]))
	if err != nil {
		return nil, errors.New("git does not have its content")
	}
	// One byte past the limit is enough for a load to refuse the file.
	data := make([]byte, min(size, snapshot.MaxSize+1))
	if _, err = io.ReadFull(reader, data); err == nil {
		_, err = reader.Discard(size - len(data) + 1)
	}
	return data, err
}
