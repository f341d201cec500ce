package client

import (
	"strconv"
	"unsafe"

	"golang.org/x/sys/windows"
)

func inspect(pid int) (process, error) {
	handle, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return process{}, err
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // it was only read

	var created, exited, kernel, user windows.Filetime
	if err := windows.GetProcessTimes(handle, &created, &exited, &kernel, &user); err != nil {
		return process{}, err
	}
	var basic windows.PROCESS_BASIC_INFORMATION
	if err := windows.NtQueryInformationProcess(handle, windows.ProcessBasicInformation, unsafe.Pointer(&basic), uint32(unsafe.Sizeof(basic)), nil); err != nil {
		return process{}, err
	}
	// The system writes the text behind its header. No command line is longer than this.
	line := new(struct {
		header windows.NTUnicodeString
		text   [1 << 15]uint16
	})
	if err := windows.NtQueryInformationProcess(handle, windows.ProcessCommandLineInformation, unsafe.Pointer(line), uint32(unsafe.Sizeof(*line)), nil); err != nil {
		return process{}, err
	}
	argv, err := windows.DecomposeCommandLine(line.header.String())
	return process{parent: int(basic.InheritedFromUniqueProcessId), started: strconv.FormatInt(created.Nanoseconds(), 10), argv: argv}, err
}

func hasTerminal(int) bool { return false }
