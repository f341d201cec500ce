//go:build !linux

package reserved

// Other systems have no name that ends with its process, so only the state folder tells.

func announce(uint16) (withdraw func() error, err error) { return func() error { return nil }, nil }

func isAnnounced(uint16) bool { return false }
