package engine

import (
	"io"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// rehearsal is what reading one box would take. Arrays fill it in from the code that does the work.
type rehearsal struct {
	worstCase bool     // assume that the box straddles as many blocks as one of its size can
	assumed   storable // take this as stored
	keeps     bool     // measured parameters are kept for a later pass
	// load, if set, gets each range of a local file that would be read.
	load func(file io.ReaderAt, offset, length int64)

	lastBuffer   int64 // where in the arena it starts
	resultAt     int64 // the same, if that buffer is the result in C order; else -1
	memory       int64
	sources      []sourceUse
	writeCalls   int64
	writeBytes   int64
	keptRuns     int64
	outboxBlock  int64      // the length of the writes, if they go through an outbox
	inPlace      int64      // bytes that are used where they are mapped
	revisits     bool       // the tile reads its values twice
	mappingGain  float64    // over what the reads would cost
	storables    []storable // those not yet stored, outermost first
	calibrations []calibrationUse
	widened      bool // more than the box was read, to have whole blocks
	sparse       bool // parts of a box were read that no tile needs
	impossible   bool // something must be stored first
	inParameter  bool
}

// sourceUse is how a box, or a pass, reads a source.
type sourceUse struct {
	source       *source
	calls, bytes int64
	reread       bool // other boxes read some of the same bytes
	inOneSweep   bool // the pass reads each byte once, in one run a tile
	last         bool // nothing reads these bytes after the pass
}

type calibrationUse struct {
	*calibration
	blocks Box
}

func (r *rehearsal) noteRead(s *source, calls, bytes int64, gaps bool) {
	use := sourceUse{source: s, calls: calls, bytes: bytes, reread: gaps || r.inParameter}
	if earlier := r.use(s); earlier != nil {
		earlier.calls, earlier.bytes, earlier.reread = earlier.calls+calls, earlier.bytes+bytes, true
		return
	}
	r.sources = append(r.sources, use)
	if s.remote {
		r.takesAsStored(s)
	}
}

func (r *rehearsal) use(s *source) *sourceUse {
	for i := range r.sources {
		if r.sources[i].source == s {
			return &r.sources[i]
		}
	}
	return nil
}

// sequential reports whether a source wants to be read from start to end, by all workers together.
func (r *rehearsal) sequential() bool {
	return slices.ContainsFunc(r.sources, func(use sourceUse) bool {
		_, forwardOnly := use.source.reader.(store.OnceReader)
		return forwardOnly || use.source.remote
	})
}

func (r *rehearsal) remoteBytes() (bytes int64) {
	for _, use := range r.sources {
		if use.source.remote {
			bytes += use.bytes
		}
	}
	return bytes
}

// takesAsStored reports whether to assume that s is stored; if not, it notes that s could be.
func (r *rehearsal) takesAsStored(s storable) bool {
	if s != r.assumed && !slices.Contains(r.storables, s) {
		r.storables = append(r.storables, s)
	}
	return s == r.assumed
}

func (r *rehearsal) noteCalibration(c *calibration, blocks Box, runs int64) {
	if r.keeps {
		r.keptRuns += runs
	}
	if !slices.ContainsFunc(r.calibrations, func(use calibrationUse) bool { return use.calibration == c }) {
		r.calibrations = append(r.calibrations, calibrationUse{c, blocks.clone()})
	}
}

// reading runs read, noting whether what it reads are parameters, which other tiles and passes share.
func (r *rehearsal) reading(parameter bool, read func() (tensor.View, error)) (tensor.View, error) {
	outer := r.inParameter
	r.inParameter = parameter
	defer func() { r.inParameter = outer }()
	return read()
}
