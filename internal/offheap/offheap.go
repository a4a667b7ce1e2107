// Package offheap gives large buffers that lie outside the Go heap, in huge pages where the system has them.
package offheap

import "fmt"

// Reserve returns memory that costs nothing until it is touched. It must not be used after release.
func Reserve(size int64) (memory []byte, release func(), err error) {
	memory, release, err = reserve(size)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot get %d bytes of memory: %w", size, err)
	}
	return memory, release, nil
}
