package server

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
)

// registry holds things by their ids.
type registry[T any] struct {
	mu   sync.Mutex
	byID map[string]T
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

func (r *registry[T]) put(id string, thing T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID == nil {
		r.byID = map[string]T{}
	}
	r.byID[id] = thing
}

func (r *registry[T]) get(id string) (thing T, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	thing, found = r.byID[id]
	return thing, found
}

func (r *registry[T]) drop(id string) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, found = r.byID[id]
	delete(r.byID, id)
	return found
}

func (r *registry[T]) list() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.byID))
}
