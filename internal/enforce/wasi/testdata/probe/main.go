//go:build wasip1

// Probe does what each line of its input says, and prints one line about how it
// went. It keeps to package syscall, so that it compiles quickly.
package main

import (
	"syscall"
	"unsafe"
)

//go:wasmimport wasi_snapshot_preview1 fd_renumber
func renumber(from, to int32) uint32

//go:wasmimport wasi_snapshot_preview1 fd_filestat_set_times
func setTimes(fd int32, accessed, modified uint64, flags uint32) uint32

var (
	kept [][]byte
	held int
)

func main() {
	words, word := []string{}, []byte{}
	for c := make([]byte, 1); ; {
		if n, _ := syscall.Read(0, c); n <= 0 {
			return
		}
		if c[0] != ' ' && c[0] != '\n' {
			word = append(word, c[0])
			continue
		}
		if words, word = append(words, string(word)), nil; c[0] == '\n' {
			words = append(words, "", "")
			text, err := do(words[0], words[1], words[2])
			if err != nil {
				text = err.Error()
			} else if text == "" {
				text = "ok"
			}
			syscall.Write(1, []byte(text+"\n"))
			words = nil
		}
	}
}

func with(name string, flags int, use func(fd int) (string, error)) (string, error) {
	fd, err := syscall.Open(name, flags, 0o666)
	if err != nil {
		return "", err
	}
	defer syscall.Close(fd)
	return use(fd)
}

func status(code uint32) (string, error) {
	if code != 0 {
		return "", syscall.Errno(code)
	}
	return "", nil
}

func do(op, a, b string) (text string, err error) {
	buf := make([]byte, 1<<16)
	write := func(fd int) (string, error) { _, err := syscall.Write(fd, []byte(b)); return "", err }
	var st syscall.Stat_t
	switch op {
	case "read":
		return with(a, syscall.O_RDONLY, func(fd int) (string, error) {
			n, err := syscall.Read(fd, buf)
			return string(buf[:max(n, 0)]), err
		})
	case "write":
		return with(a, syscall.O_WRONLY|syscall.O_CREATE|syscall.O_TRUNC, write)
	case "append":
		return with(a, syscall.O_WRONLY|syscall.O_APPEND, write)
	case "create":
		return with(a, syscall.O_RDONLY|syscall.O_CREATE|syscall.O_EXCL, func(int) (string, error) { return "", nil })
	case "read-trunc":
		return with(a, syscall.O_RDONLY|syscall.O_TRUNC, func(int) (string, error) { return "", nil })
	case "read-write":
		return with(a, syscall.O_RDONLY, write)
	case "read-ftruncate":
		return with(a, syscall.O_RDONLY, func(fd int) (string, error) { return "", syscall.Ftruncate(fd, 0) })
	case "read-times":
		return with(a, syscall.O_RDONLY, func(fd int) (string, error) { return status(setTimes(int32(fd), 0, 0, 4)) })
	case "ls":
		return with(a, syscall.O_RDONLY, func(fd int) (text string, err error) {
			n, err := syscall.ReadDir(fd, buf, 0)
			for rest := buf[:max(n, 0)]; len(rest) >= 24; rest = rest[24+int(rest[16]):] {
				if name := string(rest[24 : 24+int(rest[16])]); name != "." && name != ".." {
					text += "<" + name + ">"
				}
			}
			return text, err
		})
	case "size":
		return with(a, syscall.O_RDWR, func(fd int) (string, error) { return "", syscall.Ftruncate(fd, int64(len(b))) })
	case "copy":
		// More than one request to umwelt can carry.
		buf = make([]byte, 3<<20)
		return with(a, syscall.O_RDONLY, func(from int) (string, error) {
			return with(b, syscall.O_WRONLY|syscall.O_CREATE, func(to int) (string, error) {
				for {
					n, err := syscall.Read(from, buf)
					if n <= 0 {
						return "", err
					}
					for rest := buf[:n]; len(rest) > 0; rest = rest[n:] {
						if n, err = syscall.Write(to, rest); err != nil {
							return "", err
						}
					}
				}
			})
		})
	case "hold":
		held, err = syscall.Open(a, syscall.O_RDWR, 0)
	case "use":
		b = a
		return write(held)
	case "renumber":
		return status(renumber(int32(held), 1<<30))
	case "stat":
		err = syscall.Stat(a, &st)
	case "lstat":
		err = syscall.Lstat(a, &st)
	case "readlink":
		n, err := syscall.Readlink(a, buf)
		return string(buf[:max(n, 0)]), err
	case "times":
		err = syscall.UtimesNano(a, make([]syscall.Timespec, 2))
	case "mkdir":
		err = syscall.Mkdir(a, 0o777)
	case "rmdir":
		err = syscall.Rmdir(a)
	case "unlink":
		err = syscall.Unlink(a)
	case "rename":
		err = syscall.Rename(a, b)
	case "link":
		err = syscall.Link(a, b)
	case "symlink":
		err = syscall.Symlink(a, b)
	case "env":
		for _, pair := range syscall.Environ() {
			text += "<" + pair + ">"
		}
	case "http":
		// The first buffer is too small, so the answer is always fetched by a second call.
		n := httpRequest(unsafe.Pointer(unsafe.StringData(a)), uint32(len(a)), unsafe.Pointer(&buf[0]), 1)
		n = httpRequest(nil, 0, unsafe.Pointer(&buf[0]), uint32(n))
		text = string(buf[:n])
	case "grow":
		for range 200 {
			kept = append(kept, make([]byte, 1<<20))
		}
	case "spin":
		for {
		}
	case "exit":
		syscall.Exit(len(a))
	default:
		err = syscall.ENOSYS
	}
	return text, err
}
