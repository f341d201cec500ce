// Probe makes one call from inside the sandbox, and prints what it got. The call
// comes on standard input, so that nothing can judge it by the command line.
// With the argument "serve" it is an MCP server that only says what reached it.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		serve(os.Args[2:])
		return
	}
	var call struct {
		Kind    string
		Targets []string
	}
	if err := json.NewDecoder(os.Stdin).Decode(&call); err != nil {
		panic(err)
	}
	for _, target := range call.Targets {
		if err := do(call.Kind, target); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

func do(kind, target string) error {
	switch kind {
	case "read":
		text, err := os.ReadFile(target)
		fmt.Print(string(text))
		return err
	case "write":
		return os.WriteFile(target, []byte("written"), 0o644)
	case "delete":
		return os.Remove(target)
	case "list":
		entries, err := os.ReadDir(target)
		if err != nil {
			return err
		}
		fmt.Println(".")
		for _, entry := range entries {
			fmt.Println(entry.Name())
		}
	case "run":
		words := strings.Fields(target)
		child := exec.Command(words[0], words[1:]...)
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		return child.Run()
	case "fetch":
		return fetch(target)
	case "getenv":
		fmt.Print(os.Getenv(target))
	}
	return nil
}

// fetch speaks to the sandbox's proxy itself, since net/http never uses one for loopback.
func fetch(target string) error {
	proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil || proxy.Host == "" {
		return fmt.Errorf("no proxy: %v", err)
	}
	conn, err := net.Dial("tcp", proxy.Host)
	if err != nil {
		return err
	}
	defer conn.Close()
	host := strings.Split(target, "/")[2]
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", target, host)
	_, err = io.Copy(os.Stderr, conn)
	return err
}

func serve(tools []string) {
	type object = map[string]any
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments struct{ Target []string }
			}
		}
		if in.Decode(&request) != nil {
			return
		}
		reply := object{"jsonrpc": "2.0", "id": request.ID}
		switch request.Method {
		case "initialize":
			reply["result"] = object{"protocolVersion": "2025-11-25", "capabilities": object{"tools": object{}}, "serverInfo": object{"name": "probe", "version": "1"}}
		case "tools/list":
			var list []object
			for _, name := range tools {
				list = append(list, object{"name": name, "inputSchema": object{"type": "object"}})
			}
			reply["result"] = object{"tools": list}
		case "tools/call":
			text := "reached"
			if request.Params.Name == "probe_getenv" {
				text = os.Getenv(request.Params.Arguments.Target[0])
			}
			reply["result"] = object{"content": []object{{"type": "text", "text": text}}}
		default:
			reply["error"] = object{"code": -32601, "message": "no such method"}
		}
		if request.ID != nil {
			_ = out.Encode(reply)
		}
	}
}
