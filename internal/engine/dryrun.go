package engine

import (
	"io"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// rehearsal is what reading one box would take. Arrays fill it in from the code that does the work.
type dryRun struct {
	worstCase bool     // assume that the box straddles as many blocks as one of its size can
	assumed   storable // take this as stored
	keeps     bool     // measured parameters are kept for a later pass
	// load, if set, gets each range of a local file that would be read.
	load func(file io.ReaderAt, offset, length int64)
	// concatenations has the interval of each concatenation that the whole pass reads.
	concatenations map[*concatenated]interval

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
	extraCost    float64    // added to the cost of the reads as plain file reads; negative where a mapping is cheaper
	blockReads   int        // how often the box was rounded out to blocks of several elements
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
	start        int64 // the lowest offset that is read
	// weight is how many times the average box makes these reads. It is 1, except below a concatenation.
	weight     float64
	reread     bool // other boxes read some of the same bytes
	inOneSweep bool // the pass reads each byte once, in one run a tile
	last       bool // nothing reads these bytes after the pass
}

type calibrationUse struct {
	*calibration
	blocks Box
}

// noteRead notes reads of a source from the offset start on. Gaps says that they include bytes outside the box.
func (r *dryRun) noteRead(s *source, start, calls, bytes int64, gaps bool) {
	if earlier := r.use(s); earlier != nil {
		earlier.start = min(earlier.start, start)
		earlier.calls += calls
		earlier.bytes += bytes
		earlier.reread = true
		return
	}
	r.sources = append(r.sources, sourceUse{source: s, start: start, calls: calls, bytes: bytes, weight: 1, reread: gaps || r.inParameter})
	if s.remote {
		r.takesAsStored(s)
	}
}

func (r *dryRun) use(s *source) *sourceUse {
	for i := range r.sources {
		if r.sources[i].source == s {
			return &r.sources[i]
		}
	}
	return nil
}

// sequential reports whether a source wants to be read from start to end, by all workers together.
func (r *dryRun) sequential() bool {
	return slices.ContainsFunc(r.sources, func(use sourceUse) bool { return use.source.forwardOnly() || use.source.remote })
}

func (r *dryRun) remoteBytes() (bytes int64) {
	for _, use := range r.sources {
		if use.source.remote {
			bytes += use.bytes
		}
	}
	return bytes
}

// takesAsStored reports whether to assume that s is stored; if not, it notes that s could be.
func (r *dryRun) takesAsStored(s storable) bool {
	if r.assumes(s) {
		return true
	}
	if !slices.Contains(r.storables, s) {
		r.storables = append(r.storables, s)
	}
	return false
}

func (r *dryRun) assumes(s storable) bool {
	if group, ok := r.assumed.(*storableGroup); ok {
		return group.has[s]
	}
	return s == r.assumed
}

func (r *dryRun) noteCalibration(c *calibration, blocks Box, runs int64) {
	if r.keeps {
		r.keptRuns += runs
	}
	if !slices.ContainsFunc(r.calibrations, func(use calibrationUse) bool { return use.calibration == c }) {
		r.calibrations = append(r.calibrations, calibrationUse{c, blocks.clone()})
	}
}

// reading runs read, noting whether what it reads are parameters, which other tiles and passes share.
func (r *dryRun) reading(parameter bool, read func() (tensor.View, error)) (tensor.View, error) {
	outer := r.inParameter
	r.inParameter = parameter
	defer func() { r.inParameter = outer }()
	return read()
}
