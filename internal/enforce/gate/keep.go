package gate

import "context"

// Loss is the way in which a file's content is about to be lost.
type Loss uint8

const (
	// Overwritten is for a write into the file, or a change of its length.
	Overwritten Loss = iota
	// Unlinked is for a delete, or a rename onto the file. Its content stays as it is.
	Unlinked
)

// Keep is to be called before an allowed operation loses what is at an id.
func (r *Run) Keep(context.Context, string, Loss) error { return nil }
