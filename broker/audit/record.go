// Package audit is the format of the broker's log: JSON lines in a SHA-256 hash
// chain, with signed checkpoints. Call [Verify] on an export.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Version is the newest version of the format. A record carries the oldest that
// has all of its kind and fields, so that older readers go on reading what they can.
const Version = 2

// MaxLine bounds the text of one record.
const MaxLine = 1 << 20

// Kind says what a record is about.
type Kind string

// The kinds of record.
const (
	KindTask       Kind = "task"       // an operator opened a task, or a conversation began
	KindDelegation Kind = "delegation" // a task opened a sub-task
	KindDecision   Kind = "decision"   // a call or an access was allowed, parked or refused
	KindMint       Kind = "mint"       // a credential was made
	KindExecution  Kind = "execution"  // a credential was spent, and the tool is about to run
	KindApproval   Kind = "approval"   // a person answered
	KindRevocation Kind = "revocation"
	KindRotation   Kind = "rotation"   // the signing key was replaced
	KindReload     Kind = "reload"     // another table came into force; since version 2
	KindApprover   Kind = "approver"   // an approver was added or removed; since version 2
	KindRetention  Kind = "retention"  // the log was pruned, or its texts are kept for another time; since version 2
	KindStart      Kind = "start"      // a signature that says where a pruned log begins; since version 2
	KindSlice      Kind = "slice"      // the same for an export that leaves earlier records out; since version 2
	KindText       Kind = "text"       // in an export, the text of the record before; it is no link of the chain
	KindRecovery   Kind = "recovery"   // an operator went on after the store lost commits; since version 2
	KindCheckpoint Kind = "checkpoint" // a signature on all that came before
	KindEnd        Kind = "end"        // a signature that says that nothing comes after
)

// Record is one line of the log. It never holds a call's arguments, which may be
// private: they are in its text, which is kept beside the chain.
type Record struct {
	Version   int       `json:"v"`
	Seq       int64     `json:"seq"`
	Timestamp time.Time `json:"timestamp"`
	Kind      Kind      `json:"kind"`

	Task string `json:"task,omitempty"`
	// Parents holds the ids of the task's ancestors, nearest first.
	Parents   []string `json:"parents,omitempty"`
	Principal string   `json:"principal,omitempty"`
	Mode      string   `json:"mode,omitempty"`
	Role      string   `json:"role,omitempty"`
	Tool      string   `json:"tool,omitempty"`
	// Call is the same for equal calls, while the signing key stays. Without that key it tells nothing else.
	Call string `json:"call,omitempty"`
	// TextDigest binds the record to its text; since version 2.
	TextDigest string `json:"text_digest,omitempty"`
	// Accesses holds the first of the call's accesses, and Omitted counts the rest.
	Accesses []string `json:"accesses,omitempty"`
	Omitted  int      `json:"omitted,omitempty"`

	// Decision is "allow", "ask" or "deny". Control names the check that did not allow.
	Decision string `json:"decision,omitempty"`
	Control  string `json:"control,omitempty"`
	Entity   string `json:"entity,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Rule     string `json:"rule,omitempty"`
	Source   string `json:"source,omitempty"`
	// Observed says that the decision was not enforced; since version 2.
	Observed bool `json:"observed,omitempty"`
	// Table is the digest of the table in force, and Grants that of the task's own.
	Table  string `json:"table,omitempty"`
	Grants string `json:"grants,omitempty"`
	// Taints holds the classes that the task gained by this.
	Taints []string `json:"taints,omitempty"`

	Credential string `json:"credential,omitempty"`
	Approval   string `json:"approval,omitempty"`
	// By names the person or executor who acted.
	By string `json:"by,omitempty"`

	*SkillUse

	// Key and Signature, in base64, are those of a checkpoint or an end.
	Key       []byte `json:"key,omitempty"`
	Signature []byte `json:"signature,omitempty"`

	// Prev is the Hash of the record before, and empty in the first.
	Prev string `json:"prev"`
	Hash string `json:"hash,omitempty"`
}

// SkillUse is the part of a decision that is about a skill.
type SkillUse struct {
	Agent    string   `json:"agent"`
	Skill    string   `json:"skill"`
	Required []string `json:"required"`
	Granted  []string `json:"granted"`
	// Denied holds what is taken out of the granted wildcards.
	Denied []string `json:"denied,omitempty"`
	// ParentChain names the agent's ancestors, nearest first.
	ParentChain []string `json:"parent_chain"`
}

const (
	hashField = `,"hash":"`
	hashTail  = len(hashField) + 2*sha256.Size + len(`"}`)
)

// Seal sets the record's version and hash, and returns its line. The hash is
// that of the line as it would be without its last field, which is the hash.
func (r *Record) Seal() ([]byte, error) {
	r.Version, r.Hash = r.oldestVersion(), ""
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if len(body)+hashTail > MaxLine {
		return nil, fmt.Errorf("an audit record would be longer than %d bytes", MaxLine)
	}
	r.Hash = hashOf(body[:len(body)-1])
	return append(body[:len(body)-1], hashField+r.Hash+`"}`...), nil
}

func (r *Record) oldestVersion() int {
	if r.TextDigest != "" || r.Observed {
		return 2
	}
	switch r.Kind {
	case KindReload, KindRecovery, KindApprover, KindRetention, KindStart, KindSlice:
		return 2
	}
	return 1
}

func hashOf(open []byte) string {
	h := sha256.New()
	h.Write(open)
	h.Write([]byte{'}'})
	return hex.EncodeToString(h.Sum(nil))
}

// Parse reads one line and checks it against its own hash.
func Parse(line []byte) (Record, error) {
	var r Record
	err := json.Unmarshal(line, &r)
	switch n := len(line) - hashTail; {
	case r.Version > Version:
		return r, fmt.Errorf("its format is version %d, and this umwelt reads version %d: upgrade umwelt", r.Version, Version)
	case err != nil || r.Version < r.oldestVersion() || n < 0:
		return r, errors.New("it is not an audit record, which is one JSON object on one line")
	case string(line[n:]) != hashField+hashOf(line[:n])+`"}` && !respelt(line, r):
		return r, errors.New("it does not match its hash, so it was changed")
	}
	return r, nil
}

// respelt reports whether a line holds just the fields and values that were
// hashed, as after a JSON tool has changed its spaces, escapes or order.
func respelt(line []byte, r Record) bool {
	sealed, err := r.Seal()
	return err == nil && slices.Equal(fields(line), fields(sealed))
}

// fields returns the members of a valid object, repeated ones too, sorted and in one spelling.
func fields(object []byte) (members []string) {
	d := json.NewDecoder(bytes.NewReader(object))
	d.UseNumber()
	for _, err := d.Token(); err == nil && d.More(); {
		var value any
		name, _ := d.Token()
		err = d.Decode(&value)
		members = append(members, fmt.Sprintf("%q %#v %[2]T", name, value))
	}
	slices.Sort(members)
	return members
}
