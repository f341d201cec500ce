package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
)

// A hook is told its conversation, but an MCP proxy knows only the client process
// that started it. So a client's name stands for a conversation: the one that its
// hook saw last, or a task of the client's own until a hook has seen any.

// maxRecent is how many conversations of one client are taken to be going on at once.
const maxRecent = 8

// clientRow is what is known of a client process.
type clientRow struct {
	// Recent are the conversations that the client has been in, the latest first.
	Recent []string `json:"recent"`
}

func clientKey(client string) string { return clientPrefix + ConversationTask(client) }

// conversationsOf returns the conversations that a name may stand for, the likeliest first.
func conversationsOf(ctx context.Context, from store.Reader, name string) ([]string, error) {
	if !strings.HasPrefix(name, inward.ClientPrefix) {
		return []string{name}, nil
	}
	row, err := ledger.Get[clientRow](ctx, from, clientKey(name))
	if len(row.Recent) == 0 {
		return []string{name}, err
	}
	return row.Recent, err
}

// currentConversation returns the conversation that a name stands for now.
func currentConversation(ctx context.Context, from store.Reader, name string) (string, error) {
	recent, err := conversationsOf(ctx, from, name)
	return recent[0], err
}

// outdated says whether the client that a lineage follows has gone on to another conversation.
func (l *lineage) outdated(ctx context.Context, from store.Reader) (bool, error) {
	if l.client == "" {
		return false, nil
	}
	current, err := currentConversation(ctx, from, l.client)
	return ConversationTask(current) != l.task().ID, err
}

func (g gateSide) HasClient(ctx context.Context, client string) (bool, error) {
	row, err := ledger.Get[clientRow](ctx, g.b.opts.Store, clientKey(client))
	return len(row.Recent) > 0, err
}

func (g gateSide) AddClient(ctx context.Context, client string) error {
	return g.b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		recent, err := conversationsOf(ctx, tx, client)
		ledger.Put(tx, clientKey(client), clientRow{recent})
		return err
	})
}

func (g gateSide) MoveClient(ctx context.Context, client, conversation string) error {
	b := g.b
	conversation, err := currentConversation(ctx, b.opts.Store, conversation)
	if err != nil {
		return err
	}
	// Nearly every event is of the same conversation as the last, and needs no commit.
	if current, err := currentConversation(ctx, b.opts.Store, client); err != nil || current == conversation {
		return err
	}
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		recent, err := conversationsOf(ctx, tx, client)
		if err != nil {
			return err
		}
		others := without(recent, []string{client, conversation})
		ledger.Put(tx, clientKey(client), clientRow{append([]string{conversation}, others[:min(len(others), maxRecent-1)]...)})

		own, err := ledger.Get[taskRow](ctx, tx, taskPrefix+ConversationTask(client))
		if err != nil || own.ID == "" {
			return err // no proxy has used the client's own task, so there is nothing to pass on
		}
		next, err := b.conversation(ctx, tx, conversation)
		if err != nil {
			return err
		}
		// The words of a proxy's operator hold in each conversation that it serves.
		addRequest(tx, next, own.Request)
		if isFirst := recent[0] == client; isFirst {
			return merge(ctx, tx, &own.Task, &next.Task)
		}
		return nil
	})
}

// merge gives a conversation all that binds another: its taints, its counts and its revocation.
func merge(ctx context.Context, tx *ledger.Tx, from, into *Task) error {
	was, err := ledger.Get[family](ctx, tx, familyPrefix+from.ID)
	if err != nil {
		return err
	}
	merged, err := ledger.Get[family](ctx, tx, familyPrefix+into.ID)
	if err != nil {
		return err
	}
	revoked, err := from.revoked(ctx, tx, was)
	if err != nil {
		return err
	}
	if revoked {
		merged.Revocations = true
		ledger.Put(tx, revokedPrefix+into.ID, true)
	}
	r := into.record(audit.KindTask)
	r.Reason, r.Taints = "continues task "+from.ID, classNames(without(was.Taints, merged.Taints))
	tx.Log(r)
	merged.Taints = union(merged.Taints, was.Taints)
	ledger.Put(tx, familyPrefix+into.ID, merged)
	return mergeCounters(ctx, tx, counterPrefix+from.ID+"/", counterPrefix+into.ID+"/")
}

// mergeCounters adds the counters under one prefix to those under another.
func mergeCounters(ctx context.Context, tx *ledger.Tx, from, into string) error {
	pairs, err := scan(ctx, tx, from)
	if err != nil {
		return err
	}
	for _, pair := range pairs {
		added, err := ledger.Decode[counter](pair)
		if err != nil {
			return err
		}
		key := into + strings.TrimPrefix(pair.Key, from)
		sum, err := ledger.Get[counter](ctx, tx, key)
		if err != nil {
			return err
		}
		sum = append(sum, added...)
		slices.SortFunc(sum, func(a, b slot) int { return cmp.Compare(a.At, b.At) })
		ledger.Put(tx, key, sum)
	}
	return nil
}
