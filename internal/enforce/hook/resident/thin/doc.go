// Package thin hands a hook's call to the resident process, if one runs, before the rest of
// the program has started. Importing it is all that it takes.
//
// Go starts packages in the order of their names as soon as their imports have started.
// This one imports only os, syscall and time, so it comes before everything that is slow.
// Keep it so: even strings would put it behind most of the program.
package thin

import "time"

// Missed is the socket at which this process, a hook, found no resident process. It is
// empty if there is one, or if this hook cannot use one.
var Missed string

// Taken is what has been read of standard input by a hook that must now answer by itself.
var Taken []byte

// Spent is how long such a hook has waited for a resident process that took its call and gave no answer.
var Spent time.Duration

// OffVariable has every hook answer by itself, if it is not empty.
const OffVariable = "UMWELT_NO_RESIDENT"

// Folder is the folder of the sockets, in the state folder.
const Folder = "hooks"

// Ready is the byte with which the resident process says that it will take a call. Until
// then nothing has been sent, so the hook can still answer by itself.
const Ready = 1

// MaxPart is the size of the largest part of a message.
const MaxPart = 4 << 20

// Pack joins the parts of a message, each after its length. A request has the arguments
// and the environment, each as words that end in a NUL, and then the input. An answer has
// the exit status as one byte, the output and the errors.
func Pack(parts [3][]byte) (message []byte) {
	for _, part := range parts {
		size := len(part)
		message = append(append(message, byte(size>>24), byte(size>>16), byte(size>>8), byte(size)), part...)
	}
	return message
}

// Unpack returns the parts of a message, and whether it is all there.
func Unpack(message []byte) (parts [3][]byte, isWhole bool) {
	for i := range parts {
		if len(message) < 4 {
			return parts, false
		}
		size := uint32(message[0])<<24 | uint32(message[1])<<16 | uint32(message[2])<<8 | uint32(message[3])
		message = message[4:]
		if uint64(size) > uint64(len(message)) {
			return parts, false
		}
		parts[i], message = message[:size], message[size:]
	}
	return parts, len(message) == 0
}
