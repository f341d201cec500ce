// Package wire is what umwelt and the runtime's process say to each other, over
// that process's standard input and output.
//
// umwelt sends an [Order], and the runtime answers with a [Note]. Between the order
// to start and the note that the guest has ended, the runtime sends requests, each
// of which gets a [Reply]. Guest code may have taken the runtime over by then, so
// umwelt believes none of them.
package wire

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/samyfodil/wazy/sys"
)

const (
	// MaxBody is the size of the largest HTTP body, either way, and of a function's result.
	MaxBody = 32 << 20
	// MaxChunk is the most that one request reads or writes of a file or a stream.
	MaxChunk = 1 << 20
	// MaxHead bounds [HTTPRequest.Size].
	MaxHead = 1 << 20
	// MaxNote bounds a note, apart from its data. It has room for such a request in JSON.
	MaxNote = 8 * MaxHead
	// MaxMemory is what a guest can have, whatever its cap.
	MaxMemory = 4 << 30
)

// The caps that the runtime watches.
const (
	Memory  = "memory"
	CPUTime = "cpu-time"
)

// TooManyFiles is the answer to an opening past `max-fds`. The runtime has no name for it.
const TooManyFiles sys.Errno = 1000

// Raw is text that need not be UTF-8, such as a file's name, which JSON would change.
type Raw string

// MarshalText implements [encoding.TextMarshaler].
func (r Raw) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(r)), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Raw) UnmarshalText(text []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	*r = Raw(decoded)
	return err
}

// Convert turns strings into [Raw], or back.
func Convert[To, From ~string](list []From) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = To(item)
	}
	return converted
}

// An Order has one of its fields set.
type Order struct {
	// Load says that the data is the binary. The answer has its [World].
	Load bool `json:",omitempty"`
	// Choose names the function to call. Without it, the guest runs as a command.
	Choose *Call `json:",omitempty"`
	// Compile is the last order in which the runtime can open a file.
	Compile *Compile `json:",omitempty"`
	Start   *Start   `json:",omitempty"`
}

// A Call is a function with its arguments, which are the order's data.
type Call struct {
	// Name is the function's. The data is then a JSON object, and so will the result be.
	// Without a name, the data is a whole call such as `summarize("x")`.
	Name string
}

// Compile names the folder for this binary's compiled code, if there is one.
type Compile struct{ Cache Raw }

// Start is what a guest starts with. A cap of zero is not set.
type Start struct {
	Argv, Env []Raw
	// Dir is the id of the working folder.
	Dir     Raw
	Memory  int64
	CPUTime time.Duration
}

// A Note is a request, or else the answer to an order.
type Note struct {
	Request *Request `json:",omitempty"`
	// Failure says why the order could not be carried out.
	Failure string `json:",omitempty"`
	// Chosen is the one name of the function that a call has named in any way.
	Chosen string `json:",omitempty"`
	World  *World `json:",omitempty"`
	End    *End   `json:",omitempty"`
}

// World is what a binary imports and exports.
type World struct {
	Imports []Import
	Exports []Export
	// IsCommand says that it can run without a function being chosen.
	IsCommand bool
}

// An Import is an interface or a function of a component, or "module.function" of a module.
type Import struct {
	Name string
	// Missing names what umwelt lacks of it, if anything.
	Missing string `json:",omitempty"`
	// TypesOnly says that it has no functions, and so gives nothing.
	TypesOnly bool `json:",omitempty"`
}

// An Export is a function of a component.
type Export struct {
	Name, Signature string
	// Unusable says why it cannot be called, if it cannot.
	Unusable string `json:",omitempty"`
	// Input and Output are JSON schemas. A function that returns nothing has no Output.
	Input, Output json.RawMessage `json:",omitempty"`
}

// End is how a guest ended. If a function returned a value, that is the note's data.
type End struct {
	Status int
	// Trap says what went wrong, and Exceeded names the cap that was passed.
	Trap, Exceeded string `json:",omitempty"`
}

// Op is the kind of a request.
type Op int

