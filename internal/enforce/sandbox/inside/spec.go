//go:build linux && (amd64 || arm64)

package inside

import (
	"encoding/binary"
	"errors"
)

// Marker is the first argument of a process that is to become the command.
const Marker = "--umwelt-inside-sandbox"

// The descriptors that the process inherits.
const (
	ControlFD = 3 // a unix socket to the supervisor
	BinaryFD  = 4 // the running binary, which is mounted nowhere inside
)

// Spec is what the supervisor sends once it traces the process.
type Spec struct {
	Program, Dir string
	Argv, Env    []string
	// Writable are the folders in which Landlock permits changes.
	Writable []string
	// Filter is a seccomp program.
	Filter []byte
	// MaxFDs is the limit on open files, or zero.
	MaxFDs uint64
	// ProxyPort asks for a loopback listener, which is sent to the supervisor.
	ProxyPort uint64
}

// Encode returns the spec with its length before it. Both ends are one binary,
// so the format has no version.
func (s *Spec) Encode() []byte {
	b := make([]byte, 8)
	b = binary.AppendUvarint(b, s.MaxFDs)
	b = binary.AppendUvarint(b, s.ProxyPort)
	for _, list := range [][]string{{s.Program, s.Dir, string(s.Filter)}, s.Argv, s.Env, s.Writable} {
		b = binary.AppendUvarint(b, uint64(len(list)))
		for _, item := range list {
			b = append(binary.AppendUvarint(b, uint64(len(item))), item...)
		}
	}
	binary.LittleEndian.PutUint64(b, uint64(len(b)-8))
	return b
}

// decode reads what follows the length.
func decode(b []byte) (*Spec, error) {
	sound := true
	number := func() uint64 {
		n, size := binary.Uvarint(b)
		sound = sound && size > 0
		b = b[max(size, 0):]
		return n
	}
	list := func() (items []string) {
		for count := number(); count > 0 && sound; count-- {
			size := number()
			if sound = sound && size <= uint64(len(b)); sound {
				items, b = append(items, string(b[:size])), b[size:]
			}
		}
		return items
	}
	s := &Spec{MaxFDs: number(), ProxyPort: number()}
	head := list()
	s.Argv, s.Env, s.Writable = list(), list(), list()
	if !sound || len(head) != 3 || len(head[2]) == 0 {
		return nil, errors.New("the supervisor's message is incomplete")
	}
	s.Program, s.Dir, s.Filter = head[0], head[1], []byte(head[2])
	return s, nil
}
