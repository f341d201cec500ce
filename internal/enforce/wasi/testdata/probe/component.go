//go:build wasip1 && component

package main

import "unsafe"

// A component has wasi:http instead.
func httpRequest(unsafe.Pointer, uint32, unsafe.Pointer, uint32) int32 { return 0 }
