package budget

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/store"
)

// This file counts the memory of a plan. What goes past half the share of the formats is borrowed from the engine.

// What a plan holds in the heap, in bytes, as measured and rounded up.
const (
	PerInput       = 300
	PerFolder      = 600  // that outputs go to, with its marker and its lock
	PerJoinedFile  = 600  // that is open while the join runs
	PerJoinedIndex = 2800 // in place of that, for a format that is Indexed
	PerTensorRead  = 600
	PerColumn      = 600 // on top of that
	PerTensor      = 800
	PerStage       = 500 // for each tensor
	PerOutput      = 1000
)

// OfPath is what the plan holds for one path, which includes two copies of its text.
func OfPath(path string) int64 { return 200 + 2*int64(len(path)) }

// Need is more memory for the plan.
type Need struct {
	Lasting  int64 // is held for the whole run, and adds to what is held already
	ForInput int64 // is held while one input is processed; only the largest such need counts
	// Count and What say what the memory is for in a refusal, as in "the plan for 5000 files".
	Count int
	What  string
}

// Hold makes room for more of the plan, or refuses the job.
func (b *Budget) Hold(need Need) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if need.Lasting == 0 && need.ForInput <= b.largestInput {
		return nil
	}
	lasting := b.lasting + need.Lasting
	largestInput := max(b.largestInput, need.ForInput)
	size := b.planBytes(lasting, largestInput)
	borrowed := size - b.Formats/2
	if _, ok := lend(b.Engine, borrowed); !ok {
		return errs.Invalidf("the plan for %d %s needs %d MiB, more than the budget leaves it; raise memory, or do them in several runs",
			need.Count, need.What, size>>20+1)
	}
	b.lasting, b.largestInput = lasting, largestInput
	b.Pool.SetLimit(b.poolBytes(size))
	if borrowed > 0 {
		b.raiseHeapLimit(b.heap(borrowed))
	}
	return nil
}

func (b *Budget) planBytes(lasting, largestInput int64) int64 {
	return lasting + largestInput*b.inputsAtOnce()
}

// writeBehind is enough write buffers to keep a fast disk busy, and each thread gets perWriter more to fill. Any more
// would only be fresh pages to touch.
const writeBehind, perWriter = 10 << 20, 1 << 20

// EngineAfterPlan returns the engine's limits once it has lent what the plan needs, and given up some of its slabs' memory
// for the buffers of direct writes. A run that does not sync needs those only for scratch space.
func (b *Budget) EngineAfterPlan(sync bool) (_ engine.Limits, writeBuffers int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	limits, _ := lend(b.Engine, b.planBytes(b.lasting, b.largestInput)-b.Formats/2)
	limits.Slabs = max(limits.Slabs-b.fromSlabs, leastArena)
	if limits.Slabs >= 3*store.LeastWriteBuffers {
		writeBuffers = store.LeastWriteBuffers
	}
	if sync {
		writeBuffers = max(writeBuffers, min(limits.Slabs/5, writeBehind+int64(limits.Threads)*perWriter))
	}
	limits.Slabs -= writeBuffers
	return limits, writeBuffers
}

// lend takes bytes from the engine, and reports whether enough is left. It takes threads and slabs,
// and keeps the size of a tile, since that decides what the engine can do at all.
func lend(limits engine.Limits, bytes int64) (_ engine.Limits, ok bool) {
	if bytes <= 0 {
		return limits, true
	}
	left := limits.Bytes() - bytes
	limits.Threads = max(1, min(limits.Threads, int(left/2/limits.Arena)))
	limits.Slabs = left - int64(limits.Threads)*limits.Arena
	limits.Window = 0
	return limits, limits.Slabs >= leastArena
}

// BorrowSlabs makes room for the descriptions of an input that has a great many small tensors, or says how much there is.
// What the share of the formats lacks comes from the engine's slabs, for which such tensors have little use.
func (b *Budget) BorrowSlabs(need int64) (needed, room int64) {
	need *= b.inputsAtOnce()
	room = b.Formats + b.Engine.Slabs
	if need <= room {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.fromSlabs = max(b.fromSlabs, min(2*need, room*7/8)-b.Formats)
		b.raiseHeapLimit(b.heap(b.fromSlabs))
	}
	return need, room
}
