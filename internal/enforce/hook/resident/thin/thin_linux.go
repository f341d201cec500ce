package thin

import (
	"os"
	"syscall"
	"time"
)

const (
	// inputWait and readyWait are how long the harness and the resident process may take
	// to begin. After either the hook answers by itself.
	inputWait = 200 * time.Millisecond
	readyWait = 100 * time.Millisecond
	// usualDeadline is the hook's own. The resident process holds to it, and has
	// deadlineSlack more to say so.
	usualDeadline = 8 * time.Second
	deadlineSlack = 2 * time.Second
)

func init() {
	socket, deadline := plan(os.Args)
	if socket == "" {
		return
	}
	if syscall.Access(socket, syscall.F_OK) != nil {
		Missed = socket
		return
	}
	if !takeInput() {
		return
	}
	conn, err := connect(socket)
	if err == syscall.ECONNREFUSED { //nolint:errorlint // package errors is not imported
		Missed = socket // its process was killed
	}
	if err != nil {
		return
	}
	ask(conn, deadline)
	_ = syscall.Close(conn)
}

// plan returns the socket for a command line, or "" if it is not that of a hook.
func plan(args []string) (socket string, deadline time.Duration) {
	isHook := len(args) > 2 && args[1] == "hook" && args[2] != "install" && args[2] != "uninstall" && args[2] != "" && args[2][0] != '-'
	if !isHook || os.Getenv(OffVariable) != "" {
		return "", 0
	}
	// Inside a confined harness the event goes out by another way, which reads the input itself.
	// A long compilation would keep the process from every other hook.
	for _, arg := range args {
		if arg == "--relay" || arg == "--compile-only" {
			return "", 0
		}
	}
	deadline = usualDeadline
	if text := flagValue(args, "--deadline"); text != "" {
		deadline, _ = time.ParseDuration(text) // the hook itself will say what is wrong with it
	}
	state, program := stateFolder(flagValue(args, "--state")), ProgramName()
	// What a relative path means depends on the event.
	if !isAbsolute(state) || program == "" || deadline <= 0 {
		return "", 0
	}
	return state + "/" + Folder + "/" + program, deadline
}

func isAbsolute(path string) bool { return path != "" && path[0] == '/' }

// flagValue returns the last value that a flag is given.
func flagValue(args []string, flag string) (value string) {
	for i, arg := range args {
		if arg == flag && i+1 < len(args) {
			value = args[i+1]
		} else if len(arg) > len(flag) && arg[:len(flag)+1] == flag+"=" {
			value = arg[len(flag)+1:]
		}
	}
	return value
}

// stateFolder is userconfig.State, which cannot be imported here.
func stateFolder(given string) string {
	switch base, home := os.Getenv("XDG_STATE_HOME"), os.Getenv("HOME"); {
	case given != "":
		return given
	case os.Getenv("UMWELT_STATE") != "":
		return os.Getenv("UMWELT_STATE")
	case isAbsolute(base):
		return base + "/umwelt"
	case home != "":
		return home + "/.local/state/umwelt"
	}
	return ""
}

// ProgramName differs for every build and every copy of umwelt, so that each has its own process.
func ProgramName() string {
	var file syscall.Stat_t
	path, err := os.Executable()
	if err != nil || syscall.Stat("/proc/self/exe", &file) != nil {
		return ""
	}
	// This is FNV-1a. Both ends compare their programs too, so it need not resist anybody.
	hash := uint64(14695981039346656037)
	mix := func(n uint64) { hash = (hash ^ n) * 1099511628211 }
	for i := range len(path) {
		mix(uint64(path[i]))
	}
	for _, n := range [...]uint64{file.Ino, uint64(file.Size), uint64(file.Mtim.Nano())} {
		mix(n)
	}
	return digits(hash)
}

func digits(n uint64) string {
	if n < 10 {
		return string(rune('0' + n))
	}
	return digits(n/10) + digits(n%10)
}

// isReadable waits for something to read, or for the end.
func isReadable(fd int, until time.Time) bool {
	for {
		var set syscall.FdSet
		const perWord = 1024 / len(set.Bits)
		if fd >= 1024 {
			return false
		}
		set.Bits[fd/perWord] = 1 << (fd % perWord)
		wait := syscall.NsecToTimeval(max(time.Until(until), 0).Nanoseconds())
		if n, err := syscall.Select(fd+1, &set, nil, nil, &wait); err != syscall.EINTR { //nolint:errorlint // as above
			return err == nil && n > 0
		}
	}
}

