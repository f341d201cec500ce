package own

import "golang.org/x/sys/windows"

// identify does not follow a link.
func identify(path string) (identity, bool) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return identity{}, false
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(name, 0, share, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return identity{}, false
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	var s windows.ByHandleFileInformation
	err = windows.GetFileInformationByHandle(handle, &s)
	number := uint64(s.FileIndexHigh)<<32 | uint64(s.FileIndexLow)
	return identity{device: uint64(s.VolumeSerialNumber), number: number, born: s.CreationTime.Nanoseconds()}, err == nil
}
