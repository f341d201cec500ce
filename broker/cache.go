package broker

import (
	"maps"
	"slices"
	"sync"
)

const (
	maxCached = 1024
	// maxCachedGrants bounds the stored size of the tasks' tables that are kept
	// loaded. In memory they take some fifteen times as much.
	maxCachedGrants = 4 << 20
)

// cache holds what never changes in the store. When full, it starts afresh.
type cache[T any] struct {
	mu     sync.Mutex
	values map[string]T
}

func (c *cache[T]) get(key string, load func() (T, error)) (T, error) {
	c.mu.Lock()
	value, ok := c.values[key]
	c.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := load()
	if err != nil {
		return value, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil || len(c.values) >= maxCached {
		c.values = map[string]T{}
	}
	c.values[key] = value
	return value, nil
}

func (c *cache[T]) all() []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.values))
}

func (c *cache[T]) drop(unwanted func(key string, value T) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.values, unwanted)
}
