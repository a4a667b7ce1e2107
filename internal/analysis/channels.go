package analysis

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/store"
)

// Channels describes the values at each index of one axis, in the tensors of one name in all the inputs.
// Each list has an entry for each channel, or a single one if there is no axis.
type Channels struct {
	Name   string  `json:"name,omitempty"` // empty if each input holds one tensor
	Axis   *int    `json:"axis,omitempty"` // counted from 0
	Rank   int     `json:"ndim"`
	Inputs int     `json:"inputs"`
	Count  []int64 `json:"count"`
	Zeros  []int64 `json:"zeros"`
	NaN    []int64 `json:"nan"`
	PosInf []int64 `json:"posinf"`
	NegInf []int64 `json:"neginf"`
	// These cover the finite values, and are NaN for a channel that has none.
	Min       []Float `json:"min"`
	Max       []Float `json:"max"`
	Mean      []Float `json:"mean"`
	Deviation []Float `json:"std"`
}

// ChannelStats reads each tensor of a catalog once, and describes it by channel over all the inputs. A nil axis makes
// one channel of all the values. The results describe all the inputs or none, so any failure is an error.
func ChannelStats(ctx context.Context, c *catalog.Catalog, axis *int) ([]*Channels, error) {
	s := &channelScan{catalog: c, axis: axis, room: newAllowance(c), sums: map[string]*channelSums{}, skipped: map[string]error{}}
	// The first input goes alone, so that the others are compared with it, whichever is opened next.
	err := s.readInput(ctx, 0)
	if err == nil {
		err = c.ForEach(ctx, c.Len()-1, func(i int) error { return s.readInput(ctx, i+1) })
	}
	if err == nil {
		err = c.Unused()
	}
	if err != nil {
		return nil, err
	}
	return s.results()
}

// channelScan is ChannelStats at work. Its maps go by the tensors' names, where the only tensor of an input has none.
type channelScan struct {
	catalog *catalog.Catalog
	axis    *int
	room    *allowance
	files   turns

	mu      sync.Mutex
	sums    map[string]*channelSums
	skipped map[string]error // says why
	// These name an input that holds one tensor, and one that holds several.
	withOne, withSeveral string
}

func (s *channelScan) readInput(ctx context.Context, index int) error {
	file, err := s.catalog.Open(ctx, index)
	if err != nil {
		name, _ := s.catalog.Name(index)
		return errs.InFile(name, err)
	}
	defer file.Close()
	defer s.files.take(file.Size > largeFile)()
	hasRows := slices.ContainsFunc(file.Tensors, func(t *lazy.Tensor) bool { return len(t.Shape()) > 1 })
	var tensors turns
	err = s.catalog.ForEach(ctx, len(file.Tensors), func(i int) error {
		t := file.Tensors[i]
		// As in a join, an empty tensor is passed over, since its type and shape may be mere defaults.
		if t.Shape().Count() == 0 && t.Irregular() == nil {
			return nil
		}
		defer tensors.take(isLarge(t))()
		return inTensor(file, t, s.readTensor(ctx, file, t, hasRows))
	})
	if err == nil {
		err = file.Verify()
	}
	return file.Locate(err)
}

// readTensor adds a tensor to the sums of its name. hasRows says that some tensor of the file has two axes or more.
func (s *channelScan) readTensor(ctx context.Context, file *catalog.Contents, t *lazy.Tensor, hasRows bool) error {
	values, err := t.Values()
	axis := engine.NoAxis
	if err == nil && s.axis != nil {
		if axis, err = t.Shape().Axis(*s.axis); err != nil {
			err = &errs.Error{Invalid: true, Err: err}
		} else if hasRows && len(t.Shape()) == 1 {
			err = errors.New("it has one value a row, as labels do; name it alone with --tensors")
		}
	}
	if err != nil {
		if len(file.Tensors) == 1 {
			return err
		}
		return s.skip(t.Name, inTensor(file, t, err), file.Name)
	}
	sums, err := s.sumsFor(file, t, axis)
	if err != nil {
		return err
	}
	return sums.add(ctx, file.Session, values)
}

func (s *channelScan) skip(name string, why error, file string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.skipped[name] != nil {
		return nil
	}
	s.skipped[name] = errs.InFile(file, why)
	return s.room.spend(resultBytes + 2*len(name))
}

// sumsFor gives the sums that a tensor adds to, or refuses one that does not go with those before it.
func (s *channelScan) sumsFor(file *catalog.Contents, t *lazy.Tensor, axis int) (*channelSums, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := t.Name
	if len(file.Tensors) == 1 {
		name, s.withOne = "", file.Name
	} else {
		s.withSeveral = file.Name
	}
	if s.withOne != "" && s.withSeveral != "" {
		return nil, errs.Invalidf("%s holds one tensor and %s several, so it is not clear which go together; pick one with --tensors",
			s.withOne, s.withSeveral)
	}

	shape, channels := t.Shape(), int64(1)
	if axis != engine.NoAxis {
		channels = shape[axis]
	}
	kind := t.Type().String()
	if t.Type().IsFloat() || t.Quantized() {
		kind = "floats"
	}
	sums := s.sums[name]
	if sums == nil {
		if most := s.room.left.Load() / channelBytes; channels > most {
			return nil, errs.Invalidf("%d more channels are past the %d that fit in memory; check --axis, or raise --memory", channels, most)
		}
		if err := s.room.spend(int(channels)*channelBytes + 2*len(name)); err != nil {
			return nil, err
		}
		sums = &channelSums{
			first: fmt.Sprintf("%v %v in %s", t.Type(), shape, file.Name), kind: kind, rank: len(shape), axis: axis,
			channels: make([]moments, channels),
		}
		s.sums[name] = sums
	}
	if kind != sums.kind || len(shape) != sums.rank || channels != int64(len(sums.channels)) {
		return nil, errs.Invalidf("%v %v does not go with %s; the inputs need one kind of type, one rank and as many channels, "+
			"so measure them apart, or pick some with --tensors", t.Type(), shape, sums.first)
	}
	sums.inputs++
	return sums, nil
}

// channelBytes is the memory charged for one channel: its sums, its results and its row of a table.
const channelBytes = 1536

func (s *channelScan) results() (all []*Channels, err error) {
	for _, name := range slices.SortedFunc(maps.Keys(s.skipped), store.NaturalCompare) {
		// Figures that leave out some of the inputs would pass for those of all.
		if s.sums[name] != nil || len(s.sums) == 0 || s.withOne != "" {
			return nil, s.skipped[name]
		}
		s.catalog.Notice("skipped " + s.skipped[name].Error())
	}
	if len(s.sums) == 0 {
		name, _ := s.catalog.Name(0)
		return nil, &errs.Error{File: name, Err: errors.New("no input holds a value; tproc inspect shows what they hold")}
	}
	for _, name := range slices.SortedFunc(maps.Keys(s.sums), store.NaturalCompare) {
		all = append(all, s.sums[name].result(name))
		delete(s.sums, name)
	}
	return all, nil
}
