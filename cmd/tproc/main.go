// Command tproc streams tensor files through stages on parallel SIMD kernels, in bounded memory.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
)

const (
	// gcPercent puts the first collection at 32 MiB, so that a short run has none.
	// In a long run the memory limit, set once the budget is known, triggers the collections.
	gcPercent = 800
	// cleanupTime is how long a run may take to remove its partial files after a signal.
	cleanupTime = 900 * time.Millisecond
)

func main() {
	debug.SetGCPercent(gcPercent)
	// Writes to a closed pipe then fail, and the run cleans up before it ends.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(execute(interruptible(), os.Args[1:]))
}

// interruptible gives a context that Ctrl-C and SIGTERM cancel. The process then ends even if the
// run is stuck in a read that cannot be cancelled.
func interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		cause := &interruption{signal: <-signals}
		cancel(cause)
		time.Sleep(cleanupTime)
		os.Exit(cause.status())
	}()
	return ctx
}
