package broker

import (
	"io"

	"github.com/umwelt-policy/umwelt/internal/net/secret"
)

// Scrubber masks secrets with "*", as they are and in the usual encodings.
type Scrubber struct{ secrets *secret.Scrubber }

// Scrubber masks every secret that the broker has handed out, and those of the
// world that are in its environment or in files.
func (b *Broker) Scrubber() *Scrubber {
	var all []secret.Secret
	if p := b.projectPolicy(); p != nil {
		all = p.secrets
	}
	return &Scrubber{b.vault.Scrubber(all)}
}

// Bytes returns data with every secret masked. It does not change data.
func (s *Scrubber) Bytes(data []byte) []byte { return s.secrets.Bytes(data) }

// String is [Scrubber.Bytes] for text.
func (s *Scrubber) String(text string) string { return s.secrets.String(text) }

// Error returns err, or only its masked text if that held a secret.
func (s *Scrubber) Error(err error) error { return s.secrets.Error(err) }

// Reader masks what is read from r.
func (s *Scrubber) Reader(r io.Reader) io.Reader { return s.secrets.Reader(r) }

// Writer masks what is written to w. Close writes what was held back, and leaves w open.
func (s *Scrubber) Writer(w io.Writer) io.WriteCloser { return s.secrets.Writer(w) }
