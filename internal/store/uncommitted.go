package store

import "sync"

// Uncommitted is the set of a store's outputs that have been neither committed nor discarded. Its methods may be called
// from many goroutines. The zero value is empty.
type Uncommitted[T comparable] struct {
	mu      sync.Mutex
	outputs map[T]struct{}
}

// Add puts a new output in the set.
func (u *Uncommitted[T]) Add(output T) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.outputs == nil {
		u.outputs = map[T]struct{}{}
	}
	u.outputs[output] = struct{}{}
}

// Take removes an output. It returns false if that was already committed or discarded.
func (u *Uncommitted[T]) Take(output T) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	_, ok := u.outputs[output]
	delete(u.outputs, output)
	return ok
}

// TakeAll empties the set, and returns what it held.
func (u *Uncommitted[T]) TakeAll() map[T]struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	outputs := u.outputs
	u.outputs = nil
	return outputs
}
