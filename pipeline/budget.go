package pipeline

import (
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
)

// budget divides Pipeline.Memory. The shares add up to it, less what the program itself takes.
type budget struct {
	engine  engine.Limits
	formats int64 // descriptions of files, compressors and decompressors
	scratch int64 // scratch space that stays in memory
	remote  int64 // the buffers of S3
	garbage int64 // lets the collector rest
	lent    int64 // by the engine, to a large plan
	plan    *planMemory
	pool    *store.Pool // of decoders, out of the formats' share
}

const (
	// programBytes covers the mapped code, stacks and the runtime's own memory.
	programBytes       = 20 << 20
	remoteProgramBytes = 24 << 20
	// A thread gains nothing from more memory than mostArena. Fewer run where each would get less than leastArena.
	mostArena  = 8 << 20
	leastArena = 2 << 20
	// window is four huge pages of a mapped input.
	window = 4 * store.HugePage
)

func divideBudget(memory int64, threads int, remote bool) budget {
	free := memory - programBytes
	b := budget{formats: free / 4, scratch: free / 16, garbage: free / 16}
	tiles := free / 4
	if remote {
		free = memory - remoteProgramBytes
		b = budget{formats: free / 6, scratch: free / 32, garbage: free / 12, remote: max(s3.LeastMemory, min(free*9/20, 2*s3.DefaultMemory))}
		tiles = free / 8
	}
	b.plan, b.pool = &planMemory{}, store.NewPool(b.poolBytes(0))
	threads = min(threads, int(tiles/leastArena))
	b.engine = engine.Limits{Threads: threads, Arena: min(mostArena, tiles/int64(threads))}
	if tiles/int64(threads) >= mostArena+window {
		b.engine.Window = window
	}
	b.engine.Slabs = free - b.engine.Bytes() - b.formats - b.scratch - b.garbage - b.remote
	return b
}

// poolBytes is half the formats' share, less a plan of some size, and at least a third.
// A full pool must leave the collector room, or it would run all the time.
func (b budget) poolBytes(plan int64) int64 { return max(b.formats/2-plan, b.formats/3) }

// heap is the share that lies in the Go heap.
func (b budget) heap() int64 {
	heap := b.formats + b.scratch + b.remote + b.garbage + b.lent + 4<<20
	if !engine.OffHeap {
		heap += b.engine.Bytes()
	}
	return heap
}

// limitRuntime holds the process to the budget. Each processor of the runtime keeps caches and pooled buffers
// of its own, so a large machine gets few more of them than the budget has threads. One to spare keeps the runtime
// from taking a worker's away during each long read or write.
func (b budget) limitRuntime() {
	const leastProcessors = 4 // for compressors and the collector
	debug.SetMemoryLimit(b.heap())
	runtime.GOMAXPROCS(max(b.engine.Threads+1, min(leastProcessors, processors())))
}

// processors is GOMAXPROCS before any run has changed it.
var processors = sync.OnceValue(func() int { return runtime.GOMAXPROCS(0) })
