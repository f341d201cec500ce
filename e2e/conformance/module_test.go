package conformance

import (
	wire "encoding/binary"
	"slices"
	"strings"
)

// Each WASI call gets a module of its own: a few calls of the host with constant
// arguments, and then a write of its buffer. Such a module compiles at once,
// where one built from Go takes a second whenever its code cannot be cached.

// The module's memory.
const (
	atDescriptor = 0  // the file that was opened last; -1 until one is
	atCount      = 4  // where the host says how much it read or wrote
	atBuffer     = 16 // what the call got
	atScratch    = 4096
	atData       = 8192 // the module's constants
)

const (
	i32, i64 = "\x7f", "\x7e"
	// rootFolder is the descriptor of the world's root.
	rootFolder = 3
)

// imports holds the host's functions, with the types of their parameters. Each returns an i32.
var imports = []struct{ module, name, params string }{
	{"wasi_snapshot_preview1", "path_open", i32 + i32 + i32 + i32 + i32 + i64 + i64 + i32 + i32},
	{"wasi_snapshot_preview1", "path_unlink_file", i32 + i32 + i32},
	{"wasi_snapshot_preview1", "fd_close", i32},
	{"wasi_snapshot_preview1", "fd_read", i32 + i32 + i32 + i32},
	{"wasi_snapshot_preview1", "fd_write", i32 + i32 + i32 + i32},
	{"wasi_snapshot_preview1", "fd_readdir", i32 + i32 + i32 + i64 + i32},
	{"wasi_snapshot_preview1", "environ_get", i32 + i32},
	{"umwelt", "http_request", i32 + i32 + i32 + i32},
}

// opened stands, as an argument, for the descriptor of the file that was opened last.
const opened = -1

// An assembler collects a module's code and its constants.
type assembler struct{ code, data string }

func (p *project) moduleFor(c call) []byte {
	const (
		createAndTruncate, directory = 1 | 8, 2
		mayRead, mayWrite            = 1 << 1, 1 << 6
		bufferSize                   = atScratch - atBuffer
	)
	a := &assembler{}
	for _, target := range c.targets {
		// A module names a file by its id.
		name := "." + target
		open := func(flags, rights int) {
			a.call("path_open", rootFolder, 1, a.constant(name), len(name), flags, rights, 0, 0, atDescriptor)
		}
		switch c.kind {
		case read:
			open(0, mayRead)
			a.call("fd_read", opened, a.span(atBuffer, bufferSize), 1, atCount)
		case write:
			open(createAndTruncate, mayWrite)
			a.call("fd_write", opened, a.span(a.constant(written), len(written)), 1, atCount)
			// If the next file cannot be opened, its text must not go to this one.
			a.call("fd_close", opened)
		case remove:
			a.call("path_unlink_file", rootFolder, a.constant(name), len(name))
		case list:
			open(directory, mayRead)
			a.call("fd_readdir", opened, atBuffer, bufferSize, 0, atCount)
		case getenv:
			a.call("environ_get", atScratch, atBuffer)
		case fetch:
			request := encode(object{"url": p.targets(c)[0]})
			a.call("http_request", a.constant(request), len(request), atBuffer, bufferSize)
		case run:
			p.Fatal("a module cannot start a program")
		}
	}
	a.call("fd_write", 1, a.span(atBuffer, bufferSize), 1, atCount)
	return a.module()
}

// moduleResult turns a module's buffer into what the sandbox's probe would print.
func moduleResult(c call, buffer string) string {
	if c.kind != list {
		return strings.TrimRight(buffer, "\x00")
	}
	// Each entry is a header, which holds the length of the name, and then the name. The first is ".".
	const header, atLength = 24, 16
	var names string
	for len(buffer) > header && buffer[atLength] != 0 {
		end := header + int(buffer[atLength])
		if buffer[header:end] != ".." {
			names += buffer[header:end] + "\n"
		}
		buffer = buffer[end:]
	}
	return names
}

// constant places text in memory, and returns its address.
func (a *assembler) constant(text string) int {
	a.data += text
	return atData + len(a.data) - len(text)
}

// span places an address and a length in memory, as an iovec.
func (a *assembler) span(address, length int) int {
	words := wire.LittleEndian.AppendUint32(nil, uint32(address))                    //nolint:gosec // it is within one page
	return a.constant(string(wire.LittleEndian.AppendUint32(words, uint32(length)))) //nolint:gosec // likewise
}

// call adds a call of the host. Its result is dropped, since only effects count.
func (a *assembler) call(name string, args ...int) {
	const i32Const, i64Const, i32Load, call, drop = "\x41", "\x42", "\x28\x02\x00", "\x10", "\x1a"
	function := slices.IndexFunc(imports, func(f struct{ module, name, params string }) bool { return f.name == name })
	for i, arg := range args {
		switch {
		case arg == opened:
			a.code += i32Const + number(atDescriptor) + i32Load
		case imports[function].params[i:i+1] == i64:
			a.code += i64Const + number(arg)
		default:
			a.code += i32Const + number(arg)
		}
	}
	a.code += call + number(function) + drop
}

// module encodes the sections, in the order and with the ids of WebAssembly's binary format.
func (a *assembler) module() []byte {
	const end = "\x0b"
	var types, functions []string
	for i, f := range imports {
		types = append(types, "\x60"+sized(f.params)+sized(i32))
		functions = append(functions, sized(f.module)+sized(f.name)+"\x00"+number(i))
	}
	start := number(len(imports))
	dataAt := func(address int, text string) string { return "\x00\x41" + number(address) + end + sized(text) }
	return []byte("\x00asm\x01\x00\x00\x00" +
		"\x01" + vector(append(types, "\x60\x00\x00")...) + // types; the last is that of _start
		"\x02" + vector(functions...) + // imports
		"\x03" + vector(start) + // functions
		"\x05" + vector("\x00\x01") + // a memory of one page
		"\x07" + vector(sized("memory")+"\x02\x00", sized("_start")+"\x00"+start) + // exports
		"\x0a" + vector(sized("\x00"+a.code+end)) + // code, with no locals
		"\x0b" + vector(dataAt(atDescriptor, "\xff\xff\xff\xff"), dataAt(atData, a.data)))
}

// number encodes a small number in three bytes of LEB128, which read the same signed and unsigned.
func number(n int) string {
	return string([]byte{byte(n&0x7f | 0x80), byte(n>>7&0x7f | 0x80), byte(n >> 14 & 0x3f)})
}

func sized(text string) string { return number(len(text)) + text }

// vector returns the body of a section that holds some items.
func vector(items ...string) string { return sized(number(len(items)) + strings.Join(items, "")) }
