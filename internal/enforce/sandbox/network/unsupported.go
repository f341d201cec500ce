//go:build !linux

package network

// HostListens says whether a port of the host's loopback may have a server. Here that is not known.
func HostListens(string, uint16) bool { return true }
