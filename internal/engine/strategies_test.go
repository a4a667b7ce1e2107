package engine_test

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// Each test here is a row of the table of tiling strategies in docs/architecture.md. All strategies give the same bytes,
// so the tests look at the reads and writes. The first row, aligned writes, is TestWritesAreAlignedInTheFile.

const (
	matrixSide  = 2048
	matrixBytes = 4 * matrixSide * matrixSide
	longRun     = 64 << 10
)

var matrix = sync.OnceValue(func() []byte { return seeded.Bytes(matrixBytes) })

func matrixIn(source io.ReaderAt, remote bool) engine.Array {
	return engine.Stored(tensor.Int32, tensor.Shape{matrixSide, matrixSide}, format.Data{Source: source}, remote)
}

// transfers records the lengths of reads or writes, in order.
type transfers struct {
	mu      sync.Mutex
	lengths []int
}

func (t *transfers) note(length, times int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for range times {
		t.lengths = append(t.lengths, length)
	}
}

func (t *transfers) total() (bytes int) {
	for _, length := range t.lengths {
		bytes += length
	}
	return bytes
}

// leadingLong counts the bytes before the first short transfer.
func (t *transfers) leadingLong() (bytes int) {
	for _, length := range t.lengths {
		if length < longRun {
			break
		}
		bytes += length
	}
	return bytes
}

// watchedInput holds the matrix.
type watchedInput struct{ reads transfers }

func (in *watchedInput) ReadAt(p []byte, offset int64) (int, error) {
	in.reads.note(len(p), 1)
	return copy(p, matrix()[offset:]), nil
}

// diskFile is a store.CachedFile on a file system without direct I/O.
type diskFile struct {
	watchedInput
	cached bool
}

func (f *diskFile) InCache(int64) bool { return f.cached }
func (*diskFile) Size() (int64, error) { return matrixBytes, nil }
func (*diskFile) Disk() store.Disk     { return 0 }

func (f *diskFile) ReadDirect(p []byte, offset int64, need int) error {
	_, err := f.ReadAt(p[:need], offset)
	return err
}

func (f *diskFile) ReadRuns(p []byte, run int, offset, stride int64) error {
	f.reads.note(run, len(p)/run)
	for piece := range slices.Chunk(p, run) {
		copy(piece, matrix()[offset:])
		offset += stride
	}
	return nil
}

// hugeFile is a store.MappedFile.
type hugeFile struct{ diskFile }

func (*hugeFile) Mapped() []byte { return matrix() }
func (*hugeFile) Unload([]byte)  {}

type watchedOutput struct {
	store.Buffer
	writes transfers
}

func (o *watchedOutput) WriteAt(p []byte, offset int64) (int, error) {
	o.writes.note(len(p), 1)
	return o.Buffer.WriteAt(p, offset)
}

// watchedScratch records the writes to all its files.
type watchedScratch struct {
	space  store.ScratchSpace
	writes transfers
	disk   store.Disk   // that a DiskScratch is on
	full   bool         // a DiskScratch cannot reserve its space
	used   int64        // of that disk's 1 GiB
	made   *fakeScratch // the latest DiskScratch
}

func (s *watchedScratch) NewScratch() store.Scratch {
	return scratchFile{s.space.NewScratch(), &s.writes}
}

func (s *watchedScratch) NewDiskScratch() (store.DiskScratch, error) {
	s.made = &fakeScratch{fakeDisk: fakeDisk{disk: s.disk}, writes: &s.writes, full: s.full, used: s.used}
	return s.made, nil
}

type scratchFile struct {
	store.Scratch
	writes *transfers
}

func (f scratchFile) WriteAt(p []byte, offset int64) (int, error) {
	f.writes.note(len(p), 1)
	return f.Scratch.WriteAt(p, offset)
}

// transpose writes the transposed matrix, and checks it.
func transpose(t *testing.T, limits engine.Limits, a engine.Array, inOrder bool) (*watchedOutput, *watchedScratch) {
	t.Helper()
	limits.Threads = 2
	limits.Arena = 2 * mib
	e := engine.New(limits)
	defer e.Close()
	out, scratch := &watchedOutput{}, &watchedScratch{space: store.NewScratchSpace(t.TempDir(), 64*mib)}
	session := e.NewSession(scratch)
	to := engine.Destination{At: out}
	if inOrder {
		to = engine.Destination{InOrder: out}
	}
	must.OK(t, session.Write(t.Context(), engine.Transpose(a, []int{1, 0}), to))
	must.OK(t, session.Close())

	want := tensor.View{Data: make([]byte, matrixBytes), Shape: a.Shape(), Strides: a.Shape().Strides(4), Size: 4}
	layout.Copy(want, tensor.View{Data: matrix(), Shape: a.Shape(), Strides: []int64{4, 4 * matrixSide}, Size: 4})
	if !bytes.Equal(out.Data, want.Data) {
		t.Error("the elements differ")
	}
	return out, scratch
}

