// Package reserved keeps the ports at which a person answers calls. umwelt carries no
// agent's connection to one, whatever the policy grants. Like the state folder, they are
// something that only this machine can tell.
//
// Each is a file in the state folder, which its server holds locked while it lives. On
// Linux it also has a name that all can see who share its loopback, whatever their state folder.
package reserved

import (
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Folder is the name of their folder in the state folder.
const Folder = "consoles"

func fileOf(state string, port uint16) string {
	return filepath.Join(state, Folder, strconv.Itoa(int(port)))
}

// Hold reserves a port until release is called, or the process ends.
func Hold(state string, port uint16) (release func() error, err error) {
	path := fileOf(state, port)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := share(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	withdraw, err := announce(port)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		err := errors.Join(withdraw(), file.Close())
		// Another console may have the same port at another address.
		if !isHeld(path) {
			err = errors.Join(err, os.Remove(path))
		}
		return err
	}, nil
}

// isHeld is true after any doubt.
func isHeld(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	return !isFree(file)
}

// Reaches says whether a connection to a port, at any of some addresses, may reach a reserved one.
func Reaches(state string, addresses []netip.Addr, port uint16) bool {
	return (isHeld(fileOf(state, port)) || isAnnounced(port)) && slices.ContainsFunc(addresses, isThisMachine)
}

func isThisMachine(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if address.IsLoopback() || address.IsUnspecified() {
		return true
	}
	own, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(own, func(one net.Addr) bool {
		network, ok := one.(*net.IPNet)
		return ok && network.IP.Equal(address.AsSlice())
	})
}
