package secret

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

const (
	// MinLength is the fewest bytes in a value. Masking a shorter one would garble
	// ordinary text, and give it away by what is masked.
	MinLength = 4
	// MaxLength is the most.
	MaxLength = 64 << 10
	// CommandTimeout is how long a `command:` source may take.
	CommandTimeout = 30 * time.Second
	// keepFor is how long a value is used before its source is read again.
	keepFor = time.Minute
	// maxRemembered bounds the earlier values of one secret that are still masked.
	maxRemembered = 8
)

// Vault fetches values, and remembers them so that they can be masked.
type Vault struct {
	root     string
	mu       sync.Mutex
	entries  map[string]*entry
	scrubber atomic.Pointer[Scrubber]
}

type entry struct {
	// turn is held while the source is read, which may be slow.
	turn    chan struct{}
	fetched time.Time
	err     error
	// values ends with the current one. It changes under the vault's lock too.
	values []string
}

// NewVault returns a vault whose files and commands start from the world's root.
func NewVault(root string) *Vault {
	v := &Vault{root: root, entries: map[string]*entry{}}
	v.scrubber.Store(NewScrubber())
	return v
}

// Value returns a secret's value. Errors never hold any of it.
func (v *Vault) Value(ctx context.Context, s Secret) (string, error) { return v.value(ctx, s, true) }

func (v *Vault) value(ctx context.Context, s Secret, retry bool) (string, error) {
	key := s.source.Kind + ":" + s.source.Text
	v.mu.Lock()
	e := v.entries[key]
	if e == nil {
		e = &entry{turn: make(chan struct{}, 1)}
		v.entries[key] = e
	}
	v.mu.Unlock()
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if time.Since(e.fetched) > keepFor || (e.err != nil && retry) {
		var value string
		if value, e.err = s.fetch(ctx, v.root); e.err == nil {
			v.remember(e, value)
		}
		e.fetched = time.Now()
	}
	if e.err != nil {
		return "", fmt.Errorf("cannot get secret %q: %w", s.ID, e.err)
	}
	return e.values[len(e.values)-1], nil
}

// Mask has a value masked that comes from no secret of the world.
func (v *Vault) Mask(value string) {
	e := &entry{}
	v.mu.Lock()
	if known := v.entries["mask:"+value]; known != nil {
		e = known
	}
	v.entries["mask:"+value] = e
	v.mu.Unlock()
	v.remember(e, value)
}

func (v *Vault) remember(e *entry, value string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(e.values) > 0 && e.values[len(e.values)-1] == value {
		return
	}
	e.values = append(e.values[max(0, len(e.values)-maxRemembered):], value)
	var all []string
	for _, other := range v.entries {
		all = append(all, other.values...)
	}
	v.scrubber.Store(NewScrubber(all...))
}

// Scrubber masks the values fetched so far, and those of the given secrets that
// lie in the environment or in a file, where a tool might come upon them.
func (v *Vault) Scrubber(also []Secret) *Scrubber {
	for _, s := range also {
		if s.source.Kind != "command" {
			_, _ = v.value(context.Background(), s, false) // what has no value cannot leak
		}
	}
	return v.scrubber.Load()
}

func (s Secret) fetch(ctx context.Context, root string) (value string, err error) {
	switch s.source.Kind {
	case "env":
		value = os.Getenv(s.source.Text)
		if value == "" {
			return "", fmt.Errorf("%s is not set in the broker's environment", s.source.Text)
		}
	case "file":
		file, _, err := textfile.Read(s.source.File(root), s.source.Text, MaxLength)
		if err != nil {
			return "", err
		}
		value = file.Text
	default:
		if value, err = s.run(ctx, root); err != nil {
			return "", err
		}
	}
	value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
	if len(value) < MinLength || len(value) > MaxLength {
		return "", fmt.Errorf("its value must have between %d and %d bytes", MinLength, MaxLength)
	}
	return value, nil
}

func (s Secret) run(ctx context.Context, root string) (string, error) {
	argv, err := s.source.Argv()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, CommandTimeout)
	defer cancel()
	// Its stderr is dropped, since it might hold the value.
	var out boundedBuffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.WaitDelay = root, &out, time.Second
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("its command failed (run it by hand to see why): %w", errors.Join(err, ctx.Err()))
	}
	return out.text.String(), nil
}

type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > MaxLength {
		return 0, fmt.Errorf("it printed more than %d bytes", MaxLength)
	}
	return b.text.Write(p)
}
