package pipeline

import (
	"sync"
	"time"
)

func (r *run) reportProgress(survey *survey) (stop func()) {
	if r.Progress == nil {
		return func() {}
	}
	work := survey.remaining()
	total := work.Read + work.Written
	report := func() {
		read, written := r.engine.Moved()
		now := Progress{Done: min(read+written, total), Total: total, FilesDone: int(r.filesDone.Load()), Files: work.units}
		if path := r.waitingFor.Load(); path != nil {
			now.WaitingFor = *path
		}
		r.Progress(now)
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
