//go:build !unix

package engine

// OffHeap reports whether an Engine's memory lies outside the Go heap.
const OffHeap = false

func reserve(size int64) (memory []byte, release func(), err error) {
	return make([]byte, size), func() {}, nil
}
