package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/tproc/tproc/internal/store"
)

// Session runs passes over the arrays of one input, and owns what they keep in scratch space.
type Session struct {
	// Unchecked skips checksums, which would read a whole tensor when only a few elements are wanted.
	Unchecked bool

	engine *Engine
	*sessionState
}

// sessionState is what a Session shares with those that withMemory makes of it.
type sessionState struct {
	scratch store.ScratchSpace

	mu       sync.Mutex
	files    []store.Scratch
	closers  []func()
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
	return &Session{engine: e, sessionState: &sessionState{scratch: scratch}}
}

// NewForecast starts a forecast: a session whose passes are planned and counted, but not run. Planning changes the arrays,
// so another session cannot use them afterwards.
func (e *Engine) NewForecast() *Session {
	return &Session{engine: e, sessionState: &sessionState{forecast: &Forecast{}}}
}

// withMemory lends some bytes of the slabs to do, with a session whose passes have the rest. It takes all the slabs at once,
// so that it never waits for more while it holds some.
func (s *Session) withMemory(ctx context.Context, bytes int64, do func(*Session, []byte) error) error {
	return s.withMemoryOf(ctx, s.engine.slabs.size, store.AlignDown(bytes), do)
}

// withMemoryOf is withMemory within a total, which leaves the other slabs to other sessions. bytes must be aligned for
// direct I/O. A forecast gets no memory.
func (s *Session) withMemoryOf(ctx context.Context, total, bytes int64, do func(*Session, []byte) error) error {
	rest := &slabMemory{size: total - bytes, release: func() {}, returned: make(chan struct{})}
	inner := *s
	inner.engine = &Engine{resources: s.engine.resources, slabs: rest}
	if s.forecast != nil {
		return do(&inner, nil)
	}
	memory, giveBack, err := s.engine.slabs.take(ctx, total)
	if err != nil {
		return err
	}
	defer giveBack()
	rest.memory = memory[bytes:]
	return do(&inner, memory[:bytes:bytes])
}

// forecastScratch counts bytes that are written to scratch space and read back outside any pass.
func (s *Session) forecastScratch(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forecast.Scratch += bytes
	s.forecast.Written += bytes
	s.forecast.Read += bytes
}

func (s *Session) onClose(closer func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, closer)
}

// Forecast sums the passes planned so far.
func (s *Session) Forecast() Forecast {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *s.forecast
}

func (s *Session) forecastPass(p *pass, whole, tile *dryRun, tiles float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !p.readsFactor {
		s.forecast.Passes++
	}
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
	for _, closer := range s.closers {
		closer()
	}
	s.files, s.closers = nil, nil
	return err
}
