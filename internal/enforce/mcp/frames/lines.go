package frames

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

const (
	// MaxMessage is the size in bytes of the longest message, in either direction.
	MaxMessage = 64 << 20
	// maxReused is the size of the longest line whose room is used again. A longer one gets room for
	// MaxMessage at once, so that it is never copied. The system gives only the pages that it fills.
	maxReused = 4 << 20
	// readSize is what a pipe holds.
	readSize = 64 << 10
)

// ErrTooLong says that a message is past [MaxMessage].
var ErrTooLong = fmt.Errorf("a message is longer than %d MB", MaxMessage>>20)

// Lines reads the lines of a stream.
type Lines struct {
	in   *bufio.Reader
	room []byte
}

// NewLines returns the lines of r.
func NewLines(r io.Reader) *Lines { return &Lines{in: bufio.NewReaderSize(r, readSize)} }

// Next returns the next line, with its end if it has one. See [Own] for how long it lasts.
func (l *Lines) Next() ([]byte, error) {
	line := l.room[:0]
	for {
		piece, err := l.in.ReadSlice('\n')
		if len(line)+len(piece) > MaxMessage {
			return nil, ErrTooLong
		}
		line = grown(line, piece)
		if len(line) <= maxReused {
			l.room = line
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && len(line) > 0:
			return line, nil
		default:
			return nil, err
		}
	}
}

func grown(text, more []byte) []byte {
	switch size := len(text) + len(more); {
	case len(text) <= maxReused && size > maxReused:
		text = append(make([]byte, 0, MaxMessage), text...)
	case size > cap(text):
		// Left to append, it would grow by quarters, and leave five times its size behind.
		text = append(make([]byte, 0, min(4*size, maxReused)), text...)
	}
	return append(text, more...)
}

// Own returns a line, or a part of one, in a form that outlasts the next read.
func Own(text []byte) []byte {
	if len(text) > maxReused {
		return text
	}
	return bytes.Clone(text)
}

// ReadAll reads a stream that is one message.
func ReadAll(r io.Reader) ([]byte, error) {
	var text []byte
	for piece := make([]byte, readSize/8); ; {
		n, err := r.Read(piece)
		if len(text)+n > MaxMessage {
			return nil, ErrTooLong
		}
		text = grown(text, piece[:n])
		if errors.Is(err, io.EOF) {
			return text, nil
		} else if err != nil {
			return nil, err
		}
	}
}
