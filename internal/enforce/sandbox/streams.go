//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// drainFor is how long the copying of a standard stream may outlast the command.
const drainFor = 2 * time.Second

// streams are a command's standard streams. A file is passed on as it is, so
// that its position is shared; anything else goes through a pipe.
type streams struct {
	files [3]*os.File
	// opened are those that only the command is to keep.
	opened  []*os.File
	copying sync.WaitGroup
	outputs []*os.File
}

func openStreams(stdin io.Reader, stdout, stderr io.Writer) (s *streams, err error) {
	s = new(streams)
	s.files[0], err = s.input(stdin)
	if err == nil {
		s.files[1], err = s.output(stdout)
	}
	// Two copiers must not write to one buffer.
	s.files[2] = s.files[1]
	if err == nil && stderr != stdout {
		s.files[2], err = s.output(stderr)
	}
	for _, f := range s.files {
		if info, _ := f.Stat(); err == nil && info != nil && info.IsDir() {
			err = errors.New("a standard stream is a folder, which would lead out of the sandbox")
		}
	}
	if err != nil {
		s.handedOver()
	}
	return s, err
}

func (s *streams) null() (*os.File, error) {
	f, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	s.opened = append(s.opened, f)
	return f, err
}

func (s *streams) input(from io.Reader) (*os.File, error) {
	if f, isFile := from.(*os.File); isFile {
		return f, nil
	} else if from == nil {
		return s.null()
	}
	theirs, ours, err := os.Pipe()
	if err == nil {
		s.opened = append(s.opened, theirs)
		go func() {
			_, _ = io.Copy(ours, from) // the command need not read it all
			_ = ours.Close()
		}()
	}
	return theirs, err
}

func (s *streams) output(to io.Writer) (*os.File, error) {
	if f, isFile := to.(*os.File); isFile {
		return f, nil
	} else if to == nil {
		return s.null()
	}
	ours, theirs, err := os.Pipe()
	if err == nil {
		s.opened, s.outputs = append(s.opened, theirs), append(s.outputs, ours)
		s.copying.Go(func() {
			_, _ = io.Copy(to, ours) // the command then finds the pipe broken
			_ = ours.Close()
		})
	}
	return theirs, err
}

func (s *streams) descriptors() (fds [3]int) {
	for i, f := range s.files {
		fds[i] = int(f.Fd())
	}
	return fds
}

// handedOver closes this process's copies.
func (s *streams) handedOver() {
	for _, f := range s.opened {
		_ = f.Close()
	}
}

// drain returns when what the command wrote has been passed on.
func (s *streams) drain() {
	for _, f := range s.outputs {
		_ = f.SetReadDeadline(time.Now().Add(drainFor)) // it may be closed already
	}
	s.copying.Wait()
}

// memoryFile returns a file that holds some bytes, and can never be changed.
func memoryFile(data []byte) (int, error) {
	fd, err := unix.MemfdCreate("umwelt", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	for written := 0; err == nil && written < len(data); {
		var n int
		n, err = unix.Pwrite(fd, data[written:], int64(written))
		written += n
	}
	if err == nil {
		err = unix.Fchmod(fd, 0o644)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}
