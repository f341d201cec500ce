package wasi

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
)

const (
	// maxModule is the size of the largest module, in bytes.
	maxModule = 256 << 20
	// maxImports is far above the 47 functions that there are to import.
	maxImports = 10_000
	// maxTables and maxTableSize bound the tables of function references, which lie outside a module's memory.
	maxTables    = 16
	maxTableSize = 1 << 18
	// maxLocals is for one function. Browsers have the same limit.
	maxLocals = 50_000
)

const (
	magic         = "\x00asm"
	coreVersion   = "\x01\x00\x00\x00"
	importSection = 2
	tableSection  = 4
	codeSection   = 10
	emptyLoop     = "\x03\x40\x0b"
)

// The kinds of import.
const (
	kindFunction = iota
	kindTable
	kindMemory
	kindGlobal
)

var (
	errComponent = errors.New("this is a component (WASI preview 2 or later), and umwelt runs preview 1 modules; " +
		"build it for wasip1, as with GOOS=wasip1 or --target wasm32-wasip1")
	errDamaged = errors.New("the module is truncated or damaged; build it again")
)

// Module is a WebAssembly module that has been read, and not yet compiled.
type Module struct {
	imports []imported
	binary  []byte
}

type imported struct {
	module, name string
	kind         byte
}

// IsModule says whether a command names a module.
func IsModule(name string) bool { return strings.EqualFold(filepath.Ext(name), ".wasm") }

// Load reads a module's file.
func Load(path string) (*Module, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxModule {
		return nil, fmt.Errorf("%s: a module must be a regular file of at most %d MiB", path, maxModule>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// parse lists the imports, which wazero can do only by compiling, and closes two
// ways round the caps: tables without a greatest size, and code without a loop.
func parse(data []byte) (*Module, error) {
	switch {
	case len(data) < 8 || string(data[:4]) != magic:
		return nil, errors.New("this is not a WebAssembly binary; build one for wasip1, as with GOOS=wasip1 GOARCH=wasm")
	case data[6] == 1: // the layer
		return nil, errComponent
	case string(data[4:8]) != coreVersion:
		return nil, errors.New("the module is in a newer version of WebAssembly than umwelt reads")
	}
	m := &Module{binary: append(make([]byte, 0, len(data)+len(data)/16), data[:8]...)}
	for file := (&reader{data: data[8:]}); len(file.data) > 0; {
		id, body := file.byte(), file.bytes()
		section := &reader{data: body}
		switch id {
		case importSection:
			m.imports = append(m.imports, section.imports()...)
		case tableSection:
			body = section.boundedTables()
		case codeSection:
			body = section.stoppableCode()
		}
		if err := cmp.Or(file.err, section.err); err != nil {
			return nil, err
		}
		m.binary = append(binary.AppendUvarint(append(m.binary, id), uint64(len(body))), body...)
	}
	return m, nil
}

// reader reads the binary format. After an error it is empty.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(err error) { r.data, r.err = nil, cmp.Or(r.err, err) }

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail(errDamaged)
		return []byte{0}
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte    { return r.take(1)[0] }
func (r *reader) bytes() []byte { return r.take(r.number()) }

func (r *reader) number() uint64 {
	value, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail(errDamaged)
		return 0
	}
	r.data = r.data[n:]
	return value
}

// limits reads the least and the greatest size of a table or a memory.
func (r *reader) limits() (least, most uint64) {
	bounded := r.byte()&1 != 0
	if least, most = r.number(), math.MaxUint64; bounded {
		most = r.number()
	}
	return least, most
}

func (r *reader) imports() (list []imported) {
	for n := r.number(); n > 0 && r.err == nil; n-- {
		item := imported{string(r.bytes()), string(r.bytes()), r.byte()}
		switch item.kind {
		case kindFunction:
			r.number()
		case kindTable:
			r.byte()
			r.limits()
		case kindMemory:
			r.limits()
		case kindGlobal:
			r.take(2)
		default:
			r.fail(errors.New("the module imports something that WebAssembly 2.0 lacks"))
		}
		if list = append(list, item); len(list) > maxImports {
			r.fail(fmt.Errorf("a module can have at most %d imports", maxImports))
		}
	}
	return list
}

func (r *reader) boundedTables() []byte {
	count := r.number()
	out := binary.AppendUvarint(nil, count)
	for n := count; n > 0 && r.err == nil; n-- {
		kind := r.byte()
		least, most := r.limits()
		if count > maxTables || least > maxTableSize {
			r.fail(fmt.Errorf("a module can have at most %d tables of %d entries", maxTables, maxTableSize))
		}
		out = binary.AppendUvarint(binary.AppendUvarint(append(out, kind, 1), least), min(most, maxTableSize))
	}
	return append(out, r.data...)
}

// stoppableCode starts every function with a loop that does nothing. wazero stops
// a module only at the head of a loop, so recursion alone could run for ever.
func (r *reader) stoppableCode() []byte {
	count := r.number()
	out := binary.AppendUvarint(make([]byte, 0, len(r.data)+len(r.data)/16), count)
	for ; count > 0 && r.err == nil; count-- {
		whole := r.bytes()
		body, locals := &reader{data: whole}, uint64(0)
		for groups := body.number(); groups > 0 && body.err == nil; groups-- {
			if locals += min(body.number(), maxLocals+1); locals > maxLocals {
				body.fail(fmt.Errorf("a function can have at most %d locals", maxLocals))
			}
			// In WebAssembly 2.0 a type is one byte. These two start longer ones.
			if kind := body.byte(); kind == 0x63 || kind == 0x64 {
				body.fail(errors.New("the module has typed references, which WebAssembly 2.0 lacks"))
			}
		}
		if body.err != nil {
			r.fail(body.err)
		}
		head, code := whole[:len(whole)-len(body.data)], bytes.TrimPrefix(body.data, []byte(emptyLoop))
		out = binary.AppendUvarint(out, uint64(len(head)+len(emptyLoop)+len(code)))
		out = append(append(append(out, head...), emptyLoop...), code...)
	}
	return append(out, r.data...)
}
