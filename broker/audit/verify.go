package audit

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/internal/format/strictjson"
)

// Sign makes a checkpoint or an end vouch for its place in the chain.
func (r *Record) Sign(key ed25519.PrivateKey) {
	r.Key = key[ed25519.SeedSize:]
	r.Signature = ed25519.Sign(key, r.message())
}

// Signed reports whether the record's signature is by the key that it names.
func (r *Record) Signed() bool {
	return len(r.Key) == ed25519.PublicKeySize && ed25519.Verify(r.Key, r.message(), r.Signature)
}

func (r *Record) message() []byte {
	return fmt.Appendf(nil, "umwelt audit 1\x00%s %d %s %s", r.Kind, r.Seq, r.Prev, r.Timestamp.UTC().Format(time.RFC3339Nano))
}

// Fault names the first record of a log that is bad.
type Fault struct {
	Seq     int64
	Problem string
}

func (f *Fault) Error() string { return fmt.Sprintf("record %d: %s", f.Seq, f.Problem) }

// Trust is what a log is checked against.
type Trust struct {
	// Keys are those that may have signed. With none, any key will do, and the
	// caller must judge [Summary.Keys].
	Keys []ed25519.PublicKey
	// Anchor is the end of an earlier export, if one was kept. It exposes a log
	// that was put back to an older copy, or rewritten by the key's holder.
	Anchor *Record
}

// Summary describes a log that holds.
type Summary struct {
	// Records is the number of the last record. Skipped counts those before the first,
	// which were pruned or left out of the export.
	Records, Skipped int64
	// Texts counts the texts that came with their records.
	Texts int64
	// Head is the hash of the last record.
	Head string
	// Keys are those that signed, in order of first use.
	Keys []ed25519.PublicKey
}

// String says how many records hold, and what is not among them.
func (s Summary) String() string {
	text := fmt.Sprintf("%d records", s.Records-s.Skipped)
	if s.Skipped > 0 {
		text += fmt.Sprintf(", after %d that were pruned or left out", s.Skipped)
	}
	return text
}

// Verify checks an export. If the log is bad, the error is a [*Fault].
func Verify(export io.Reader, trust Trust) (Summary, error) {
	v := verifier{trust: trust}
	lines := bufio.NewScanner(export)
	lines.Buffer(nil, MaxLine+len("\r\n"))
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := v.add(line); err != nil {
				// A read that failed leaves half a line, which is no fault of the log.
				if lines.Err() != nil {
					return v.Summary, lines.Err()
				}
				return v.Summary, err
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return v.Summary, v.fault("it is longer than %d bytes", MaxLine)
	case err != nil:
		return v.Summary, err
	case !v.ended && v.Records == 0:
		return v.Summary, v.fault("it is missing: the log is empty, or was deleted")
	case !v.ended:
		return v.Summary, v.fault("the log stops here without its signed end, so it was shortened")
	}
	return v.Summary, nil
}

type verifier struct {
	Summary
	trust Trust
	// vouched is the last record that a good signature covers.
	vouched int64
	ended   bool
	// last is the latest record, until its text has come.
	last Record
}

func (v *verifier) fault(format string, args ...any) error {
	return &Fault{v.Records + 1, fmt.Sprintf(format, args...)}
}

func (v *verifier) add(line []byte) error {
	r, err := Parse(line)
	anchor := v.trust.Anchor
	switch {
	case v.ended:
		return v.fault("it comes after the signed end of the log")
	case r.Kind == KindText && r.Version <= Version:
		return v.addText(line)
	case err == nil && (r.Kind == KindStart || r.Kind == KindSlice):
		return v.begin(&r)
	case err != nil:
		return v.fault("%v", err)
	case r.Seq != v.Records+1:
		return v.fault("it is missing or out of place: record %d stands here", r.Seq)
	case r.Prev != v.Head && r.Kind == KindEnd:
		return v.rewritten(r.Seq, "the signed end is that of other records")
	case r.Prev != v.Head && r.Kind == KindCheckpoint:
		return v.rewritten(r.Seq, "the checkpoint is that of other records")
	case r.Prev != v.Head:
		return &Fault{max(v.Records, 1), fmt.Sprintf("it is not the record that record %d follows, so one of the two was rewritten", r.Seq)}
	case anchor != nil && r.Seq == anchor.Seq && r.Prev != anchor.Prev:
		return &Fault{anchor.Seq - 1, "it differs from the saved checkpoint, so it or an earlier record was rewritten"}
	case anchor != nil && r.Seq < anchor.Seq && r.Kind == KindEnd:
		return v.fault("it is missing: the saved checkpoint covers %d records", anchor.Seq-1)
	}
	if r.Kind == KindCheckpoint || r.Kind == KindEnd {
		if err := v.checkSigner(&r); err != nil {
			return err
		}
		v.vouched = r.Seq
	}
	v.ended = r.Kind == KindEnd
	if !v.ended {
		v.Records, v.Head, v.last = r.Seq, r.Hash, r
	}
	return nil
}

func (v *verifier) checkSigner(r *Record) error {
	same := func(key ed25519.PublicKey) bool { return bytes.Equal(key, r.Key) }
	switch {
	case !r.Signed():
		return v.rewritten(r.Seq, "the signature does not hold")
	case len(v.trust.Keys) > 0 && !slices.ContainsFunc(v.trust.Keys, same):
		return v.rewritten(r.Seq, "the signer is not among the trusted keys (if it is another broker's log, name that one's keys)")
	case !slices.ContainsFunc(v.Keys, same):
		v.Keys = append(v.Keys, r.Key)
	}
	return nil
}

// begin takes the signed start of a log that lacks its first records.
func (v *verifier) begin(start *Record) error {
	if v.Records > 0 || start.Seq < 2 {
		return v.fault("it is missing or out of place: a signed start stands here")
	}
	if err := v.checkSigner(start); err != nil {
		return err
	}
	if anchor := v.trust.Anchor; anchor != nil && anchor.Seq < start.Seq {
		return &Fault{anchor.Seq - 1, fmt.Sprintf("it was pruned or left out, so the saved checkpoint cannot be checked: the log starts at record %d", start.Seq)}
	}
	v.Skipped, v.Records, v.vouched, v.Head = start.Seq-1, start.Seq-1, start.Seq-1, start.Prev
	return nil
}

func (v *verifier) addText(line []byte) error {
	var text textLine
	// Readers disagree on which of two equal keys counts, so one of them could be a forgery.
	if strictjson.Check(line) != nil || json.Unmarshal(line, &text) != nil || text.Seq != v.last.Seq || !v.last.HasText(text.Text) {
		return &Fault{max(v.Records, 1), "the text that follows it is not its own, or was changed"}
	}
	v.Texts, v.last = v.Texts+1, Record{}
	return nil
}

// rewritten blames the first record that no good signature covers.
func (v *verifier) rewritten(at int64, why string) error {
	return &Fault{v.vouched + 1, fmt.Sprintf("nothing vouches for it or those after it: at record %d, %s", at, why)}
}
