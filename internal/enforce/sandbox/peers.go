//go:build linux && (amd64 || arm64)

package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
)

// Runs share files, so what one reads can be in another at once. So before a run gets
// what has tainted its task, it has every other run look at the task's classes again.
// Under a policy without taints none of this is done.

const (
	// peersFolder, in the state folder, has a socket for each run whose task could yet be tainted.
	peersFolder = "peers"
	// peerWait is how long another run may take to do so.
	peerWait = 10 * time.Second
)

// peers is a run's dealings with the others.
type peers struct {
	listener *net.UnixListener
	// socket is the listener's name in the folder.
	socket  string
	wasTold atomic.Bool
	// checking is held while the open files are judged again.
	checking sync.Mutex

	// telling guards told, the taints of which the others have been told.
	telling sync.Mutex
	told    []string
}

func (s *supervisor) openPeersFolder() (int, error) {
	dir := path.Join(s.state, peersFolder)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return -1, err
	}
	return unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
}

// meetPeers is called before the command starts.
func (s *supervisor) meetPeers() error {
	view := s.view()
	if slices.ContainsFunc(view.Tainted().Context.Task, func(class string) bool { return !slices.Contains(view.Context.Task, class) }) {
		if err := s.listenToPeers(); err != nil {
			return fmt.Errorf("listening for other runs' taints: %w", err)
		}
		s.run.Refresh() // one may have come just before
	}
	return s.tellPeers()
}

func (s *supervisor) listenToPeers() error {
	folder, err := s.openPeersFolder()
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	// It gets its name only once it listens, since one that does not is taken for a dead run's.
	name := strconv.Itoa(os.Getpid()) + "-" + rand.Text()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketIn(folder, "."+name).Name})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	s.peers.listener, s.peers.socket = listener, name
	go func() {
		for {
			peer, err := listener.Accept()
			if err != nil {
				return
			}
			s.reconsider()
			_ = peer.Close() // that is the answer
		}
	}()
	return unix.Renameat(folder, "."+name, folder, name)
}

// reconsider takes in the task's classes as they now are.
func (s *supervisor) reconsider() {
	s.peers.wasTold.Store(true)
	s.run.Refresh()
	s.checkWriters()
}

func (s *supervisor) leavePeers() {
	if s.peers.listener != nil {
		// The next run to find it would remove it too.
		_ = os.Remove(path.Join(s.state, peersFolder, s.peers.socket))
		_ = s.peers.listener.Close()
	}
}

// mayHaveGained is called after each access that may have tainted the task, before it is made.
func (s *supervisor) mayHaveGained() {
	s.checkWriters()
	if err := s.tellPeers(); err != nil {
		s.abort(fmt.Errorf("the command was killed: %w", err))
	}
}

func (s *supervisor) tellPeers() error {
	taints := slices.DeleteFunc(slices.Clone(s.view().Context.Task), func(class string) bool { return class == checker.Confined })
	s.peers.telling.Lock()
	defer s.peers.telling.Unlock()
	if slices.Equal(taints, s.peers.told) {
		return nil
	}
	folder, err := s.openPeersFolder()
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	for _, name := range namesIn(selfLink(folder)) {
		if name == s.peers.socket || name[0] == '.' {
			continue
		}
		if err := tellPeer(folder, name); err != nil {
			pid, _, _ := strings.Cut(name, "-")
			return fmt.Errorf("its task has a taint that another run, process %s, has not taken in; end that one: %w", pid, err)
		}
	}
	s.peers.told = taints
	return nil
}

func tellPeer(folder int, name string) error {
	peer, err := net.Dial("unix", socketIn(folder, name).Name)
	if errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOENT) {
		_ = unix.Unlinkat(folder, name, 0) // its run was killed, or has just ended
		return nil
	} else if err != nil {
		return err
	}
	defer peer.Close()
	const step = 100 * time.Millisecond
	for range peerWait / step {
		_ = peer.SetReadDeadline(time.Now().Add(step)) // it is open
		// One that Ctrl-Z has stopped with its command looks again before that goes on.
		if _, err = peer.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || isStopped(name) {
			return nil
		}
	}
	return err
}

func isStopped(socket string) bool {
	pid, _, _ := strings.Cut(socket, "-")
	status, _ := os.ReadFile("/proc/" + pid + "/status")
	return strings.Contains(string(status), "\nState:\tT")
}
