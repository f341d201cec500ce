package sandbox

import (
	"net"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
)

// A Role says what a process in a harness's sandbox is to that harness.
type Role uint8

const (
	// Guest is any other program that the harness starts, such as a shell or an MCP
	// server, and all that a guest starts. It gets what the table allows, and no more.
	Guest Role = iota
	// Itself is the first process, and the parts of the harness that it starts.
	Itself
	// Hook is a guest that the harness started as its hook.
	Hook
)

// Harness describes what a harness gets beside the world, when it is the command.
// The caps on processes are for the agent's commands, and do not hold for it.
type Harness struct {
	// Folders and Files may be read and changed by the harness itself, whatever the table
	// says, and are not there for a guest. A file need not exist, and may be a folder. With
	// it come the names that add a dot and more to its own, as locks and temporary files do.
	Folders, Files []string
	// StandIns are what every process reads at some paths, in place of the host's files.
	StandIns map[string][]byte
	// Env holds NAME=value pairs that replace all others, the placeholders of the world's secrets too.
	Env []string
	// Hostname, if set, is the machine's name inside.
	Hostname string
	// Servers carries what the harness itself sends to its own servers.
	Servers egress.Detour

	// Needs says whether a program is one that the harness cannot do without, and so needs no grant.
	Needs func(file string) bool
	// RoleOf says what a process becomes that has loaded a program. One that has loaded
	// none yet comes with its parent's role.
	RoleOf func(was Role, file string, argv []string) Role
	// Serve is given listeners at two abstract addresses inside. Only a [Hook] can
	// connect to the first, and any process to the second. It must not block.
	HookAddress, Address string
	Serve                func(hooks, others *net.UnixListener)
}
