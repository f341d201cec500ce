//go:build linux && (amd64 || arm64)

package sandbox

import (
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxMaps is how many processes' maps are kept open.
const maxMaps = 64

// memoryMap asks the kernel about the memory of the command's processes.
type memoryMap struct {
	mu sync.Mutex
	// files holds the open /proc/PID/maps of some. Each speaks of the program that was loaded then.
	files map[int]int
}

// forget is for a process that has ended, or loaded another program.
func (m *memoryMap) forget(pid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if file, isOpen := m.files[pid]; isOpen {
		_ = unix.Close(file)
		delete(m.files, pid)
	}
}

func (m *memoryMap) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closeAll()
}

func (m *memoryMap) closeAll() {
	for _, file := range m.files {
		_ = unix.Close(file)
	}
	m.files = map[int]int{}
}

// isPrivate says that some bytes lie in one page that belongs to no file and no
// other process. Before Linux 6.11 that cannot be asked, and the answer is no.
func (m *memoryMap) isPrivate(pid int, address uint64, size int) bool {
	const (
		procmapQuery = 0xc0686611
		shared       = 0x8 // PROCMAP_QUERY_VMA_SHARED
		page         = 4096
	)
	// The kernel may blank a page that was offered back to it, which would cut a longer name short.
	if address/page != (address+uint64(size)-1)/page {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	file, isOpen := m.files[pid]
	if !isOpen {
		var err error
		if file, err = unix.Open("/proc/"+strconv.Itoa(pid)+"/maps", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return false
		}
		if m.files == nil || len(m.files) >= maxMaps {
			m.closeAll()
		}
		m.files[pid] = file
	}
	// This is struct procmap_query.
	query := struct {
		size, queryFlags, address, start, end, flags, pageSize, offset, inode uint64
		major, minor                                                          uint32
		_                                                                     [3]uint64
	}{address: address}
	query.size = uint64(unsafe.Sizeof(query))
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(file), procmapQuery, uintptr(unsafe.Pointer(&query)))
	return errno == 0 && query.flags&shared == 0 && query.inode == 0 && query.major == 0 && query.minor == 0
}
