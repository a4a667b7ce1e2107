package engine

import (
	"errors"
	"sync"

	"github.com/tproc/tproc/internal/store"
)

// Session runs passes over the arrays of one input, and owns what they keep in scratch space.
type Session struct {
	// Unchecked skips checksums, which would read a whole tensor when only a few elements are wanted.
	Unchecked bool

	engine  *Engine
	scratch store.ScratchSpace

	mu       sync.Mutex
	files    []store.Scratch
	forecast *Forecast
}

// Forecast is what the passes of a session would do if they ran: how many there are, and the bytes that they read, write
// and keep in scratch space.
type Forecast struct {
	Passes                 int
	Read, Written, Scratch int64
}

// NewSession starts a session, which the caller must close.
func (e *Engine) NewSession(scratch store.ScratchSpace) *Session {
	return &Session{engine: e, scratch: scratch}
}

// NewForecast starts a forecast: a session whose passes are planned and counted, but not run. Planning changes the arrays,
// so another session cannot use them afterwards.
func (e *Engine) NewForecast() *Session { return &Session{engine: e, forecast: &Forecast{}} }

// Forecast sums the passes planned so far.
func (s *Session) Forecast() Forecast {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.forecast
}

func (s *Session) forecastPass(whole, tile *dryRun, tiles float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forecast.Passes++
	s.forecast.Written += whole.writeBytes
	for _, use := range tile.sources {
		if !use.source.uncounted {
			s.forecast.Read += int64(float64(use.bytes)*use.weight*tiles + 0.5)
		}
	}
}

// newScratch makes a scratch file that is closed with the session. In a forecast it counts the size and gives nil.
func (s *Session) newScratch(size int64) store.Scratch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forecast != nil {
		s.forecast.Scratch += size
		return nil
	}
	s.files = append(s.files, s.scratch.NewScratch())
	return s.files[len(s.files)-1]
}

// newFullScratch is newScratch for a file of which every byte will be written.
func (s *Session) newFullScratch(size int64) store.Scratch {
	file := s.newScratch(size)
	if file != nil {
		file.Reserve(size)
	}
	return file
}

// Close drops the session's scratch files.
func (s *Session) Close() (err error) {
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	s.files = nil
	return err
}
