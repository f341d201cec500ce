package preview2

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// maxRandom is how many random bytes one call can ask for.
const maxRandom = 64 << 20

// basics are the command line, the variables, the clocks and random numbers.
func (h *host) basics() map[string]functions {
	return map[string]functions{
		"wasi:cli/environment": {
			"get-environment": func(tuple) value {
				pairs := tuple{}
				for _, pair := range h.start.Env {
					name, text, _ := strings.Cut(asString(pair), "=")
					pairs = append(pairs, tuple{name, text})
				}
				return pairs
			},
			"get-arguments": func(tuple) value {
				words := tuple{}
				for _, word := range h.start.Argv {
					words = append(words, asString(word))
				}
				return words
			},
			"initial-cwd": func(tuple) value { return asString(h.start.Dir) },
		},
		"wasi:cli/exit": {
			"exit": func(args tuple) value {
				if args[0] == succeeded(nil) {
					return h.exit(0)
				}
				return h.exit(1)
			},
			"exit-with-code": func(args tuple) value { return h.exit(int(args[0].(uint32))) },
		},
		"wasi:cli/terminal-stdin":  {"get-terminal-stdin": always(nil)},
		"wasi:cli/terminal-stdout": {"get-terminal-stdout": always(nil)},
		"wasi:cli/terminal-stderr": {"get-terminal-stderr": always(nil)},
		"wasi:clocks/wall-clock": {
			"now":        func(tuple) value { return datetime(time.Now().UnixNano()) },
			"resolution": func(tuple) value { return datetime(int64(time.Microsecond)) },
		},
		"wasi:clocks/monotonic-clock": {
			// Go's own runtime takes a time of zero for a fault.
			"now":                func(tuple) value { return uint64(max(time.Since(h.started), 1)) },
			"resolution":         always(uint64(1)),
			"subscribe-instant":  func(args tuple) value { return &pollable{at: h.started.Add(duration(args[0]))} },
			"subscribe-duration": func(args tuple) value { return &pollable{at: time.Now().Add(duration(args[0]))} },
		},
		"wasi:random/random":        {"get-random-bytes": randomBytes, "get-random-u64": randomNumber},
		"wasi:random/insecure":      {"get-insecure-random-bytes": randomBytes, "get-insecure-random-u64": randomNumber},
		"wasi:random/insecure-seed": {"insecure-seed": func(tuple) value { return tuple{randomNumber(nil), randomNumber(nil)} }},
	}
}

func (h *host) exit(status int) value {
	h.client.End(wire.End{Status: status}, nil)
	return nil
}

// asString makes text fit for a component, whose strings are always UTF-8.
func asString(text wire.Raw) string { return strings.ToValidUTF8(string(text), "\uFFFD") }

// duration reads nanoseconds. Past a century or so, all are the same.
func duration(nanoseconds value) time.Duration {
	return time.Duration(min(nanoseconds.(uint64), math.MaxInt64/2))
}

func datetime(nanoseconds int64) value {
	since := uint64(max(nanoseconds, 0))
	return tuple{since / 1e9, uint32(since % 1e9)}
}

func randomBytes(args tuple) value {
	if args[0].(uint64) > maxRandom {
		panic(fmt.Errorf("one call can have at most %d MiB of random bytes", maxRandom>>20))
	}
	data := make([]byte, args[0].(uint64))
	_, _ = rand.Read(data) // it never fails
	return data
}

func randomNumber(tuple) value {
	return binary.LittleEndian.Uint64(randomBytes(tuple{uint64(8)}).([]byte))
}

// network is the handle that a guest needs before it can be refused a socket.
type network struct{}

func (network) kind() string { return "network" }

// sockets refuses every socket and lookup. The libraries of Rust, C and Python import these whether or not they are used.
func sockets() map[string]functions {
	const accessDenied = uint32(1)
	denied := always(failed(accessDenied))
	return map[string]functions{
		"wasi:sockets/instance-network":  {"instance-network": always(network{})},
		"wasi:sockets/network":           {"network-error-code": always(nil)},
		"wasi:sockets/tcp-create-socket": {"create-tcp-socket": denied},
		"wasi:sockets/udp-create-socket": {"create-udp-socket": denied},
		"wasi:sockets/ip-name-lookup":    {"resolve-addresses": denied},
		"wasi:sockets/tcp":               {},
		"wasi:sockets/udp":               {},
	}
}
