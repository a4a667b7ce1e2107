package engine

import (
	"slices"

	"github.com/tproc/tproc/tensor"
)

// dryRun is what reading one box would take. Each array's read method fills it in, in place of moving data.
//
// An exact dry run counts just the given box. In a worst-case one the box stands for every tile of its shape, wherever
// that lies: it is taken to straddle as many blocks as any such tile can, and to meet every input of a concatenation.
type dryRun struct {
	worstCase       bool      // otherwise the dry run is exact
	assumedSpilled  spillable // cost the graph as if this node were already in scratch space
	keepsParameters bool      // measured parameters are kept for a later pass
	directWrites    bool      // see pass.directWrites
	loaded          []loadedSource
	holdsChunks     bool // each worker keeps the chunks that it decodes; see holding
	prefetches      bool // the chunks that the box touches are to be fetched
	forLoad         bool // the box is a load and not a tile, so it takes each run as it is
	// load, if set, gets each range that the load would read.
	load func(from *source, offset, length int64)
	// concatenations has the interval of each concatenation that the whole pass reads.
	concatenations map[*concatenated]interval

	lastBuffer      int64 // where in the arena the latest buffer starts; -1 for a view in place
	resultAt        int64 // lastBuffer, if that holds the result in C order; otherwise -1
	memory          int64
	sources         []sourceUse
	writeCalls      int64
	writeBytes      int64
	parameterRuns   int64       // how many writes it takes to keep the measured scales in scratch space
	outboxBlock     int64       // the length of the writes, if they go through an outbox
	inPlace         int64       // bytes that are used where they are mapped or loaded
	revisits        bool        // the tile reads its values twice
	extraCost       float64     // added to the cost of the reads as plain file reads; negative where a mapping is cheaper
	blockReads      int         // how often the box was rounded out to blocks of several elements
	spillCandidates []spillable // the nodes that could be spilled, outermost first
	calibrations    []calibrationUse
	takes           []takeUse
	chunks          []chunkUse // but not those of parameters
	factors         []*factor  // that tiles would read for themselves, and that the pass could keep in memory
	widened         bool       // more than the box was read, to have whole blocks
	sparse          bool       // the reads cover elements that no tile needs
	impossible      bool       // some node cannot be read until it is spilled
	inParameter     bool       // the read in progress is of parameters; see reading
}

// sourceUse is how a box, or a pass, reads a source.
type sourceUse struct {
	source       *source
	calls, bytes int64
	start        int64 // the lowest offset that is read
	// weight is how many times the average box makes these reads. It is 1, except below a concatenation.
	weight     float64
	reread     bool // other boxes read some of the same bytes
	inOneSweep bool // the pass reads each byte once, and each tile reads a single run
	last       bool // nothing reads these bytes after the pass
}

// calibrationUse is the blocks of a calibration that a box measures.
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
	reread := gaps || r.inParameter
	r.sources = append(r.sources, sourceUse{source: s, start: start, calls: calls, bytes: bytes, weight: 1, reread: reread})
	if s.remote {
		r.noteSpillCandidate(s)
	}
}

// noteInPlace notes that the latest view is of bytes that lie outside the arena.
func (r *dryRun) noteInPlace(bytes int64) {
	r.inPlace = bytes
	r.lastBuffer = -1
}

func (r *dryRun) use(s *source) *sourceUse {
	for i := range r.sources {
		if r.sources[i].source == s {
			return &r.sources[i]
		}
	}
	return nil
}

// sequential reports whether some source should be read from start to end, so that workers must take adjacent tiles.
// Buckets count as such a source.
func (r *dryRun) sequential() bool {
	return len(r.takesInBuckets()) > 0 ||
		slices.ContainsFunc(r.sources, func(use sourceUse) bool { return use.source.forwardOnly() || use.source.remote })
}

func (r *dryRun) readBytes() (bytes int64) {
	for _, use := range r.sources {
		bytes += use.bytes
	}
	return bytes
}

// sharesSourceWith reports whether both dry runs read some source that is not just a constant.
func (r *dryRun) sharesSourceWith(other *dryRun) bool {
	return slices.ContainsFunc(r.sources, func(use sourceUse) bool { return !use.source.uncounted && other.use(use.source) != nil })
}

func (r *dryRun) remoteBytes() (bytes int64) {
	for _, use := range r.sources {
		if use.source.remote {
			bytes += use.bytes
		}
	}
	return bytes
}

// noteSpillCandidate lists s as a node that the tile planner could spill, unless this dry run assumes that it has.
func (r *dryRun) noteSpillCandidate(s spillable) {
	if !r.assumesSpilled(s) && !slices.Contains(r.spillCandidates, s) {
		r.spillCandidates = append(r.spillCandidates, s)
	}
}

// assumesSpilled reports whether this dry run counts s as if it were already in scratch space.
func (r *dryRun) assumesSpilled(s spillable) bool {
	if group, ok := r.assumedSpilled.(*spillGroup); ok {
		return group.has[s]
	}
	return s == r.assumedSpilled
}

func (r *dryRun) noteCalibration(c *calibration, blocks Box, runs int64) {
	if r.keepsParameters {
		r.parameterRuns += runs
	}
	if !slices.ContainsFunc(r.calibrations, func(use calibrationUse) bool { return use.calibration == c }) {
		r.calibrations = append(r.calibrations, calibrationUse{c, blocks.clone()})
	}
}

// reading calls read with inParameter set as given. Reads of parameters count as repeated, because other tiles and passes
// need the same scales.
func (r *dryRun) reading(parameter bool, read func() (tensor.View, error)) (tensor.View, error) {
	outer := r.inParameter
	r.inParameter = parameter
	defer func() { r.inParameter = outer }()
	return read()
}
