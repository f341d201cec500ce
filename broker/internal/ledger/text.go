package ledger

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// The texts of calls are kept beside the chain, and are erased as they expire by
// whichever process next writes to the log, or is running then.

const (
	// DefaultKeep is how long a text is kept unless a person has said otherwise.
	DefaultKeep = 30 * 24 * time.Hour

	textPrefix = "text/" // + the number of its record
	keepingKey = "texts" // keeping

	// eraseStep is how many records' texts are erased at once, and eraseFor how long one
	// commit goes on with that. A backlog must not hold up the call that happens to meet it.
	eraseStep = 2000
	eraseFor  = 250 * time.Millisecond
	// eraseRetry is the pause after a failure to erase.
	eraseRetry = time.Minute
)

func textKey(seq int64) string { return fmt.Sprintf("%s%016x", textPrefix, seq) }

// keeping says how long texts are kept, and how far they have been erased.
type keeping struct {
	// Keep is nil for [DefaultKeep].
	Keep *time.Duration `json:"keep,omitempty"`
	// From is the first record that may have a text, and Oldest is no later than its time.
	// Both are zero until there has been a text.
	From   int64     `json:"from,omitempty"`
	Oldest time.Time `json:"oldest,omitzero"`
}

func (k keeping) keep() time.Duration {
	if k.Keep == nil {
		return DefaultKeep
	}
	return *k.Keep
}

// due returns when there will be something to erase. It is a little late, so that
// texts go an hour's worth at a time and not one with each call.
func (k keeping) due() time.Time { return k.Oldest.Add(k.keep() + min(k.keep()/24, time.Hour)) }

func (k keeping) isDue(now time.Time) bool {
	// A clock that was once far ahead must not put expiry off.
	clockWasAhead := k.Oldest.After(now.Add(time.Hour))
	return k.From > 0 && (!now.Before(k.due()) || clockWasAhead)
}

// LogWithText is [Tx.Log] for a record that has a text, spelt as [audit.Canonical] spells it.
func (t *Tx) LogWithText(r audit.Record, text []byte) {
	if kept := t.keeping(); text != nil && kept.keep() > 0 {
		seq := t.batch.next + int64(len(t.lines))
		r.TextDigest = audit.TextDigest(text)
		t.Set(textKey(seq), text)
		if kept.From == 0 {
			kept.From, kept.Oldest = seq, t.Now.UTC()
			Put(t, keepingKey, kept)
		}
	}
	t.Log(r)
}

func (t *Tx) keeping() keeping {
	value, isWritten := t.values[keepingKey]
	if !isWritten {
		value, isWritten = t.batch.values[keepingKey]
	}
	if !isWritten {
		return t.batch.kept
	}
	kept, _ := Decode[keeping](store.Pair{Key: keepingKey, Value: value}) // it has just been encoded
	return kept
}

// loadKeeping reads how texts are kept only if another process has written to the log since.
func (l *Ledger) loadKeeping(b *batch) error {
	end, err := b.get(endKey)
	if err == nil && (end == nil || !bytes.Equal(end, l.keptAt) || l.kept.isDue(l.Now())) {
		l.kept, err = Get[keeping](b.ctx, b.from, keepingKey)
		l.keptAt = end
	}
	if err != nil {
		l.keptAt = nil
	}
	b.kept = l.kept
	return err
}

// noteKeeping takes in what a batch has committed.
func (l *Ledger) noteKeeping(b *batch) {
	l.kept = (&Tx{batch: b}).keeping()
	if end, isWritten := b.values[endKey]; isWritten {
		l.keptAt = end
	}
}

// SetKeep sets how long texts are kept. The caller logs that, which tells other processes to look.
func (t *Tx) SetKeep(keep time.Duration) {
	kept := t.keeping()
	kept.Keep = &keep
	Put(t, keepingKey, kept)
}

// Keep returns how long texts are kept.
func (l *Ledger) Keep(ctx context.Context) (time.Duration, error) {
	kept, err := Get[keeping](ctx, l.Store, keepingKey)
	return kept.keep(), err
}

// Texts returns the texts of the records from one number up to another, by their numbers.
func (l *Ledger) Texts(ctx context.Context, from, to int64) (map[int64][]byte, error) {
	pairs, err := l.Store.Scan(ctx, textKey(from), textKey(to))
	texts := make(map[int64][]byte, len(pairs))
	for _, pair := range pairs {
		seq, _ := strconv.ParseInt(pair.Key[len(textPrefix):], 16, 64) // no record has the number 0
		texts[seq] = pair.Value
	}
	return texts, err
}

// Expire erases every text that is due, however long that takes.
func (l *Ledger) Expire(ctx context.Context) error {
	for {
		kept, err := Get[keeping](ctx, l.Store, keepingKey)
		if err != nil || !kept.isDue(l.Now()) {
			return err
		}
		note, err := l.erase(ctx, kept)
		if err == nil {
			err = l.Update(ctx, note)
		}
		if err != nil {
			return fmt.Errorf("cannot erase the texts that have expired: %w", err)
		}
	}
}

// erase erases expired texts for a while, and returns the update that notes how far it got.
func (l *Ledger) erase(ctx context.Context, kept keeping) (note func(*Tx) error, err error) {
	now := l.Now()
	span, err := l.Span(ctx)
	if err != nil {
		return nil, err
	}
	span.First = min(max(span.First, kept.From), span.Next)
	fresh, err := l.FirstSince(ctx, span, now.Add(1-kept.keep()))
	if err != nil {
		return nil, err
	}
	if kept.keep() == 0 {
		fresh = span.Next
	}
	from := span.First
	for began := time.Now(); from < fresh && time.Since(began) < eraseFor; {
		from = min(from+eraseStep, fresh)
		if err := l.Store.Erase(ctx, textKey(0), textKey(from)); err != nil {
			return nil, err
		}
	}
	oldest, err := l.timeOf(ctx, from)
	if err != nil {
		return nil, err
	}
	if oldest.After(now) {
		oldest = now
	}
	return func(tx *Tx) error {
		latest := tx.keeping()
		latest.From, latest.Oldest = from, oldest.UTC()
		if from == span.Next && kept.keep() == 0 && latest.keep() == 0 {
			// No text is left and none will come, so nothing is due. Whoever changes that logs it.
			latest.From, latest.Oldest = 0, time.Time{}
		}
		Put(tx, keepingKey, latest)
		return nil
	}, nil
}

// expireDue is the writer's share of expiry, after each commit. A failure refuses no call:
// it is tried again, and whoever reads the log is told.
func (l *Ledger) expireDue() {
	if l.kept.isDue(l.Now()) && time.Since(l.eraseFailed) > eraseRetry {
		ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
		defer cancel()
		note, err := l.erase(ctx, l.kept)
		if err == nil {
			err = l.commit([]*job{{do: note}})
		}
		if err != nil {
			l.eraseFailed = time.Now()
		}
	}
	if l.kept.From == 0 || l.kept.due().Equal(l.wakeFor) {
		return
	}
	// A process that lasts must erase also while no call comes. A timer stands still
	// while the machine sleeps, so it is never set for long.
	l.wakeFor = l.kept.due()
	wait := min(max(l.wakeFor.Sub(l.Now()), time.Second), time.Hour)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wake != nil {
		l.wake.Stop()
	}
	l.wake = time.AfterFunc(wait, func() {
		_ = l.Update(context.Background(), func(*Tx) error { // the next call tries again
			l.wakeFor = time.Time{}
			return nil
		})
	})
}
