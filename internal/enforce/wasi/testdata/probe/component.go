//go:build wasip1 && component

package main

import "unsafe"

// A component has wasi:http instead.
func httpRequest(unsafe.Pointer, uint32, unsafe.Pointer, uint32) int32 { return 0 }

//go:wasmexport wasi:cli/run@0.2.12#run
func run() uint32 {
	main()
	return 0
}

var (
	arena [1 << 16]uint64
	used  uint32
)

// Without this, the adapter to preview 1 takes pages that Go's heap then uses too.
//
//go:wasmexport cabi_realloc
//go:nosplit
func realloc(_, _, _, size uint32) unsafe.Pointer {
	at := &arena[used]
	used += (size + 7) / 8
	return unsafe.Pointer(at)
}
