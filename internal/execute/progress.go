package execute

import (
	"sync"
	"time"
)

// Progress has the fields of pipeline.Progress.
type Progress struct {
	Done, Total      int64
	FilesDone, Files int
	WaitingFor       string
}

// reportProgress calls e.Progress until stop is called, and then once more.
func (e *Executor) reportProgress() (stop func()) {
	if e.Progress == nil {
		return func() {}
	}
	work := e.Remaining()
	total := work.Read + work.Written
	report := func() {
		read, written := e.Engine.Moved()
		now := Progress{Done: min(read+written, total), Total: total, FilesDone: int(e.inputsDone.Load()), Files: work.Inputs}
		if path := e.lock.waitingFor.Load(); path != nil {
			now.WaitingFor = *path
		}
		e.Progress(now)
	}

	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		ticker := time.NewTicker(100 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				report()
			case <-done:
				report()
				return
			}
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}
