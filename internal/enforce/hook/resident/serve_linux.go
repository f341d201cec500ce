package resident

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate/client"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/resident/thin"
)

const (
	// idleFor is how long the process stays without a call, while a client is still there.
	idleFor = 15 * time.Minute
	// lookEvery is how often it looks whether it is still wanted.
	lookEvery = 500 * time.Millisecond
	// transferWait is how long a hook may take to send its call, or to take the answer.
	transferWait = time.Second
	// restAfter is when it gives back the memory that its last calls took.
	restAfter = 30 * time.Second
)

// errFailed ends the process. A call that failed may have left work running, or may have
// failed for something that was kept, so the next one starts afresh.
var errFailed = errors.New("a call failed")

type server struct {
	command  Command
	socket   string
	listener int
	// file is the socket's file as it was made, and machine is what a peer must have in common with this process.
	file    os.FileInfo
	machine string
	// clients are the harnesses that it has served and that may still run.
	clients []string
	// environment is that of the last call.
	environment []byte
}

// Serve answers hooks at a socket until it is no longer wanted.
func Serve(socket string, command Command) error {
	// It takes the place of whatever has that name.
	if !filepath.IsAbs(socket) || !strings.HasSuffix(socket, "/"+thin.Folder+"/"+thin.ProgramName()) {
		return fmt.Errorf("--%s is for umwelt's own use", Flag)
	}
	s := &server{command: command, socket: socket, clients: []string{os.Getenv(clientVariable)}}
	s.machine, _ = describe("/proc/self")
	sweep(filepath.Dir(socket))
	if err := s.listen(); err != nil {
		return err
	}
	defer s.close()
	rested := false
	for served, looked := time.Now(), time.Now(); time.Since(served) < idleFor; {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.listener), Events: unix.POLLIN}}, int(lookEvery.Milliseconds())); n > 0 {
			if err := s.accept(); err != nil {
				return err
			}
			served, rested = time.Now(), false
		}
		if time.Since(looked) < lookEvery {
			continue
		}
		looked = time.Now()
		if !s.isWanted() {
			break
		}
		if !rested && time.Since(served) > restAfter {
			debug.FreeOSMemory()
			rested = true
		}
	}
	return nil
}

// listen takes the socket's name in one step, also from another process, which then leaves.
func (s *server) listen() (err error) {
	aside := s.socket + "." + strconv.Itoa(os.Getpid())
	address, folder, err := thin.Address(aside)
	if err != nil {
		return err
	}
	defer unix.Close(folder) //nolint:errcheck // it was only read
	if s.listener, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0); err != nil {
		return err
	}
	if err := unix.Bind(s.listener, &unix.SockaddrUnix{Name: address}); err != nil {
		return err
	}
	s.file, err = os.Lstat(aside)
	if err := errors.Join(err, os.Chmod(aside, 0o600), unix.Listen(s.listener, unix.SOMAXCONN)); err != nil {
		return errors.Join(err, os.Remove(aside))
	}
	return os.Rename(aside, s.socket)
}

func (s *server) hasSocket() bool {
	now, err := os.Lstat(s.socket)
	return err == nil && os.SameFile(now, s.file)
}

func (s *server) close() {
	if s.hasSocket() {
		_ = os.Remove(s.socket)
	}
	_ = unix.Close(s.listener)
}

func (s *server) isWanted() bool {
	s.clients = slices.DeleteFunc(s.clients, func(name string) bool { return !client.Runs(name) })
	return len(s.clients) > 0 && s.hasSocket()
}

// describe returns what decides how a process sees the machine and what it may do there,
// and the process's parent. It is empty if that cannot be told.
func describe(process string) (machine string, parent int) {
	status, err := os.ReadFile(process + "/status")
	if err != nil {
		return "", 0
	}
	var text strings.Builder
	for line := range strings.Lines(string(status)) {
		switch name, value, _ := strings.Cut(line, ":"); name {
		case "Umask", "Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp", "Seccomp_filters":
			text.WriteString(line)
		case "PPid":
			parent, _ = strconv.Atoi(strings.TrimSpace(value)) // zero stands for none
		}
	}
	for _, name := range [...]string{"/ns/mnt", "/ns/user", "/ns/pid", "/ns/net", "/root"} {
		var file unix.Stat_t
		if unix.Stat(process+name, &file) != nil {
			return "", 0
		}
		fmt.Fprintln(&text, file.Dev, file.Ino)
	}
	return text.String(), parent
}

// accept serves one hook. One that is turned away hears nothing, and answers by itself.
func (s *server) accept() error {
	conn, _, err := unix.Accept4(s.listener, unix.SOCK_CLOEXEC)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(conn) //nolint:errcheck // the answer has been sent
	peer := thin.Peer(conn)
	if peer == "" {
		return nil
	}
	// A process in some sandbox must get no more from this one than it could do itself.
	machine, parent := describe(peer)
	if machine == "" || machine != s.machine {
		return nil
	}
	request, isWhole := receive(conn)
	if !isWhole || unix.Chdir(peer+"/cwd") != nil {
		return nil
	}
	// It must not keep a disk from being taken out.
	defer unix.Chdir("/") //nolint:errcheck // the next call sets its own
	status, stdout, stderr := s.run(request, parent)
	send(conn, thin.Pack([3][]byte{{byte(status)}, stdout, stderr}))
	if status != 0 || len(stderr) > 0 {
		return errFailed
	}
	return nil
}

func receive(conn int) (request [3][]byte, isWhole bool) {
	wait := unix.NsecToTimeval(transferWait.Nanoseconds())
	if unix.SetsockoptTimeval(conn, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &wait) != nil || unix.SetsockoptTimeval(conn, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &wait) != nil {
		return request, false
	}
	send(conn, []byte{thin.Ready})
	var message []byte
	for !isWhole && len(message) <= len(request)*thin.MaxPart {
		message = slices.Grow(message, 16<<10)
		n, err := unix.Read(conn, message[len(message):cap(message)])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return request, false
		}
		message = message[:len(message)+n]
		request, isWhole = thin.Unpack(message)
	}
	return request, isWhole && len(request[0]) > 0
}

// send has no error: a hook that does not get all of an answer does not use it.
func send(conn int, message []byte) {
	for len(message) > 0 {
		n, err := unix.SendmsgN(conn, message, nil, nil, unix.MSG_NOSIGNAL)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		message = message[max(n, 0):]
	}
}

func wordsOf(text []byte) []string {
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}

// run takes the hook's place, and runs its command.
func (s *server) run(request [3][]byte, parent int) (status int, output, errorText []byte) {
	os.Args = wordsOf(request[0])
	if s.environment == nil || !bytes.Equal(s.environment, request[1]) {
		s.environment = bytes.Clone(request[1])
		os.Clearenv()
		// Of two variables with one name, a program sees the first.
		for _, pair := range slices.Backward(wordsOf(request[1])) {
			if name, value, ok := strings.Cut(pair, "="); ok {
				_ = os.Setenv(name, value) // one without a name cannot be looked up either
			}
		}
	}
	client.StandIn(parent)
	if name, err := client.Find(); err == nil && !slices.Contains(s.clients, name) {
		s.clients = append(s.clients, name)
	}
	var stdout, stderr bytes.Buffer
	status = s.command(os.Args[1:], bytes.NewReader(request[2]), &stdout, &stderr)
	return status, stdout.Bytes(), stderr.Bytes()
}