func TestAFileInHugePagesIsMapped(t *testing.T) {
	file := &hugeFile{diskFile{cached: true}}
	must.Get(newEngine(t, 1<<40).NewSession(nil).Load(t.Context(), matrixIn(file, false)))
	transpose(t, engine.Limits{Slabs: 64 * mib, Window: 8 * mib, Cache: 1 << 40}, matrixIn(file, false), false)
	if read := file.reads.total(); read > 0 {
		t.Errorf("%d bytes were read, and not used in place or gathered", read)
	}
}

func TestShortWritesAreGatheredIntoSlabs(t *testing.T) {
	// A slab that is larger than a worker's arena must be shared.
	out, _ := transpose(t, engine.Limits{Slabs: 16 * mib, Cache: 1 << 40}, matrixIn(&diskFile{cached: true}, false), false)
	if shortest := slices.Min(out.writes.lengths); shortest <= 2*mib {
		t.Errorf("the shortest write has %d bytes", shortest)
	}
}

func TestScalesAreMeasuredInsideATileOrInAPassOfTheirOwn(t *testing.T) {
	quantizer := must.Get(kernels.NewQuantizer(kernels.QuantSpec{Code: tensor.Int8, Symmetric: true}))
	for rows, passes := range map[int64]int{1: 1, matrixSide: 2} {
		file, block := &diskFile{cached: true}, tensor.Shape{rows, matrixSide}
		measured := engine.Calibrate(matrixIn(file, false), block, quantizer, true, nil)
		how := engine.Blockwise[float32]{Block: block, First: measured.Scale, To: tensor.Int8, Kernel: quantizer.Apply}
		session := newEngine(t, 1<<40).NewSession(store.NewScratchSpace(t.TempDir(), mib))
		must.Get(session.Load(t.Context(), engine.MapBlocks(measured.Values, how)))
		must.Get(session.Load(t.Context(), measured.Scale)) // they were kept
		if read := file.reads.total(); read != passes*matrixBytes {
			t.Errorf("blocks of %v: %d bytes were read, want %d passes", block, read, passes)
		}
	}
}

func TestAPipeWrittenFarOutOfOrderGoesThroughScratchSpace(t *testing.T) {
	_, scratch := transpose(t, engine.Limits{Cache: 1 << 40}, matrixIn(&diskFile{cached: true}, false), true)
	if written := scratch.writes.total(); written != matrixBytes {
		t.Errorf("%d bytes went to scratch space", written)
	}
}

func TestAnObjectReadFarOutOfOrderGoesThroughScratchSpace(t *testing.T) {
	object := &watchedInput{}
	_, scratch := transpose(t, engine.Limits{Cache: 1 << 40}, matrixIn(object, true), true)
	if scratch.writes.total() < matrixBytes || object.reads.leadingLong() != matrixBytes || object.reads.total() != matrixBytes {
		t.Errorf("%d bytes went to scratch space, after %d reads", scratch.writes.total(), len(object.reads.lengths))
	}
}

func TestAColdFileIsReadInOrderBeforeShortRuns(t *testing.T) {
	for cached, want := range map[bool]int{false: matrixBytes, true: 0} {
		file := &diskFile{cached: cached}
		_, scratch := transpose(t, engine.Limits{Slabs: 4 * mib, Cache: 1 << 40}, matrixIn(file, false), false)
		if first := file.reads.leadingLong(); first != want || file.reads.total() != want+matrixBytes || scratch.writes.total() > 0 {
			t.Errorf("cached %v: %d of %d bytes were read in long runs first", cached, first, file.reads.total())
		}
	}
}

func TestAFileLargerThanTheCacheTakesTwoPassesOfLongRuns(t *testing.T) {
	file := &diskFile{}
	out, scratch := transpose(t, engine.Limits{Slabs: 5 * mib, Cache: matrixBytes}, matrixIn(file, false), false)
	for name, moved := range map[string]*transfers{"read": &file.reads, "spilled": &scratch.writes, "written": &out.writes} {
		if moved.total() != matrixBytes || moved.leadingLong() != matrixBytes {
			t.Errorf("%d bytes were %s, the first %d in long runs", moved.total(), name, moved.leadingLong())
		}
	}
}

func (f *fakeScratch) WriteDirect(p []byte, offset int64) error {
	_, err := f.WriteAt(p, offset)
	return err
}
