package notify

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// obsolete returns nothing: this architecture never had those calls.
func obsolete() []uint32 { return nil }

// addOlderCalls adds nothing: this architecture has only the "at" calls.
func addOlderCalls(map[uint32]decoder) {}
