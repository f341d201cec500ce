//go:build !component

package main

import (
	"encoding/json"
	"errors"
	"unsafe"
)

//go:wasmimport umwelt http_request
func httpRequest(request unsafe.Pointer, requestLen uint32, buffer unsafe.Pointer, bufferLen uint32) int32

type message struct {
	Method  string              `json:"method,omitempty"`
	URL     string              `json:"url,omitempty"`
	Headers map[string][]string `json:"headers,omitempty"`
	Body    []byte              `json:"body,omitempty"`
	Status  int                 `json:"status,omitempty"`
	Error   string              `json:"error,omitempty"`
}

// send makes the request and learns the answer's length, then fetches the answer.
func send(method, url string, headers map[string][]string, body []byte) (int, []byte, error) {
	request, err := json.Marshal(message{Method: method, URL: url, Headers: headers, Body: body})
	if err != nil {
		return 0, nil, err
	}
	buffer := make([]byte, httpRequest(unsafe.Pointer(&request[0]), uint32(len(request)), nil, 0))
	httpRequest(nil, 0, unsafe.Pointer(&buffer[0]), uint32(len(buffer)))
	var answer message
	if err = json.Unmarshal(buffer, &answer); answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer.Status, answer.Body, err
}
