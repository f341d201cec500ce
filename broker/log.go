package broker

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/keys"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// Export says what an export holds. The zero Export is the whole log without texts.
type Export struct {
	// After and Since leave out the records up to a number, and those before a time.
	After int64
	Since time.Time
	// Texts adds the text of each call that still has one.
	Texts bool
}

// ExportAudit writes the log as JSON lines, ending with its signed end. It leaves the texts out.
func (b *Broker) ExportAudit(ctx context.Context, w io.Writer) error {
	return b.ExportSlice(ctx, w, Export{})
}

// ExportSlice is [Broker.ExportAudit] for the later part of the log, or with the texts.
// A slice begins with a signed start, so that it verifies by itself.
func (b *Broker) ExportSlice(ctx context.Context, w io.Writer, what Export) error {
	span, err := b.exportSpan(ctx, what)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	write := func(line []byte) error {
		_, _ = out.Write(line) // the error stays for the next write
		return out.WriteByte('\n')
	}
	if span.Start != nil {
		_ = write(span.Start)
	}
	// Texts are read a page at a time, from the first record that is young enough to have one.
	textsTo := span.Next
	if what.Texts {
		if textsTo, err = b.firstWithText(ctx, span); err != nil {
			return err
		}
	}
	var texts map[int64][]byte
	err = b.ledger.Lines(ctx, span.First-1, func(line store.Line) (err error) {
		if what.Texts && line.Seq >= textsTo {
			textsTo = line.Seq + ledger.Page
			if texts, err = b.ledger.Texts(ctx, line.Seq, textsTo); err != nil {
				return err
			}
		}
		if err := write(line.Text); err != nil || texts[line.Seq] == nil {
			return err
		}
		return write(audit.TextLine(line.Seq, texts[line.Seq]))
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

func (b *Broker) exportSpan(ctx context.Context, what Export) (ledger.Span, error) {
	span, err := b.ledger.Span(ctx)
	if err != nil {
		return span, err
	}
	kept := span.First
	span.First = max(span.First, min(what.After, span.Next-1)+1)
	if !what.Since.IsZero() {
		span.First, err = b.ledger.FirstSince(ctx, span, what.Since)
	}
	if err != nil || span.First == kept {
		return span, err
	}
	before, err := b.ledger.Record(ctx, span.First-1)
	if err == nil {
		span.Start, err = b.ledger.SignStart(audit.KindSlice, &before)
	}
	return span, err
}

// firstWithText returns the number of the first record whose text has not expired.
func (b *Broker) firstWithText(ctx context.Context, span ledger.Span) (int64, error) {
	keep, err := b.ledger.Keep(ctx)
	if err != nil {
		return 0, err
	}
	return b.ledger.FirstSince(ctx, span, b.opts.Now().Add(1-keep))
}

// ReadAudit calls each with the records that follow number after, without
// verifying the chain. An error from each stops it.
func (b *Broker) ReadAudit(ctx context.Context, after int64, each func(audit.Record) error) error {
	_, err := b.ReadLog(ctx, LogQuery{After: after}, func(entry LogEntry) error { return each(entry.Record) })
	return err
}

// Checkpoint returns the log's signed end, as one line. Kept elsewhere, it later
// shows that the log still holds all that it held now.
func (b *Broker) Checkpoint(ctx context.Context) ([]byte, error) {
	line, err := b.ledger.End(ctx)
	if err == nil && line == nil {
		err = errors.New("the audit log is empty")
	}
	return line, err
}

// VerifyAudit checks the stored log, against this broker's keys unless trust
// names others. If the log is bad, the error is an [*audit.Fault].
func (b *Broker) VerifyAudit(ctx context.Context, trust audit.Trust) (audit.Summary, error) {
	if len(trust.Keys) == 0 {
		keys, err := b.Keys()
		if err != nil {
			return audit.Summary{}, err
		}
		for _, key := range keys {
			trust.Keys = append(trust.Keys, key.Public)
		}
	}
	r, w := io.Pipe()
	defer r.Close() //nolint:errcheck // it only stops the writer
	go func() { w.CloseWithError(b.ExportSlice(ctx, w, Export{Texts: true})) }()
	summary, err := audit.Verify(r, trust)
	if err != nil {
		return summary, err
	}
	// An older copy of the log is signed as well as the latest, so only the replicas can tell.
	loss, err := b.ledger.Loss(ctx)
	if loss != nil {
		err = &audit.Fault{Seq: min(loss.Found+1, loss.Had), Problem: fmt.Sprintf("it was lost: %v", loss)}
	}
	return summary, err
}

// Key is the public half of a signing key.
type Key struct {
	ID      string            `json:"id"`
	Public  ed25519.PublicKey `json:"public"`
	Created time.Time         `json:"created"`
	Retired time.Time         `json:"retired,omitzero"`
}

// Keys returns the keys that have signed credentials and the log, the current one last.
func (b *Broker) Keys() ([]Key, error) {
	// While the store is down, those that are known are still worth having.
	_ = b.ledger.FollowKeys(context.Background())
	return publicKeys(b.ledger.Keys)
}

// ReadKeys is [Broker.Keys] for a state folder, whatever its store. It creates
// nothing, and returns none if no broker has used the folder.
func ReadKeys(state string) ([]Key, error) {
	file := &keys.File{Path: filepath.Join(state, keyFile)}
	if _, err := os.Stat(file.Path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return publicKeys(file)
}

func publicKeys(file *keys.File) ([]Key, error) {
	ring, err := file.Load()
	if err != nil {
		return nil, err
	}
	keys := make([]Key, len(ring.Keys))
	for i, k := range ring.Keys {
		keys[i] = Key{credential.KeyID(k.Public), k.Public, k.Created, k.Retired}
	}
	return keys, nil
}

// RotateKey replaces the signing key, and returns the new one's id. Processes on the same
// state folder follow at once. So do replicas, which find the new key in their store,
// sealed with the old one. Credentials already minted stay good.
func (b *Broker) RotateKey(ctx context.Context, by string) (id string, err error) {
	return b.rotateKey(ctx, by, true)
}

// RotateKeyLocally is [Broker.RotateKey] for a key that someone may have who can also read the
// store. The new one stays out of it, so replicas refuse every call until they get the key file.
func (b *Broker) RotateKeyLocally(ctx context.Context, by string) (id string, err error) {
	return b.rotateKey(ctx, by, false)
}

func (b *Broker) rotateKey(ctx context.Context, by string, share bool) (id string, err error) {
	err = b.ledger.Update(ctx, func(tx *ledger.Tx) (err error) {
		id, err = b.ledger.Rotate(tx, share)
		tx.Log(audit.Record{Kind: audit.KindRotation, By: clip(by), Reason: fmt.Sprintf("the signing key is now %s", id)})
		return err
	})
	if err != nil {
		return "", err
	}
	return id, b.ledger.FollowKeys(ctx)
}
