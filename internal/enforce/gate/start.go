package gate

import "errors"

// ErrNotStartable says that a command or a module exists and could not be
// started. The sandbox and WASI both return it.
var ErrNotStartable = errors.New("cannot be started in the sandbox")
