//go:build component

package main

// This file is wit/world.wit in the canonical ABI, as a generator of bindings would write it.

import (
	"fmt"
	"net/url"
	"strings"
	"unsafe"
)

// The host puts strings and lists where cabi_realloc says. It may ask before Go has
// started, and while no other call is allowed, so this is no ordinary allocation.
var (
	arena [1 << 17]uint64
	used  uint32
)

//go:wasmexport cabi_realloc
//go:nosplit
func realloc(_, _, _, size uint32) unsafe.Pointer {
	at := &arena[used]
	used += (size + 7) / 8
	return unsafe.Pointer(at)
}

// words is room for a result that is too large to be returned.
type words [16]uint32

// A result's first byte says that it is an error, and its payload comes next.
func (w *words) failed(at int) bool { return w[at]&0xff != 0 }

func address(text string) uint32 { return uint32(uintptr(unsafe.Pointer(unsafe.StringData(text)))) }

// returned and its text stay until the host has read them.
var (
	returned     words
	returnedText string
)

//go:wasmexport summarize
func summarize(repository string) *words {
	var notes strings.Builder
	err := writeNotes(&notes, repository)
	returned[0], returnedText = 0, notes.String()
	if err != nil {
		returned[0], returnedText = 1, err.Error()
	}
	returned[1], returned[2] = address(returnedText), uint32(len(returnedText))
	return &returned
}

//go:wasmimport wasi:http/types@0.2.12 [constructor]fields
func newFields() uint32

//go:wasmimport wasi:http/types@0.2.12 [method]fields.append
func appendField(fields uint32, name, value string, result *words)

//go:wasmimport wasi:http/types@0.2.12 [constructor]outgoing-request
func newRequest(fields uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-method
func setMethod(request, kind uint32, other string) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-scheme
func setScheme(request, isSet, kind uint32, other string) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-authority
func setAuthority(request, isSet uint32, authority string) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-path-with-query
func setPath(request, isSet uint32, path string) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.body
func requestBody(request uint32, result *words)

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-body.write
func bodyWriter(body uint32, result *words)

//go:wasmimport wasi:io/streams@0.2.12 [method]output-stream.blocking-write-and-flush
func write(stream uint32, data string, result *words)

//go:wasmimport wasi:io/streams@0.2.12 [resource-drop]output-stream
func dropWriter(stream uint32)

//go:wasmimport wasi:http/types@0.2.12 [static]outgoing-body.finish
func finishBody(body, hasTrailers, trailers uint32, result *words)

//go:wasmimport wasi:http/outgoing-handler@0.2.12 handle
func handle(request, hasOptions, options uint32, result *words)

//go:wasmimport wasi:http/types@0.2.12 [method]future-incoming-response.subscribe
func subscribe(future uint32) uint32

//go:wasmimport wasi:io/poll@0.2.12 [method]pollable.block
func block(pollable uint32)

//go:wasmimport wasi:http/types@0.2.12 [method]future-incoming-response.get
func getResponse(future uint32, result *words)

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-response.status
func statusOf(response uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-response.consume
func responseBody(response uint32, result *words)

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-body.stream
func bodyReader(body uint32, result *words)

//go:wasmimport wasi:io/streams@0.2.12 [method]input-stream.blocking-read
func read(stream uint32, most uint64, result *words)

// send is wasi:http.
func send(method, target string, headers map[string][]string, body []byte) (int, []byte, error) {
	const otherMethod, some, none = 9, 1, 0
	u, err := url.Parse(target)
	if err != nil {
		return 0, nil, err
	}
	// It is aligned as the host wants it.
	got := (*words)(unsafe.Pointer(new([8]uint64)))
	fields := newFields()
	for name, values := range headers {
		appendField(fields, name, strings.Join(values, ", "), got)
	}
	request := newRequest(fields)
	setMethod(request, otherMethod, method)
	setScheme(request, some, map[string]uint32{"http": 0, "https": 1}[u.Scheme], "")
	setAuthority(request, some, u.Host)
	setPath(request, some, u.RequestURI())
	requestBody(request, got)
	outgoing := got[1]
	handle(request, none, 0, got)
	if got.failed(0) {
		return 0, nil, fmt.Errorf("%s: wasi:http error %d", target, got[2]&0xff)
	}
	future := got[2]
	writeBody(outgoing, string(body), got)
	block(subscribe(future))
	getResponse(future, got)
	if got.failed(4) {
		return 0, nil, fmt.Errorf("%s: wasi:http error %d", target, got[6]&0xff)
	}
	return int(statusOf(got[6])), readBody(got[6], got), nil
}

func writeBody(body uint32, data string, got *words) {
	bodyWriter(body, got)
	stream := got[1]
	for ; data != ""; data = data[min(len(data), 4096):] {
		write(stream, data[:min(len(data), 4096)], got)
	}
	dropWriter(stream)
	finishBody(body, 0, 0, got)
}

func readBody(response uint32, got *words) (all []byte) {
	responseBody(response, got)
	bodyReader(got[1], got)
	for stream := got[1]; ; {
		start := used
		read(stream, 64<<10, got)
		used = start
		if got.failed(0) {
			return all
		}
		all = append(all, unsafe.Slice((*byte)(unsafe.Pointer(&arena[start])), got[2])...)
	}
}
