// Package parallel runs the steps of a loop on several goroutines.
package parallel

import (
	"context"
	"sync"
	"sync/atomic"
)

// ForEach calls do for 0 to count-1, starting them in order, on up to limit goroutines.
// After an error it starts no more, and returns the error of the lowest index.
func ForEach(ctx context.Context, count, limit int, do func(i int) error) error {
	var (
		next     atomic.Int64
		mu       sync.Mutex
		failure  error
		failedAt int
		others   sync.WaitGroup
	)
	work := func() {
		for i := int(next.Add(1) - 1); i < count; i = int(next.Add(1) - 1) {
			err := ctx.Err()
			if err == nil {
				err = do(i)
			}
			if err != nil {
				next.Store(int64(count))
				mu.Lock()
				if failure == nil || i < failedAt {
					failure, failedAt = err, i
				}
				mu.Unlock()
			}
		}
	}
	for range min(count, limit) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	return failure
}
