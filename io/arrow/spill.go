package arrow

import (
	"io"
	"sync"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// Once a spill holds this many bytes or buffers, it is emptied before it takes a buffer of another batch.
const (
	spillBytes   = 64 << 20
	spillBuffers = 1 << 14
)

// spill keeps inflated buffers in scratch space, for reading in any order. It belongs to the file,
// so that a large batch is inflated only once, even if it is split into many outputs.
type spill struct {
	mu      sync.Mutex
	scratch store.Scratch
	size    int64
	places  map[[2]int64]int64 // where each buffer is in scratch, by its offset in the file and its size
	batch   int64              // the offset of the batch whose buffer was inflated last
}

// readCompressed fills to with the inflated bytes of b at offset. batch is the offset of the batch that b belongs to.
// in reads the file.
func (f *ipcFile) readCompressed(in io.ReaderAt, b compressedBuffer, batch int64, to []byte, offset int64) error {
	s := &f.spill
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]int64{b.offset, b.size}
	at, found := s.places[key]
	if !found {
		if s.batch != batch && (s.size > spillBytes || len(s.places) > spillBuffers) {
			s.drop()
		}
		if s.scratch == nil {
			s.scratch = f.options.Scratch.NewScratch()
			s.places = map[[2]int64]int64{}
		}
		at = s.size
		if err := f.inflateTo(io.NewOffsetWriter(s.scratch, at), in, b); err != nil {
			return err
		}
		s.places[key] = at
		s.size += b.size
		s.batch = batch
	}
	return format.ReadFull(s.scratch, to, at+offset, "scratch space")
}

func (f *ipcFile) inflateTo(to io.Writer, in io.ReaderAt, b compressedBuffer) error {
	return f.options.Pool.Decode(b.decoder, func(decoder store.Decoder) error {
		source, err := b.inflate(in, decoder)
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
	s.scratch = nil
	s.places = nil
	s.size = 0
}

// spillsInUse lists the files whose spills the writers of a table still need. The pieces of a split share it,
// so that each piece releases what the one before it left.
type spillsInUse struct {
	mu    sync.Mutex
	files map[*ipcFile]bool
}

// replace releases the spills of the files that are not among the new ones.
func (s *spillsInUse) replace(files map[*ipcFile]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.files {
		if !files[f] {
			f.spill.release()
		}
	}
	s.files = files
}
