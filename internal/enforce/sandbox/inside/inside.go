//go:build linux && (amd64 || arm64)

package inside

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// emptyFor is how long a shared sandbox waits for another command before it ends.
const emptyFor = 30 * time.Second

func init() {
	if len(os.Args) < 2 || os.Args[1] != Marker {
		return
	}
	if err := unix.CloseRange(ControlFD, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		_, _ = os.Stderr.WriteString("closing inherited files: " + err.Error() + "\n")
		os.Exit(125)
	}
	_ = unix.Close(BinaryFD) // it has been loaded
	shared := len(os.Args) > 2 && os.Args[2] == Shared
	go reap(catch(shared))
	if shared {
		accept()
	} else {
		serve(ControlFD)
	}
	// The kernel now kills every other process in the sandbox.
	os.Exit(0)
}

// catch takes the signals that are meant for the command's process group, and those of its orphans.
func catch(shared bool) <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{unix.SIGCHLD, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM} {
		// What nohup(1) has the command ignore stays ignored. That is not for later commands to inherit.
		if shared || sig == unix.SIGCHLD || !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	return signals
}

// reap waits for the orphans, as the first process of a namespace must.
func reap(signals <-chan os.Signal) {
	for range signals {
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
		}
	}
}

// accept serves supervisors until there has been none for a while. Each command
// dies with its supervisor, so the sandbox is empty then.
func accept() {
	var mu sync.Mutex
	supervisors := 0
	empty := time.AfterFunc(emptyFor, func() {
		mu.Lock()
		defer mu.Unlock()
		if supervisors == 0 {
			os.Exit(0)
		}
	})
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		supervisors += change
		empty.Reset(emptyFor)
	}
	for {
		control, _, err := unix.Accept4(ControlFD, unix.SOCK_CLOEXEC)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED) {
			continue
		} else if err != nil {
			return
		}
		count(1)
		go func() {
			defer count(-1)
			defer unix.Close(control)
			serve(control)
		}()
	}
}

// serve answers one supervisor until it has gone.
func serve(control int) {
	root, noRoot := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	socket, noSocket := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	reply := Message{Kind: Hello, Files: []int{root, socket}}
	for err := errors.Join(noRoot, noSocket); err == nil; {
		err = Send(control, reply)
		reply.Close()
		var request Message
		if err == nil {
			request, err = Receive(control)
		}
		if err == nil {
			reply = answer(control, request)
			request.Close()
		}
	}
}

func answer(control int, request Message) Message {
	switch {
	case request.Kind == End:
		os.Exit(0)
	case request.Kind == Socket && len(request.Data) == 3:
		fd, err := unix.Socket(int(request.Data[0]), int(request.Data[1])|unix.SOCK_CLOEXEC, int(request.Data[2]))
		if err != nil {
			return errnoMessage(err)
		}
		return Message{Kind: Done, Files: []int{fd}}
	case request.Kind == Start && len(request.Files) == 4:
		reply := make(chan Message)
		go func() {
			// The thread takes the filter, and ends with this goroutine since it stays locked.
			runtime.LockOSThread()
			reply <- start(control, request.Files[0], request.Files[1:])
		}()
		return <-reply
	}
	return errnoMessage(unix.EINVAL)
}

func errnoMessage(err error) Message {
	errno, _ := errors.AsType[syscall.Errno](err)
	return Message{Kind: Errno, Data: []byte{byte(errno)}}
}

// start returns once the command's program has been loaded, or could not be.
func start(control, plan int, streams []int) Message {
	spec, step, err := confineThread(control, plan)
	if err != nil {
		return Message{Kind: Failed, Data: []byte(step + ": " + err.Error())}
	}
	// A command in a shared sandbox must not get the signals of another's process group.
	shared := len(os.Args) > 2
	attributes := syscall.ProcAttr{Env: spec.Env, Sys: &syscall.SysProcAttr{Setsid: shared}}
	for _, fd := range streams {
		attributes.Files = append(attributes.Files, uintptr(fd))
	}
	if _, err := syscall.ForkExec(spec.Program, spec.Argv, &attributes); err != nil {
		return errnoMessage(err)
	}
	return Message{Kind: Done}
}

// confineThread makes this thread what the command is to inherit. It names the step that failed.
func confineThread(control, plan int) (spec *Spec, step string, err error) {
	if spec, err = readSpec(plan); err != nil {
		return nil, "reading the plan", err
	}
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return nil, "taking a working folder", err
	}
	if err := unix.Chdir(spec.Dir); err != nil {
		return nil, "entering the working folder", err
	}
	unix.Umask(spec.Umask)
	// Bubblewrap runs with signals blocked, so that Ctrl-C is the command's alone.
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return nil, "unblocking signals", err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, "setting no_new_privs", err
	}
	// Without the second flag, a signal could withdraw a call that the supervisor has already carried out.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	filter := unix.SockFprog{Len: uint16(len(spec.Filter) / 8), Filter: (*unix.SockFilter)(unsafe.Pointer(&spec.Filter[0]))}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return nil, "applying the seccomp filter", errno
	}
	// Only the supervisor keeps the listener, so every call fails once it has died.
	filtered := Message{Kind: Filtered, Files: []int{int(listener)}}
	defer filtered.Close()
	return spec, "answering the supervisor", Send(control, filtered)
}

func readSpec(plan int) (*Spec, error) {
	var info unix.Stat_t
	if err := unix.Fstat(plan, &info); err != nil {
		return nil, err
	}
	data := make([]byte, info.Size)
	if n, err := unix.Pread(plan, data, 0); n != len(data) {
		return nil, errors.Join(err, io.ErrUnexpectedEOF)
	}
	return decode(data)
}
