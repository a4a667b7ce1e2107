// Package budget divides a run's memory among its uses, and refuses a plan that does not fit.
package budget

import (
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/offheap"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// Budget is the shares of a run's memory, in bytes. They add up to all of it, less what the program itself takes.
type Budget struct {
	Engine  engine.Limits
	Formats int64 // for the headers of files, compressors and decoders
	Scratch int64 // for the scratch space that stays in memory
	Remote  int64 // for the buffers of a remote store
	// Pool lends decoders to all readers, out of the share of the formats.
	Pool *store.Pool

	garbage   int64 // room for garbage, so that the collector can rest
	limitHeap bool
	inputs    int
	sharers   int64 // see ShareAmongInputs

	mu sync.Mutex
	// The plan's size, which grows with the number of files, tensors and stages, and not with the data.
	lasting      int64 // held for the whole run
	largestInput int64 // held while one input is processed
	fromSlabs    int64 // see BorrowSlabs
}

const (
	// programBytes covers the mapped code, the stacks and the runtime's own memory.
	programBytes       = 20 << 20
	remoteProgramBytes = 24 << 20
	// A thread gains nothing from more memory than mostArena. Fewer threads run where each would get less than leastArena.
	mostArena  = 8 << 20
	leastArena = 2 << 20
	// window is how much of a mapped input each thread keeps resident.
	window = 4 * store.HugePage
)

// New divides memory bytes, for a run on up to the given number of threads. A run that uses a remote store needs buffers for it.
func New(memory int64, threads int, remote bool) *Budget {
	free := memory - programBytes
	b := &Budget{Formats: free / 4, Scratch: free / 16, garbage: free / 16}
	tiles := free / 4
	if remote {
		free = memory - remoteProgramBytes
		b = &Budget{Formats: free / 6, Scratch: free / 32, garbage: free / 12}
		b.Remote = max(storage.LeastRemoteMemory, min(free*9/20, storage.MostRemoteMemory))
		tiles = free / 8
	}
	b.Pool = store.NewPool(b.poolBytes(0))
	threads = min(threads, int(tiles/leastArena))
	b.Engine = engine.Limits{Threads: threads, Arena: min(mostArena, tiles/int64(threads))}
	if tiles/int64(threads) >= mostArena+window {
		b.Engine.Window = window
	}
	b.Engine.Slabs = free - b.Engine.Bytes() - b.Formats - b.Scratch - b.garbage - b.Remote
	return b
}

// poolBytes is half the share of the formats, less the size of the plan, and at least a third of that share.
// A full pool must leave the collector room, or it would run all the time.
func (b *Budget) poolBytes(plan int64) int64 { return max(b.Formats/2-plan, b.Formats/3) }

// EngineForReading is for a command that writes no tensors. It reads ahead in the memory that a format's writer would have,
// and so leaves that of the slabs to the command.
func (b *Budget) EngineForReading() engine.Limits {
	limits := b.Engine
	limits.Slabs = b.WriteMemory()
	return limits
}

// SetInputs tells the budget how many inputs a job has. Of several, two large ones are processed at a time.
func (b *Budget) SetInputs(count int) { b.inputs = max(b.inputs, count) }

// ShareAmongInputs divides ReadMemory and WriteMemory among the inputs that are processed at a time.
func (b *Budget) ShareAmongInputs() { b.sharers = b.inputsAtOnce() }

func (b *Budget) inputsAtOnce() int64 { return int64(min(max(b.inputs, 1), 2)) }

// ReadMemory is what the reader of one input may hold.
func (b *Budget) ReadMemory() int64 { return b.Formats * 2 / 3 / max(b.sharers, 1) }

// WriteMemory is what the writer of one output may hold.
func (b *Budget) WriteMemory() int64 { return b.Formats / 3 / max(b.sharers, 1) }

// MostMatches is how many files a listing may hold. The engine has taken none of its memory by then.
func (b *Budget) MostMatches() int {
	const bytesPerMatch = 400 // an estimate
	return int((b.Formats + b.Engine.Bytes()) / bytesPerMatch)
}

// heap is the part of the budget that lies in the Go heap, once the engine has lent some bytes to the plan.
func (b *Budget) heap(lent int64) int64 {
	heap := b.Formats + b.Scratch + b.Remote + b.garbage + lent + 4<<20
	if !offheap.Supported {
		heap += b.Engine.Bytes() - lent
	}
	return heap
}

// LimitRuntime holds the whole process to the budget.
//
// Each processor of the Go runtime keeps caches and pooled buffers of its own, so a large machine gets few more of them
// than the budget has threads. One to spare keeps the runtime from taking a worker's away during each long read or write.
func (b *Budget) LimitRuntime() {
	const leastProcessors = 4 // for compressors and the collector
	b.limitHeap = true
	debug.SetMemoryLimit(b.heap(0))
	runtime.GOMAXPROCS(max(b.Engine.Threads+1, min(leastProcessors, Processors())))
}

func (b *Budget) raiseHeapLimit(limit int64) {
	if b.limitHeap && limit > debug.SetMemoryLimit(-1) {
		debug.SetMemoryLimit(limit)
	}
}

// Processors is what GOMAXPROCS was before any run changed it.
var Processors = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })
