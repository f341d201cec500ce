//go:build linux && (amd64 || arm64)

package inside

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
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

// Encode returns the spec as a gob, which unlike JSON keeps arguments that are not UTF-8.
func (s *Spec) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(s)
	return encoded.Bytes(), err
}

func decode(from io.Reader) (*Spec, error) {
	var spec Spec
	if err := gob.NewDecoder(from).Decode(&spec); err != nil {
		return nil, err
	}
	if len(spec.Filter) == 0 {
		return nil, errors.New("the supervisor sent no seccomp filter")
	}
	return &spec, nil
}
