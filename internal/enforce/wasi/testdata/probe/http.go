//go:build wasip1 && !component

package main

import "unsafe"

//go:wasmimport umwelt http_request
func httpRequest(request unsafe.Pointer, requestLen uint32, buffer unsafe.Pointer, bufferLen uint32) int32
