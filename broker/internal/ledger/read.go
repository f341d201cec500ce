package ledger

import (
	"context"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
)

// Page is how many records are read from the store at once.
const Page = 1000

// Span is the part of the log that is kept: the records from First up to, and without, Next.
type Span struct {
	First, Next int64
	// Start is the line that vouches for First, if the log has been pruned.
	Start []byte
}

// Span says which records there are. It verifies nothing.
func (l *Ledger) Span(ctx context.Context) (Span, error) {
	span := Span{First: 1}
	var err error
	if span.Start, err = l.Store.Get(ctx, startKey); err != nil {
		return span, err
	}
	if span.Start != nil {
		start, err := audit.Parse(span.Start)
		// An export's own start must not make it possible to shorten the stored log.
		if err != nil || start.Kind != audit.KindStart {
			return span, &audit.Fault{Seq: 1, Problem: "the signed start of the pruned log was changed"}
		}
		span.First = start.Seq
	}
	endLine, err := l.End(ctx)
	if err != nil {
		return span, err
	}
	if end, bad := audit.Parse(endLine); bad == nil {
		span.Next = max(end.Seq, span.First)
		return span, nil
	}
	// A log that has lost its end can still be read, to find out what happened.
	for span.Next = span.First; ; {
		lines, err := l.Store.Lines(ctx, span.Next-1, Page)
		if err != nil || len(lines) == 0 {
			return span, err
		}
		span.Next = lines[len(lines)-1].Seq + 1
	}
}

// Record returns the record with a number, or the next if that one is missing.
func (l *Ledger) Record(ctx context.Context, seq int64) (audit.Record, error) {
	lines, err := l.Store.Lines(ctx, seq-1, 1)
	if err != nil {
		return audit.Record{}, err
	}
	if len(lines) == 0 {
		return audit.Record{}, &audit.Fault{Seq: seq, Problem: "it is missing"}
	}
	r, err := audit.Parse(lines[0].Text)
	if err != nil {
		return r, &audit.Fault{Seq: lines[0].Seq, Problem: err.Error()}
	}
	return r, nil
}

// FirstSince returns the number of the first record of a span that is no older than a
// time, or the span's Next. Records are written in the order of their times.
func (l *Ledger) FirstSince(ctx context.Context, span Span, since time.Time) (int64, error) {
	low, high := span.First, span.Next
	for low < high {
		middle := low + (high-low)/2
		at, err := l.timeOf(ctx, middle)
		if err != nil {
			return 0, err
		}
		if at.Before(since) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, nil
}

// timeOf returns the time of the first record from a number on that can be read, or else
// the present. So one damaged record stops neither a search nor expiry.
func (l *Ledger) timeOf(ctx context.Context, seq int64) (time.Time, error) {
	for {
		lines, err := l.Store.Lines(ctx, seq-1, 1)
		if err != nil || len(lines) == 0 {
			return l.Now(), err
		}
		if r, bad := audit.Parse(lines[0].Text); bad == nil {
			return r.Timestamp, nil
		}
		seq = lines[0].Seq + 1
	}
}
