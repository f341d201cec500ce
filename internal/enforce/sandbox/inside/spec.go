//go:build linux && (amd64 || arm64)

package inside

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
)

// Spec says what to start.
type Spec struct {
	Program, Dir string
	Argv, Env    []string
	Umask        int
	// Filter is a seccomp program.
	Filter []byte
}

// Encode returns the filter after its length, and then the rest as strings that
// end in NUL, as the kernel takes them. So one that holds a NUL is an error.
func (s *Spec) Encode() ([]byte, error) {
	data := append(binary.NativeEndian.AppendUint32(nil, uint32(len(s.Filter))), s.Filter...)
	for _, list := range [][]string{{s.Program, s.Dir, strconv.Itoa(s.Umask), strconv.Itoa(len(s.Argv))}, s.Argv, s.Env} {
		for _, text := range list {
			if strings.IndexByte(text, 0) >= 0 {
				return nil, errors.New("an argument or a variable holds a NUL")
			}
			data = append(append(data, text...), 0)
		}
	}
	return data, nil
}

func decode(data []byte) (*Spec, error) {
	malformed := errors.New("the supervisor's plan is malformed")
	if len(data) < 4 || !bytes.HasSuffix(data, []byte{0}) {
		return nil, malformed
	}
	size, data := int(binary.NativeEndian.Uint32(data)), data[4:]
	if size == 0 || size >= len(data) {
		return nil, malformed
	}
	const fixed = 4
	words := strings.Split(string(data[size:len(data)-1]), "\x00")
	if len(words) < fixed {
		return nil, malformed
	}
	umask, badUmask := strconv.Atoi(words[2])
	count, badCount := strconv.Atoi(words[3])
	rest := words[fixed:]
	if badUmask != nil || badCount != nil || count < 0 || count > len(rest) {
		return nil, malformed
	}
	return &Spec{Program: words[0], Dir: words[1], Umask: umask, Argv: rest[:count], Env: rest[count:], Filter: data[:size]}, nil
}
