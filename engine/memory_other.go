//go:build !unix

package engine

// OffHeap reports whether an Engine's memory lies outside the Go heap.
const OffHeap = false

func reserve(size int64) ([]byte, error) { return make([]byte, size), nil }

func release([]byte) {}
