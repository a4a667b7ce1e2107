package pipeline

import (
	"cmp"
	"fmt"
	"math/bits"
	"sort"

	"github.com/tproc/tproc/internal/store/s3"
)

const (
	maxShards = 1_000_000
	// unitWeight is what opening and publishing files is worth, in bytes.
	unitWeight = 32 << 10
	// A shard takes up to this fraction of its share more, or less, to keep a file or tensor whole.
	slackDivisor = 16
)

// load is what the division needs to know of a unit. It depends on no machine and no option.
type load struct {
	weight    int64 // the bytes read and written
	divisible bool
	unsettled bool   // zero points may be left out, which can change the names of split outputs
	first     string // the path of its first output

	// For notices: the heaviest output that one shard must write, and the heaviest tensor that is measured whole.
	solid, measured heaviest
}

type heaviest struct {
	notice string
	weight int64
}

// whySolid says why shards cannot fill an output together; it is empty if they can.
func (o *output) whySolid() string {
	switch {
	case s3.IsURL(o.path):
		return "an object is uploaded by one process"
	case o.layout.Size < 0:
		return "it is compressed"
	case !o.layout.Scattered:
		return "its header or bitmaps depend on the data"
	}
	return ""
}

func loadOf(w *work, outputs []*output, sizes []int64, passes map[string]int) *load {
	l, written := &load{divisible: len(outputs) > 1}, int64(1)
	for _, size := range sizes {
		written += size
	}
	l.weight = unitWeight + w.size() + written
	for i, o := range outputs {
		l.first = cmp.Or(l.first, o.path)
		why := o.whySolid()
		l.divisible = l.divisible || why == ""
		if weight := scaled(l.weight, sizes[i], written); why != "" && weight > l.solid.weight {
			l.solid = heaviest{fmt.Sprintf("one shard writes all of %s, since %s; set the output's split to spread the work", o.path, why), weight}
		}
		for _, t := range o.file.Tensors {
			l.unsettled = l.unsettled || len(outputs) > 1 && t.Quant != nil && t.Quant.ZeroPoint != nil
			weight := scaled(l.weight, min(t.Bytes(), written), written)
			if why == "" && t.Quant != nil && passes[t.Name] > 1 && weight > l.measured.weight {
				l.measured = heaviest{fmt.Sprintf("each shard of tensor %q in %s may read all of it, to measure or check it", t.Name, o.path), weight}
			}
		}
	}
	return l
}

// scaled is x*part/whole without overflow, for 0 <= part <= whole.
func scaled(x, part, whole int64) int64 {
	high, low := bits.Mul64(uint64(x), uint64(part))
	quotient, _ := bits.Div64(high, low, uint64(whole))
	return int64(quotient)
}

// division lays the units end to end by weight, and gives each shard an equal stretch of that line.
type division struct {
	starts    []int64 // of each unit, and then the end of the last
	divisible []bool
	shards    int
}

func newDivision(weights []int64, divisible []bool, shards int) *division {
	d := &division{starts: make([]int64, len(weights)+1), divisible: divisible, shards: shards}
	for i, weight := range weights {
		d.starts[i+1] = d.starts[i] + weight
	}
	return d
}

func (s *survey) divide(shards int) *division {
	if d := s.listing.divide(shards); d != nil {
		return d
	}
	weights, divisible := make([]int64, len(s.units)), make([]bool, len(s.units))
	for i, u := range s.units {
		if u.unit != nil {
			weights[i], divisible[i] = u.load.weight, u.load.divisible
		}
	}
	return newDivision(weights, divisible, shards)
}

func (d *division) total() int64 { return d.starts[len(d.divisible)] }
func (d *division) share() int64 { return d.total() / int64(d.shards) }

// border is where a shard's stretch starts.
func (d *division) border(shard int) int64 {
	at := scaled(d.total(), int64(shard), int64(d.shards))
	i := sort.Search(len(d.divisible), func(i int) bool { return d.starts[i+1] > at })
	if i == len(d.divisible) {
		return at
	}
	edge := d.starts[i]
	if at-edge > d.starts[i+1]-at {
		edge = d.starts[i+1]
	}
	if d.divisible[i] && max(at-edge, edge-at) > d.share()/slackDivisor {
		return at
	}
	return edge
}

// stretch is the part from and after from, and before to, of a unit of some weight.
type stretch struct{ from, to, weight int64 }

func (d *division) stretchOf(shard, unit int) stretch {
	start, weight := d.starts[unit], d.starts[unit+1]-d.starts[unit]
	within := func(at int64) int64 { return min(max(at-start, 0), weight) }
	return stretch{within(d.border(shard)), within(d.border(shard + 1)), weight}
}

func (s stretch) empty() bool { return s.from == s.to }

// shardsOf lists the shards that have a part in a unit.
func (d *division) shardsOf(unit int) (shards []int) {
	shard := sort.Search(d.shards, func(shard int) bool { return d.border(shard+1) > d.starts[unit] })
	for ; shard < d.shards && d.border(shard) < d.starts[unit+1]; shard++ {
		if !d.stretchOf(shard, unit).empty() {
			shards = append(shards, shard)
		}
	}
	return shards
}

// assign narrows the survey to one shard's work.
func (s *survey) assign(shard Shard) *division {
	d := s.divide(shard.Count)
	for i := range s.units {
		part := d.stretchOf(shard.Index, i)
		s.units[i].portion = float64(part.to-part.from) / float64(max(part.weight, 1))
	}
	return d
}

// explainDivision says what keeps a shard from doing only its share.
func (r *run) explainDivision(s *survey, d *division) {
	for _, u := range s.units {
		for _, part := range []heaviest{u.load.solid, u.load.measured} {
			if part.weight > d.share()+2*d.share()/slackDivisor {
				r.notice(part.notice)
			}
		}
	}
}
