package stages

import (
	"errors"
	"fmt"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Across says what a measured scale covers beyond one tensor.
type Across string

// AcrossFiles measures one set of scales over all the inputs of a run.
const AcrossFiles Across = "files"

// Choices lists the values.
func (Across) Choices() []string { return []string{string(AcrossFiles)} }

// defineAcross is for a stage that measures its scales over all the inputs.
func (q *Quantize) defineAcross() (runner.Definition, error) {
	shared := &sharedScales{stage: q, ranges: map[string]*sharedRange{}}
	definition := q.definition(shared.apply)
	definition.Survey = shared
	switch err := oneOf("across", q.Across); {
	case err != nil:
		return definition, err
	case q.Scheme != "" || q.To == tensor.Bit || q.Scale.Given():
		return definition, errors.New("across is for scales that are measured, and so not for a scheme, bit or a given scale")
	case q.Group != nil || q.Block != nil:
		return definition, errors.New("the scales of a group or a block belong to their own rows; with across, give an axis, or none for one scale")
	}
	err := q.check()
	if err == nil {
		shared.quantizer, err = kernels.NewQuantizer(q.spec())
	}
	return definition, err
}

// sharedScales finds the range of each block over all the inputs, and then quantizes each of them with the same scales.
type sharedScales struct {
	stage     *Quantize
	quantizer *kernels.Quantizer

	mu     sync.Mutex
	ranges map[string]*sharedRange // by the tensors' name, where the only tensor of an input has none
	blocks int64
}

// sharedRange is what has been seen of the tensors of one name.
type sharedRange struct {
	first       string // describes the first of them
	grid        tensor.Shape
	low, high   []float32
	scale, zero []float32
}

// mostSharedScales bounds the scales of one stage, which stay in memory for the whole run.
const mostSharedScales = 1 << 20

func sharingKey(step *runner.Step, t *lazy.Tensor) string {
	if step.File.HasOneTensor() {
		return ""
	}
	return t.Name
}

func (s *sharedScales) apply(step *runner.Step, t *lazy.Tensor) error {
	q := s.stage
	values, err := t.Values()
	if err != nil {
		return err
	}
	block, err := q.blockOf(values.Shape())
	if err != nil {
		return err
	}
	if len(block) > 0 && values.Shape().Count() > 0 && !q.spansRows(len(block)) {
		return fmt.Errorf("axis %d gives each row a scale of its own, so the files have none to share; leave out across, or give another axis", *q.Axis)
	}
	if step.Measure != nil {
		return s.measure(step, t, values, block)
	}
	// Nothing is shared by the only input of a run, or by an empty tensor that is unlike the others.
	shared := s.ranges[sharingKey(step, t)]
	grid := values.Shape().Grid(block)
	if shared == nil || !grid.Equal(shared.grid) {
		return q.applyAs(q.spec(), nil, step, t)
	}
	quant := &lazy.Quant{
		Block: block, Scale: engine.FromBytes(tensor.Float32, grid, tensor.AsBytes(shared.scale)),
		SpansRows: len(block) > 0, Packed: q.packs(),
	}
	if hasZeroPoints(q.spec()) {
		quant.ZeroPoint = engine.Convert(engine.FromBytes(tensor.Float32, grid, tensor.AsBytes(shared.zero)), q.To.Container())
	}
	q.encode(s.quantizer, nil, step, t, values, quant)
	return nil
}

// measure widens the shared ranges by those of a tensor.
func (s *sharedScales) measure(step *runner.Step, t *lazy.Tensor, values engine.Array, block tensor.Shape) error {
	if values.Shape().Count() == 0 {
		return nil // as in a join, its shape may be a mere default
	}
	shared, err := s.rangeFor(step, t, values.Shape().Grid(block))
	if err != nil {
		return err
	}
	low, high, err := step.Measure(values, block)
	if err != nil {
		return err
	}
	if bad := s.quantizer.Calibrate(make([]float32, len(low)), nil, low, high); bad >= 0 {
		return infinityFault(step, t, block)(shared.grid.Unravel(int64(bad)), "")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	kernels.RangeRows(shared.low, shared.high, kernels.Float32s(low))
	kernels.RangeRows(shared.low, shared.high, kernels.Float32s(high))
	return nil
}

// rangeFor gives the ranges that a tensor adds to, or refuses one that does not go with those before it.
func (s *sharedScales) rangeFor(step *runner.Step, t *lazy.Tensor, grid tensor.Shape) (*sharedRange, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := sharingKey(step, t)
	if shared := s.ranges[key]; shared != nil {
		if !grid.Equal(shared.grid) {
			return nil, fmt.Errorf("shape %v cannot share scales with %s; the inputs need one rank, and one extent along any axis that is given",
				t.Shape(), shared.first)
		}
		return shared, nil
	}
	if len(s.ranges) > 0 && (key == "" || s.ranges[""] != nil) {
		return nil, errors.New("some inputs hold one tensor and others several, so it is not clear which are to share scales; " +
			"pick one with the input's tensors")
	}
	s.blocks += grid.Count()
	if s.blocks > mostSharedScales {
		return nil, fmt.Errorf("the files would share %d scales, past the limit of %d; check the axis, or join the inputs", s.blocks, mostSharedScales)
	}
	floats := func() []float32 { return make([]float32, grid.Count()) }
	s.ranges[key] = &sharedRange{
		first: fmt.Sprintf("shape %v in %s", t.Shape(), step.InputName), grid: grid,
		low: floats(), high: floats(), scale: floats(), zero: floats(),
	}
	return s.ranges[key], nil
}

// Conclude implements runner.Survey.
func (s *sharedScales) Conclude() {
	for _, shared := range s.ranges {
		// Measure has refused infinities, and any finite range has a scale.
		s.quantizer.Calibrate(shared.scale, shared.zero, shared.low, shared.high)
	}
}

// Bytes implements runner.Survey.
func (s *sharedScales) Bytes() (lasting, forInput int64) {
	const float32Size, perName = 4, 400
	return 4*float32Size*s.blocks + perName*int64(len(s.ranges)), 3 * float32Size * s.blocks
}