// The operations on paths, on open files, and the rest. Those on paths and files are
// the methods of [sys.FS] and [sys.File].
const (
	// Alive asks nothing, and gets no reply. Sending it fails once umwelt has gone.
	Alive Op = iota

	Open
	Stat
	Lstat
	Mkdir
	Rename
	Rmdir
	Unlink
	Link
	Symlink
	Readlink
	Utimens

	FileStat
	Read
	Pread
	Seek
	Readdir
	Write
	Pwrite
	Truncate
	Sync
	FileUtimens
	SetAppend
	Close

	// Stdout and Stderr get no reply.
	Stdout
	Stderr
	// Stdin and Fetch may take long; see [Request.Later].
	Stdin
	Fetch
	// Wait replies with those of some jobs that are done, once one is or the time is up.
	Wait
	// Take replies as the request that made a job would have. Cancel does without.
	Take
	Cancel
)

// A Handle stands for an open file or a job. None is zero.
type Handle int

// A Request is one thing that a guest asks of the world. What it writes is the note's data.
type Request struct {
	Op       Op
	Path, To Raw    `json:",omitempty"`
	Handle   Handle `json:",omitempty"`
	// A and B are the operation's numbers, in the order of its method's parameters.
	A, B int64 `json:",omitempty"`
	// Later asks for a job at once, in place of the reply.
	Later bool         `json:",omitempty"`
	Jobs  []Handle     `json:",omitempty"`
	HTTP  *HTTPRequest `json:",omitempty"`
}

// A Reply answers a request. What was read is its data.
type Reply struct {
	Errno   sys.Errno   `json:",omitempty"`
	Handle  Handle      `json:",omitempty"`
	N       int64       `json:",omitempty"`
	Stat    *sys.Stat_t `json:",omitempty"`
	Entries []Entry     `json:",omitempty"`
	Jobs    []Handle    `json:",omitempty"`
	HTTP    HTTPAnswer  `json:",omitzero"`
}

// An Entry is a name in a folder.
type Entry struct {
	Name Raw
	Ino  sys.Inode
	Type sys.FileType
}

// A Field is one line of an HTTP header.
type Field struct{ Name, Value Raw }

// HTTPRequest is a request without its body.
type HTTPRequest struct {
	Method, URL Raw
	Header      []Field
	// FirstByte and BetweenBytes are how long the guest will wait, if not zero.
	FirstByte, BetweenBytes time.Duration
}

// Size returns about how many bytes the request takes before its body.
func (r *HTTPRequest) Size() int {
	size := len(r.Method) + len(r.URL)
	for _, field := range r.Header {
		size += len(field.Name) + len(field.Value) + len(": \r\n")
	}
	return size
}

// HTTPAnswer is a response without its body, or else a failure.
type HTTPAnswer struct {
	Status int
	Header []Field
	Error  string
	// Refused names the control that refused the request, if one did.
	Refused  string
	TimedOut bool
}

// Send writes a message, and the data that goes with it.
func Send[M Order | Note | Reply](w *bufio.Writer, message M, data []byte) error {
	header, err := json.Marshal(message)
	if err != nil {
		return err
	}
	sizes := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(header))), uint64(len(data)))
	for _, part := range [][]byte{sizes, header, data} {
		_, _ = w.Write(part) // Flush has the error
	}
	return w.Flush()
}

// Receive reads a message whose header and data are within some sizes. The data goes into room if it fits.
func Receive[M Order | Note | Reply](r *bufio.Reader, maxHeader, maxData uint64, room []byte) (message M, data []byte, err error) {
	var sizes [2]uint64
	for i, most := range [...]uint64{maxHeader, maxData} {
		if sizes[i], err = binary.ReadUvarint(r); err != nil {
			return message, nil, err
		}
		if sizes[i] > most {
			return message, nil, fmt.Errorf("a message of %d bytes is over the limit of %d", sizes[i], most)
		}
	}
	header := make([]byte, sizes[0])
	data = room
	if sizes[1] > uint64(len(room)) {
		data = make([]byte, sizes[1])
	}
	data = data[:sizes[1]]
	for _, part := range [][]byte{header, data} {
		if _, err := io.ReadFull(r, part); err != nil {
			return message, nil, err
		}
	}
	err = json.Unmarshal(header, &message)
	return message, data, err
}

// IsComponent says whether a binary is a component, by the layer in its preamble.
func IsComponent(binary []byte) bool { return len(binary) >= 8 && binary[6] == 1 }
