package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// The keys of the store. A family is a task with all its sub-tasks, and goes by
// the id of the first.
const (
	taskPrefix     = "task/"       // + task: taskRow
	familyPrefix   = "family/"     // + family: family
	revokedPrefix  = "revoked/"    // + task: true
	tablePrefix    = "table/"      // + digest: a compiled sheet of grants
	counterPrefix  = "count/"      // + task, rule: counter
	usagePrefix    = "usage/"      // + family: usage; + family, group: counter
	mintedPrefix   = "credential/" // + expiry, id: minted, until it is spent
	pendingPrefix  = "pending/"    // + family: []pending
	approvalPrefix = "approval/"   // + id: Approval
	approverPrefix = "approver/"   // + name in lower case: approverRow
	clientPrefix   = "client/"     // + the client's own task: clientRow
	twinPrefix     = "twin/"       // + task: []twin
	handoverPrefix = "handover/"   // + task: []handover

	expiryPrefix     = "expiry/"      // + time, task: expiring
	tableUntilPrefix = "table-until/" // + digest: when the last task with that table expires
	indexedKey       = "indexed"      // true once every task that expires is under expiryPrefix
)

// taskRow never changes, but for the request of a conversation.
type taskRow struct {
	Task
	// Secret is the SHA-256 of the handle; a conversation has none.
	Secret []byte `json:"secret,omitempty"`
	// Table is the digest of the task's compiled grants, if it has any.
	Table string `json:"table,omitempty"`
}

// family is what changes as a family works. Taints are shared both ways, since
// what a sub-agent has read flows back in its answer.
type family struct {
	Taints []string `json:"taints,omitempty"`
	// Revocations says that some member is revoked, and so is worth looking up.
	Revocations bool `json:"revocations,omitempty"`
	SubTasks    int  `json:"sub_tasks,omitempty"`
}

// minted is what spending a credential needs to know of its decision.
type minted struct {
	Paid []receipt `json:"paid,omitempty"`
	// Approved is the fingerprint of what a person saw, and Approval its id.
	Approved string `json:"approved,omitempty"`
	Approval string `json:"approval,omitempty"`
}

func mintedKey(c credential.Claims) string {
	return fmt.Sprintf("%s%012d/%s", mintedPrefix, c.Expires.Unix(), c.ID)
}

func scan(ctx context.Context, from store.Reader, prefix string) ([]store.Pair, error) {
	return from.Scan(ctx, prefix, strings.TrimSuffix(prefix, "/")+"0") // "0" follows "/"
}

// readAhead is a reader that has some values already, and answers Get from those alone.
type readAhead struct {
	store.Reader
	values map[string][]byte
}

func (r readAhead) Get(_ context.Context, key string) ([]byte, error) { return r.values[key], nil }

// readAll reads every key with one of the prefixes.
func readAll(ctx context.Context, from store.Reader, prefixes ...string) (readAhead, error) {
	all := readAhead{from, map[string][]byte{}}
	for _, prefix := range prefixes {
		pairs, err := scan(ctx, from, prefix)
		if err != nil {
			return all, err
		}
		for _, pair := range pairs {
			all.values[pair.Key] = pair.Value
		}
	}
	return all, nil
}

// sweep deletes the credentials and approvals that nobody came back for.
func sweep(tx *ledger.Tx) error {
	ctx := context.Background()
	stale, err := tx.Scan(ctx, mintedPrefix, mintedKey(credential.Claims{Expires: tx.Now.Add(-MaxCredentialTTL)}))
	if err != nil {
		return err
	}
	for _, p := range stale {
		tx.Set(p.Key, nil)
	}
	lists, err := scan(ctx, tx, pendingPrefix)
	for _, p := range lists {
		list, err := loadPending(ctx, tx, p.Key)
		if err != nil {
			return err
		}
		savePending(tx, p.Key, list)
	}
	return err
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

func without[T comparable](list, drop []T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return slices.Contains(drop, item) })
}
