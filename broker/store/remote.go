package store

import "context"

// Remote is a [Store] on a server that replicas share, each with a state folder of its
// own. The server may be replaced by a copy that lacks its last commits.
type Remote interface {
	Store
	// BeginRemote is Begin, for a caller that checks for such a loss.
	BeginRemote(ctx context.Context) (RemoteTx, error)
}

// RemoteTx is a transaction of a [Remote].
type RemoteTx interface {
	Tx
	// Server names the running server. It is another after a restart or a failover.
	Server() string
	// Lines is [Store.Lines] within the transaction.
	Lines(ctx context.Context, after int64, limit int) ([]Line, error)
}
