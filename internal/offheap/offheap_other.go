//go:build !unix

package offheap

// Supported is false where Reserve has to use the Go heap after all.
const Supported = false

func reserve(size int64) (memory []byte, release func(), err error) {
	return make([]byte, size), func() {}, nil
}
