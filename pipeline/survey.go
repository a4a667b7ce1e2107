package pipeline

import (
	"context"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
)

// survey is the plan of a run, made from the headers of all inputs before any output exists.
// It keeps little of each, so that it holds a million files.
type survey struct {
	units   []surveyed
	listing *listing // nil unless shards may go by it

	mu       sync.Mutex
	inputs   map[string]string // paths, by identity
	outputs  map[string]*unit  // by place
	existing map[string]string // outputs that are there already, by identity
	linked   error             // refuses an output that lies behind a link to a folder
	kinds    *fileKinds        // nil unless the details are wanted
}

// surveyed is one unit's plan. Its unit is nil if that failed.
type surveyed struct {
	*unit
	kept         *source // left open if opening it again would cost much, or not work
	fingerprint  uint64
	memory       int64 // at most this much of the formats' memory is in use while it runs
	writerMemory int64 // a writer may need more than its share, and then runs alone
	digest       digest
	work         engine.Forecast // Passes is the most over any tensor
	written      int64           // the size of its outputs
	paths        []string        // of its outputs
	lone         bool            // they are in a format that has sidecars
	done         bool            // its outputs are up to date, and need not be made
	processed    bool            // its work has ended well, though its commit may still fail
	dict         *datasetDict    // set for a split of a saved dataset
	alsoLocks    string          // see folderRules
	portion      float64         // how much of it falls to this run
	load         *load           // nil unless the run is a shard or a finish
}

func (u *surveyed) wanted() bool { return u.unit != nil && !u.done && u.portion > 0 }

// workload is what some units take. Passes and Scratch are the most of any.
type workload struct {
	engine.Forecast
	written int64
	units   int
}

// remaining sums what falls to this run.
func (s *survey) remaining() (total workload) {
	for i := range s.units {
		if u := &s.units[i]; u.wanted() {
			part := func(bytes int64) int64 { return int64(float64(bytes) * u.portion) }
			total.Read += part(u.work.Read)
			total.Written += part(u.work.Written)
			total.written += part(u.written)
			total.Passes, total.Scratch = max(total.Passes, u.work.Passes), max(total.Scratch, u.work.Scratch)
			total.units++
		}
	}
	return total
}

func (s *survey) close() {
	for i := range s.units {
		if kept := s.units[i].kept; kept != nil {
			kept.close()
			s.units[i].kept = nil
		}
	}
}

