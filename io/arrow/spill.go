package arrow

import (
	"io"
	"sync"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// A file keeps this much inflated data, or this many buffers, before it drops those of other batches.
const (
	spillBytes   = 64 << 20
	spillBuffers = 1 << 14
)

// spill keeps inflated buffers in scratch space, for reading in any order. It belongs to the file,
// so that the outputs that one large batch is split into inflate it once between them.
type spill struct {
	mu      sync.Mutex
	scratch store.Scratch
	size    int64
	places  map[[2]int64]int64 // by a buffer's offset and size
	batch   int64              // the one inflated last
}

// readPacked reads from a compressed buffer of the batch at some offset, by way of the spill.
func (p *part) readPacked(b packedBuffer, batch int64, to []byte, offset int64) error {
	s := &p.spill
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]int64{b.offset, b.size}
	at, found := s.places[key]
	if !found {
		if s.batch != batch && (s.size > spillBytes || len(s.places) > spillBuffers) {
			s.drop()
		}
		if s.scratch == nil {
			s.scratch, s.places = p.options.Scratch.NewScratch(), map[[2]int64]int64{}
		}
		at = s.size
		if err := p.inflateTo(io.NewOffsetWriter(s.scratch, at), b); err != nil {
			return err
		}
		s.places[key], s.size, s.batch = at, at+b.size, batch
	}
	return format.ReadFull(s.scratch, to, at+offset, "scratch space")
}

func (p *part) inflateTo(to io.Writer, b packedBuffer) error {
	return p.options.Pool.Decode(b.decoder, func(decoder store.Decoder) error {
		source, err := b.inflate(p.in, decoder)
		if err != nil {
			return err
		}
		return copyAll(to, source)
	})
}

func (s *spill) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop()
}

func (s *spill) drop() {
	if s.scratch != nil {
		_ = s.scratch.Close() // it holds nothing that is still wanted
	}
	s.scratch, s.places, s.size = nil, nil, 0
}

// spillsInUse is the files whose spills a table's writers keep. The pieces of a split share it,
// so that each does not leave those of its last rows behind.
type spillsInUse struct {
	mu    sync.Mutex
	parts map[*part]bool
}

// replace releases the spills of the files that are not among the new ones.
func (s *spillsInUse) replace(parts map[*part]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.parts {
		if !parts[p] {
			p.spill.release()
		}
	}
	s.parts = parts
}
