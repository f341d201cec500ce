package ledger

import (
	"crypto/rand"
	"maps"
	"time"
)

const (
	// rollKey holds the [roll].
	rollKey = "replicas"
	// renewEvery is how often a replica writes that it is alive.
	renewEvery = 5 * time.Second
	// Lapse is how long the others believe so.
	Lapse = 20 * time.Second
)

// roll is what the replicas on one remote store know of each other.
type roll struct {
	// Log tells this store's log from others that a state folder has been used with.
	Log string `json:"log"`
	// Server is the database server that the last writer reached.
	Server  string            `json:"server"`
	Members map[string]member `json:"members"`
	// Lost is set from the moment that any replica misses a commit, until an operator recovers.
	Lost *Loss `json:"lost,omitempty"`
	// Recovered is the time of the last recovery, in nanoseconds.
	Recovered int64 `json:"recovered,omitempty"`
	// Key is the id of the newest signing key that went through the store.
	Key string `json:"key,omitempty"`
	// Table is the digest of the table that replicas have agreed on.
	Table string `json:"table,omitempty"`
}

// member is one running replica.
type member struct {
	Seen time.Time `json:"seen"`
	// Server is the one on which it last looked for all the commits that it knew of.
	Server string `json:"server"`
	Table  string `json:"table,omitempty"`
}

// attend notes that a replica is alive, and forgets those that have long been silent.
func (r *roll) attend(id string, now time.Time, server, table string) {
	if r.Log == "" {
		r.Log = rand.Text()
	}
	if r.Members == nil {
		r.Members = map[string]member{}
	}
	own, known := r.Members[id]
	wasCutOff := known && now.Sub(own.Seen) > 2*renewEvery
	if wasCutOff || r.Server != server {
		// The others could not write during an outage either, so their silence starts now.
		for other, m := range r.Members {
			m.Seen = now
			r.Members[other] = m
		}
	}
	if now.Sub(own.Seen) >= renewEvery {
		own.Seen = now
	}
	own.Server, own.Table = server, table
	r.Server, r.Members[id] = server, own
	maps.DeleteFunc(r.Members, func(_ string, m member) bool { return now.Sub(m.Seen) > Lapse })
}

// awaited counts the replicas that have not looked at the store since its server
// changed. Any of them may be the only one to know of a commit that was lost.
func (r *roll) awaited() (n int) {
	for _, m := range r.Members {
		if m.Server != r.Server {
			n++
		}
	}
	return n
}

// isTableHeld says whether a running replica has the table that was agreed on.
func (r *roll) isTableHeld() bool {
	for _, m := range r.Members {
		if m.Table != "" && m.Table == r.Table {
			return true
		}
	}
	return false
}

// changeRoll does nothing on a store that has no replicas.
func (t *Tx) changeRoll(change func(*roll)) error {
	r, err := Get[*roll](t.batch.ctx, t, rollKey)
	if r != nil && err == nil {
		change(r)
		Put(t, rollKey, r)
	}
	return err
}