// readMore appends what comes next. It returns how much that was, which is negative after a failure.
func readMore(fd int, to *[]byte) int {
	if len(*to) == cap(*to) {
		*to = append(make([]byte, 0, 2*len(*to)+4096), *to...)
	}
	n, _ := syscall.Read(fd, (*to)[len(*to):cap(*to)]) // n tells of an error
	*to = (*to)[:len(*to)+max(n, 0)]
	return n
}

// takeInput reads the event, and says whether it has all of it.
func takeInput() bool {
	for until := time.Now().Add(inputWait); len(Taken) <= MaxPart && isReadable(0, until); {
		if n := readMore(0, &Taken); n <= 0 {
			return n == 0
		}
	}
	return false
}

// Address returns a name for a socket that is short enough, whatever its path, and a
// folder to close once it has been used.
func Address(socket string) (address string, folder int, err error) {
	slash := len(socket) - 1
	for socket[slash] != '/' {
		slash--
	}
	folder, err = syscall.Open(socket[:slash], syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	return "/proc/self/fd/" + digits(uint64(max(folder, 0))) + socket[slash:], folder, err
}

func connect(socket string) (int, error) {
	address, folder, err := Address(socket)
	if err != nil {
		return 0, err
	}
	defer syscall.Close(folder) //nolint:errcheck // it was only read
	// A process that has stopped must not hold the hook up, however many wait for it.
	conn, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	wait := syscall.NsecToTimeval(readyWait.Nanoseconds())
	if err = syscall.SetsockoptTimeval(conn, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &wait); err == nil {
		err = syscall.Connect(conn, &syscall.SockaddrUnix{Name: address})
	}
	if err != nil {
		_ = syscall.Close(conn)
	}
	return conn, err
}

// Peer returns the folder in /proc of the process at the other end of a socket, if that is
// this very program run by this very user, and else "".
func Peer(conn int) string {
	peer, err := syscall.GetsockoptUcred(conn, syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil || int(peer.Uid) != os.Geteuid() || peer.Pid <= 0 {
		return ""
	}
	folder := "/proc/" + digits(uint64(peer.Pid))
	if !SameFile(folder+"/exe", "/proc/self/exe") {
		return ""
	}
	return folder
}

// SameFile says whether two paths lead to one file.
func SameFile(a, b string) bool {
	var first, second syscall.Stat_t
	return syscall.Stat(a, &first) == nil && syscall.Stat(b, &second) == nil && first.Dev == second.Dev && first.Ino == second.Ino
}

func joined(words []string) (text []byte) {
	for _, word := range words {
		text = append(append(text, word...), 0)
	}
	return text
}

// ask ends the process with the resident one's answer. It returns if there is none.
func ask(conn int, deadline time.Duration) {
	var answer []byte
	if Peer(conn) == "" || !isReadable(conn, time.Now().Add(readyWait)) || readMore(conn, &answer) != 1 || answer[0] != Ready {
		return
	}
	for request := Pack([3][]byte{joined(os.Args), joined(os.Environ()), Taken}); len(request) > 0; {
		n, err := syscall.SendmsgN(conn, request, nil, nil, syscall.MSG_NOSIGNAL)
		if err != nil {
			return
		}
		request = request[n:]
	}
	answer = answer[:0]
	// The harness's timeout lets the call through, so the hook must not begin its time anew.
	began := time.Now()
	defer func() { Spent = time.Since(began) }()
	for until := began.Add(deadline + deadlineSlack); isReadable(conn, until); {
		// If it has died, the call may be counted twice, which can only refuse sooner.
		if readMore(conn, &answer) <= 0 {
			return
		}
		if parts, isWhole := Unpack(answer); isWhole && len(parts[0]) == 1 {
			exit(int(parts[0][0]), parts[1], parts[2])
		}
	}
}

func exit(status int, output, errors []byte) {
	if len(output) > 0 {
		// An answer that did not arrive must not pass for no opinion.
		if _, err := os.Stdout.Write(output); err != nil {
			status = 2
		}
	}
	if len(errors) > 0 {
		_, _ = os.Stderr.Write(errors)
	}
	os.Exit(status)
}
