package pipeline

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/npz"
)

// What a plan holds in the heap, in bytes, as measured and rounded up.
const (
	bytesPerPath        = 200 // with pathCopies of its text
	pathCopies          = 2
	bytesPerMatch       = 400 // while a folder is listed; an estimate
	bytesPerFolder      = 600 // that outputs go to, with its marker and its lock
	bytesPerUnit        = 300
	bytesPerJoinedFile  = 600
	bytesPerJoinedTable = 2800 // or zip archive
	bytesPerTensorRead  = 600
	bytesPerColumn      = 600 // on top of that
	bytesPerTensor      = 800
	bytesPerStage       = 500 // for each tensor
	bytesPerOutput      = 1000
)

// planMemory counts what grows with the number of files, tensors and stages, and not with the data.
// Past half the formats' share, it comes out of the engine's.
type planMemory struct {
	mu      sync.Mutex
	lasting int64 // held for the whole run
	largest int64 // held while one unit runs
}

// lend moves bytes from the engine to the heap. It keeps the size of a tile, and so what a plan can do.
func (b budget) lend(bytes int64) (_ budget, ok bool) {
	if bytes <= 0 {
		return b, true
	}
	e, left := &b.engine, b.engine.Bytes()-bytes
	e.Threads = max(1, min(e.Threads, int(left/2/e.Arena)))
	e.Slabs, e.Window, b.lent = left-int64(e.Threads)*e.Arena, 0, bytes
	return b, e.Slabs >= leastArena
}

// fitted is the budget with room for the plan so far.
func (r *run) fitted() (budget, bool) {
	return r.budget.lend(r.planBytes() - r.budget.formats/2)
}

// planBytes is the size of the plan so far. Two large units run at a time.
func (r *run) planBytes() int64 {
	return r.budget.plan.lasting + r.budget.plan.largest*int64(min(r.units, 2))
}

// hold makes room for more of the plan, or refuses what the count stands for.
func (r *run) hold(lasting, unit int64, count int, what string) error {
	plan := r.budget.plan
	plan.mu.Lock()
	defer plan.mu.Unlock()
	if lasting == 0 && unit <= plan.largest {
		return nil
	}
	before := plan.largest
	plan.lasting, plan.largest = plan.lasting+lasting, max(plan.largest, unit)
	b, ok := r.fitted()
	if !ok {
		plan.lasting, plan.largest = plan.lasting-lasting, before
		return &Error{Invalid: true, Err: fmt.Errorf("the plan for %d %s needs %d MiB, more than the budget leaves it; raise memory, or do them in several runs",
			count, what, (plan.lasting+lasting+max(before, unit)*int64(min(r.units, 2)))>>20+1)}
	}
	b.pool.SetLimit(b.poolBytes(r.planBytes()))
	if r.LimitHeap && b.lent > 0 {
		debug.SetMemoryLimit(max(b.heap(), debug.SetMemoryLimit(-1)))
	}
	return nil
}

// matches is how many files a listing may hold. The engine has taken none of its memory by then.
func (b budget) matches() int { return int((b.formats + b.engine.Bytes()) / bytesPerMatch) }

// joinedSize is what the headers of a join's files hold so far.
type joinedSize struct{ files, bytes atomic.Int64 }

// holdJoined counts the header of one more file of a join, since each is read with the whole of the readers' share.
func (r *run) holdJoined(size *joinedSize, p part) error {
	bytes := bytesOfHeader(p) + bytesPerJoinedFile*int64(len(p.file.Following))
	return r.hold(0, size.bytes.Add(bytes), int(size.files.Add(1)), "joined files")
}

// bytesOfHeader is what a file's description holds. Its first tensor is counted with its path, by holdInputs.
func bytesOfHeader(p part) int64 {
	bytes := bytesPerTensorRead * int64(max(0, len(p.file.Tensors)-1))
	if p.file.Table != nil {
		bytes += p.file.Held + bytesPerColumn*int64(len(p.file.Tensors))
	}
	for _, t := range p.file.Tensors {
		if _, spills := t.Data.Source.(*store.Stream); spills {
			bytes += store.ScratchOverhead(t.Bytes())
		}
	}
	return bytes
}

func bytesOfPath(path string) int64 { return bytesPerPath + pathCopies*int64(len(path)) }

// holdInputs comes before any file is opened. It counts one output for each unit.
func (r *run) holdInputs(units []*unit) error {
	var bytes int64
	files, folder := 0, ""
	for _, u := range units {
		// The inputs of one folder come together.
		if next := r.destination.folderFor(u); next != folder {
			bytes, folder = bytes+bytesPerFolder, next
		}
		bytes += bytesPerUnit + bytesOfPath(r.destination.path+u.matches[0].below)
		files += len(u.matches)
		for _, m := range u.matches {
			bytes += bytesOfPath(m.path)
			if f := formatByExtension(m.path); len(u.matches) > 1 && (holdsTables(f) || f == &npz.Format) {
				bytes += bytesPerJoinedTable
			} else if len(u.matches) > 1 {
				bytes += bytesPerJoinedFile
			}
		}
	}
	return r.hold(bytes, 0, files, "files")
}

// holdOutputs counts the outputs of a unit past its first.
func (r *run) holdOutputs(paths []string) error {
	var bytes int64
	for _, path := range paths[min(1, len(paths)):] {
		bytes += bytesOfPath(path)
	}
	return r.hold(bytes, 0, len(paths), "outputs")
}

// bytesOfWork is what a unit holds while it runs, without a split.
func (r *run) bytesOfWork(w *work) int64 {
	if w.parts[0].model != nil {
		return 0 // affordModel counts it, a shard at a time
	}
	each := int64(bytesPerTensor)
	for _, stage := range r.stages {
		each += bytesPerStage + stage.ExtraBytes()
	}
	bytes := each * int64(len(w.Tensors))
	for _, p := range w.parts {
		bytes += bytesOfHeader(p)
		for _, t := range p.file.Tensors {
			if t.Quant != nil {
				bytes += bytesPerTensorRead + bytesPerTensor
			}
		}
	}
	return bytes
}

// holdPieces comes before the files of a split are laid out.
func (r *run) holdPieces(w *work, earlier int, pieces []piece) error {
	if len(pieces) < 2 {
		return nil
	}
	files := earlier + len(pieces)
	each := bytesPerOutput + int64(len(pieces[0].tensors))*(bytesPerTensor+bytesPerStage*int64(len(r.Stages)))
	if table := w.header.Table; table != nil {
		each += bytesPerColumn * int64(len(table.OtherColumns))
	}
	return r.hold(0, r.bytesOfWork(w)+int64(files)*each, files, "outputs")
}

// fitEngine ends the planning, during which the engine has taken none of its memory.
func (r *run) fitEngine() {
	if b, _ := r.fitted(); b.lent > 0 {
		r.engine.Close()
		r.engine = engine.New(b.engine)
	}
}