func (r *run) survey(ctx context.Context, detailed bool) (_ *survey, err error) {
	units, err := r.findUnits(ctx)
	if err != nil {
		return nil, err
	}
	r.readsSidecar = slices.ContainsFunc(units, func(u *unit) bool { return slices.ContainsFunc(u.matches, match.isSidecar) })
	if r.units = len(units); r.units > 1 {
		r.readMemory, r.writeMemory = r.readMemory/2, r.writeMemory/2
	}
	if err := r.holdInputs(units); err != nil {
		return nil, err
	}
	s := &survey{units: make([]surveyed, len(units)), inputs: map[string]string{}, outputs: map[string]*unit{}, existing: map[string]string{}}
	if detailed {
		s.kinds = &fileKinds{}
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if r.isSharded() {
		if s.listing, err = r.listUnits(ctx, s, units); err != nil {
			return nil, err
		}
	}
	var own *division // set if the run looks only at its own units
	if r.Shard != (Shard{}) && !detailed {
		own = s.listing.divide(r.Shard.Count)
	}
	err = forEach(ctx, len(units), r.openers(), func(i int) error {
		if own != nil && own.stretchOf(r.Shard.Index, i).empty() {
			if len(r.stages) > 0 && (i == 0 || i == len(units)-1) {
				r.sample(ctx, units[i])
			}
			return nil
		}
		files, err := r.surveyUnit(ctx, s, units[i])
		if err != nil && r.KeepGoing && ctx.Err() == nil {
			r.fail(units[i], err)
			return nil
		} else if err != nil {
			return inFile(units[i].name(), err)
		}
		return r.claim(s, units[i], files)
	})
	if err != nil {
		return nil, err
	}
	if err := s.checkClaims(); err != nil {
		return nil, err
	}
	if err := r.checkNumberedInputs(ctx, s); err != nil {
		return nil, err
	}
	s.outputs, s.existing = nil, nil // the lock needs their memory
	if !r.destination.has("index") {
		s.inputs = nil
	}
	r.fitEngine()
	for i, stage := range r.stages {
		if err := stage.Inconsistent(); err != nil {
			return nil, stageError(r.Stages[i], err)
		}
	}
	if own != nil {
		return s, nil
	}
	return s, r.checkAllUsed()
}

// checkAllUsed refuses a stage or glob that takes nothing, unless a file that failed might have had it.
func (r *run) checkAllUsed() error {
	if len(r.failures) > 0 {
		return nil
	}
	if err := r.taken.Unused("tensors"); err != nil {
		return &Error{Invalid: true, Err: err}
	}
	for i, stage := range r.stages {
		if err := stage.Unused(); err != nil {
			return stageError(r.Stages[i], err)
		}
	}
	return nil
}

// surveyUnit plans a unit, and gives the paths that it writes or removes.
func (r *run) surveyUnit(ctx context.Context, s *survey, u *unit) (files []existingFile, err error) {
	src, err := r.open(ctx, u)
	if err != nil {
		if r.KeepGoing && r.units > 1 {
			s.noteUnread(ctx, r, u)
		}
		return nil, err
	}
	plan := surveyed{unit: u, fingerprint: src.fingerprint(), memory: 64<<10 + 2*src.size(), portion: 1}
	defer func() {
		s.noteInputs(src)
		if err == nil && (r.units == 1 || src.piped()) {
			plan.kept = src
		} else {
			src.close()
		}
		if err == nil {
			s.units[u.index] = plan
		}
	}()
	w, err := r.load(src)
	if err != nil {
		return nil, err
	}
	held := r.bytesOfWork(w)
	if err := r.hold(0, held, len(w.Tensors), "tensors"); err != nil {
		return nil, err
	}
	plan.memory += held
	var trace *tracer
	var changed func(string, *lazy.Tensor)
	if s.kinds != nil {
		trace = newTracer(w)
		changed = trace.note
	}
	if err := r.transform(ctx, w, changed); err != nil {
		return nil, err
	}
	session := r.engine.NewForecast()
	w.surveying = true
	outputs, err := r.planOutputs(ctx, w, session)
	if err != nil {
		return nil, r.explainEmpty(w, err)
	}
	passes, sizes := map[string]int{}, make([]int64, len(outputs))
	for i, o := range outputs {
		if o, err = o.laidOut(ctx, session); err != nil {
			return nil, err
		}
		if sizes[i], err = o.forecast(ctx, passes); err != nil {
			return nil, err
		}
		plan.written += sizes[i]
		plan.memory += o.layout.Memory
		plan.writerMemory = max(plan.writerMemory, o.layout.Memory)
		plan.paths = append(plan.paths, o.paths()...)
		plan.lone = o.format.SingleTensor
	}
	if err := r.holdOutputs(plan.paths); err != nil {
		return nil, err
	}
	plan.work, plan.digest = session.Forecast(), r.digestOfUnit(src, plan.paths)
	plan.work.Passes = 0
	for _, count := range passes {
		plan.work.Passes = max(plan.work.Passes, count)
	}
	if r.isSharded() {
		if plan.digest == (digest{}) {
			return nil, invalidf("shards cannot share a pipe or a device; read and write files or objects")
		}
		plan.load = loadOf(w, outputs, sizes, passes)
	}
	if files, err = r.surveyExisting(ctx, w, outputs, &plan); err != nil {
		return nil, err
	}
	r.remember(w)
	if trace != nil {
		s.kinds.add(u, trace.forecast(w, outputs, passes))
	}
	return files, nil
}

// surveyExisting looks at what a unit's outputs would replace. It finds them up to date, or else checks that nothing is lost.
func (r *run) surveyExisting(ctx context.Context, w *work, outputs []*output, plan *surveyed) ([]existingFile, error) {
	files, err := r.examine(ctx, outputs)
	if err != nil {
		return nil, err
	}
	maySkip := r.finishing || r.Resume && !r.recipe.opaque
	plan.dict, plan.alsoLocks = w.dict, w.alsoLocks
	// Until the pieces are known, the files of this very plan cannot be told from those of another.
	unsettled := len(outputs) > 0 && r.piecesMayChange(w, outputs[0].format)
	if maySkip && areMadeFrom(plan.digest, files) {
		// The files are right, but others may have come beside them.
		obsolete, err := w.checkFolder(ctx)
		plan.done = len(obsolete) == 0
		return append(files, obsolete...), err
	}
	if unsettled && (maySkip || r.isSharded()) {
		return files, nil
	}
	obsolete, err := r.checkReplacing(ctx, w, files, plan.digest)
	if err != nil || w.dict == nil {
		return append(files, obsolete...), err
	}
	dict, err := r.checkDict(ctx, w)
	if w.dict.first {
		files = append(files, dict)
	}
	return append(files, obsolete...), err
}

func (r *run) remember(w *work) {
	for i, stage := range r.stages {
		stage.Remember(w.name(), w.choices[i])
	}
}

// sample shows the stages a unit of another shard, so that this one can tell that its own are of another kind.
// Any error is for that shard to report.
func (r *run) sample(ctx context.Context, u *unit) {
	src, err := r.open(ctx, u)
	if err != nil {
		return
	}
	defer src.close()
	if w, err := r.load(src); err == nil && r.transform(ctx, w, nil) == nil {
		r.remember(w)
	}
}

// explainEmpty prefers the cause to its effect, where a glob left a writer nothing. A table's error says so itself.
func (r *run) explainEmpty(w *work, err error) error {
	if unused := r.taken.Unused("tensors"); len(w.Tensors) == 0 && unused != nil && w.parts[0].file.Table == nil {
		return invalidIn(w.name(), unused)
	}
	return err
}
