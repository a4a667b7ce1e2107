package main

import (
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/tproc/tproc/pipeline"
)

// progressDelay is how long a run lasts before the bar appears. In a shorter run it would only flicker.
const progressDelay = 200 * time.Millisecond

// progress draws a bar with rate and time left. A nil progress draws nothing.
type progress struct {
	bar    *progressbar.ProgressBar
	showAt time.Time
	shown  bool
}

// newProgress returns nil unless a person is watching standard error.
func (c *console) newProgress() *progress {
	if c.quiet || c.json || !drawsOn(c.stderr) {
		return nil
	}
	bar := progressbar.NewOptions64(1,
		progressbar.OptionSetWriter(c.stderr),
		progressbar.OptionShowBytes(true),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionFullWidth(),
	)
	bar.StartWithoutRender()
	return &progress{bar: bar, showAt: time.Now().Add(progressDelay)}
}

// callback is the value for pipeline.Options.Progress.
func (p *progress) callback() func(pipeline.Progress) {
	if p == nil {
		return nil
	}
	return p.update
}

func (p *progress) update(now pipeline.Progress) {
	if now.Total <= 0 || time.Now().Before(p.showAt) {
		return
	}
	// The library stops drawing a full bar, but the total may still grow.
	total := max(now.Total, now.Done+1)
	p.shown = true
	if total != p.bar.GetMax64() {
		p.bar.ChangeMax64(total)
	}
	description := ""
	switch {
	case now.WaitingFor != "":
		description = fmt.Sprintf("waiting for another run that writes %q", now.WaitingFor)
	case now.Files > 1:
		description = fmt.Sprintf("%d/%d files", now.FilesDone, now.Files)
	}
	p.bar.Describe(description)
	_ = p.bar.Set64(now.Done) // a bar that cannot be drawn is no reason to stop
}

// clear wipes the bar's line for the messages that follow.
func (p *progress) clear() {
	if p != nil && p.shown {
		_ = p.bar.Clear()
	}
}
