package engine_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// fakeDisk is a store.CachedFile that is never in the page cache, and is as strict about alignment as a real disk.
type fakeDisk struct {
	data             []byte
	disk             store.Disk
	direct, buffered transfers
	onDirect         func(offset int64) error
}

func coldFile(data []byte) *fakeDisk {
	if len(data) < store.MinDirectFile {
		return &fakeDisk{data: data}
	}
	return &fakeDisk{data: data, disk: 1}
}

func (f *fakeDisk) Size() (int64, error) { return int64(len(f.data)), nil }
func (*fakeDisk) InCache(int64) bool     { return false }
func (f *fakeDisk) Disk() store.Disk     { return f.disk }

func (f *fakeDisk) ReadAt(p []byte, offset int64) (int, error) {
	f.buffered.note(len(p), 1)
	return bytes.NewReader(f.data).ReadAt(p, offset)
}

func (f *fakeDisk) ReadRuns(p []byte, run int, offset, stride int64) error {
	f.buffered.note(run, len(p)/run)
	for piece := range slices.Chunk(p, run) {
		copy(piece, f.data[offset:])
		offset += stride
	}
	return nil
}

func (f *fakeDisk) ReadDirect(p []byte, offset int64, need int) error {
	if (offset|int64(len(p)))%store.Alignment != 0 || uintptr(unsafe.Pointer(&p[0]))%4096 != 0 {
		return fmt.Errorf("%d bytes at %d are not aligned", len(p), offset)
	}
	if f.onDirect != nil {
		if err := f.onDirect(offset); err != nil {
			return err
		}
	}
	f.direct.note(need, 1)
	if copy(p, f.data[min(offset, int64(len(f.data))):]) < need {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// fakeScratch is a store.DiskScratch.
type fakeScratch struct {
	fakeDisk
	writes *transfers
	full   bool
	used   int64
}

func (f *fakeScratch) FreeBytes() int64 { return 1<<30 - f.used }

func (*fakeScratch) Flush() error { return nil }
func (*fakeScratch) Close() error { return nil }

func (f *fakeScratch) Reserve(size int64) error {
	if f.full {
		return errors.New("no space left")
	}
	f.data = make([]byte, size)
	return nil
}

func (f *fakeScratch) WriteAt(p []byte, offset int64) (int, error) {
	f.writes.note(len(p), 1)
	return copy(f.data[offset:], p), nil
}

// directOutput is a store.DirectWriter.
type directOutput struct{ store.Buffer }

func (*directOutput) WritesDirectly() bool { return true }

const (
	everyDiskIsFast = 1e-9
	noDiskIsFast    = math.MaxFloat64
)

func diskSession(t *testing.T, limits engine.Limits, scratch *watchedScratch) *engine.Session {
	limits.Threads = cmp.Or(limits.Threads, 2)
	limits.Arena = 2 * mib
	limits.Cache = cmp.Or(limits.Cache, 1<<40)
	e := engine.New(limits)
	t.Cleanup(e.Close)
	scratch.space = store.NewScratchSpace(t.TempDir(), 64*mib)
	session := e.NewSession(scratch)
	t.Cleanup(func() { must.OK(t, session.Close()) })
	return session
}

// countingUp is a header and then the numbers from 0, so that each element says where it came from.
func countingUp(header int, count int64) []byte {
	numbers := make([]uint32, count)
	for i := range numbers {
		numbers[i] = uint32(i)
	}
	return append(make([]byte, header), tensor.AsBytes(numbers)...)
}

// numbersAt lists first + Σ index[axis]*steps[axis] for every index of a shape, in C order.
func numbersAt(list []uint32, first int64, shape tensor.Shape, steps []int64) []uint32 {
	for i := range shape[0] {
		if len(shape) == 1 {
			list = append(list, uint32(first+i*steps[0]))
		} else {
			list = numbersAt(list, first+i*steps[0], shape[1:], steps[1:])
		}
	}
	return list
}

func TestRearrangingColdFilesGivesTheSameElements(t *testing.T) {
	shapes := []tensor.Shape{{2_100_001}, {1451, 1453}, {3, 700_001}, {700_001, 3}, {37, 251, 233}, {5, 7, 61_001}, {11, 40, 71, 69}}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			r := newChance(seed)
			shape, header := oneOf(r, shapes...), oneOf(r, 0, 8, 131)
			data := countingUp(header, shape.Count())
			stored := format.Data{Source: coldFile(data), Offset: int64(header)}
			if r.IntN(3) == 0 {
				cut := oneOf(r, r.Int64N(10_000), r.Int64N(int64(len(data))))
				var joined format.Segments
				joined.Add(format.Segment{From: coldFile(data), Length: cut})
				joined.Add(format.Segment{From: coldFile(data[cut:]), Length: int64(len(data)) - cut})
				stored.Source = &joined
			}
			if r.IntN(3) == 0 {
				stored.Check = &format.Check{Length: int64(len(data)), CRC: crc32.ChecksumIEEE(data), Mismatch: errors.New("wrong CRC")}
			}
			axes := r.Perm(len(shape))
			a := engine.Transpose(engine.Stored(tensor.Uint32, shape, stored, false), axes)
			ranges, steps, first := engine.AllOf(a.Shape()), make([]int64, len(shape)), int64(0)
			for axis, from := range axes {
				extent := shape[from]
				ranges[axis] = oneOf(r, ranges[axis], ranges[axis], tensor.Range{Start: extent - 1, Step: -1, Count: extent},
					tensor.Range{Start: 1, Step: 1, Count: extent - 1})
				first += ranges[axis].Start * shape[from+1:].Count()
				steps[axis] = ranges[axis].Step * shape[from+1:].Count()
			}
			a = engine.Pick(a, ranges)

			session := diskSession(t, engine.Limits{
				Threads: oneOf(r, 1, 2, 5), Slabs: oneOf[int64](r, 1, 3, 5, 40) * mib, Cache: oneOf[int64](r, 1, 1<<40),
				FastDisk: oneOf(r, everyDiskIsFast, everyDiskIsFast, noDiskIsFast),
			}, &watchedScratch{disk: 1})
			out := &directOutput{}
			to := oneOf(r, engine.Destination{At: out}, engine.Destination{At: &out.Buffer}, engine.Destination{InOrder: out})
			to.Last = r.IntN(3) > 0
			must.OK(t, session.Write(t.Context(), a, to))
			if !bytes.Equal(out.Data, tensor.AsBytes(numbersAt(nil, first, a.Shape(), steps))) {
				t.Errorf("%v with axes %v and ranges %v differs", shape, axes, ranges)
			}
		})
	}
}

func TestAColdFileIsReadOnceAndWithoutThePageCache(t *testing.T) {
	for name, stages := range map[string]func(engine.Array) engine.Array{
		"a cast": func(a engine.Array) engine.Array { return engine.Convert(a, tensor.Float32) },
		"reversed rows": func(a engine.Array) engine.Array {
			return engine.Rows(a, tensor.Range{Start: matrixSide - 1, Step: -1, Count: matrixSide})
		},
		"scales for rows":   func(a engine.Array) engine.Array { return quantized(t, a, tensor.Shape{1, matrixSide}) },
		"scales for blocks": func(a engine.Array) engine.Array { return quantized(t, a, tensor.Shape{128, 128}) },
		"a transpose":       func(a engine.Array) engine.Array { return engine.Transpose(a, []int{1, 0}) },
		"a batch of transposes": func(a engine.Array) engine.Array {
			return engine.Transpose(engine.Reshape(a, tensor.Shape{16, 512, 512}), []int{0, 2, 1})
		},
	} {
		file := coldFile(matrix())
		session := diskSession(t, engine.Limits{Slabs: 40 * mib, FastDisk: noDiskIsFast}, &watchedScratch{})
		must.OK(t, session.Write(t.Context(), stages(matrixIn(file, false)), engine.Destination{At: &directOutput{}, Last: true}))
		if file.direct.leadingLong() != matrixBytes || file.buffered.total() > 0 {
			t.Errorf("%s: direct reads of %v, and %d bytes through the cache", name, file.direct.lengths, file.buffered.total())
		}
	}
}

// meeting holds up its callers until a number of them are there at once.
type meeting struct {
	missing atomic.Int64
	met     chan struct{}
}

func newMeeting(t *testing.T, callers int64) *meeting {
	m := &meeting{met: make(chan struct{})}
	m.missing.Store(callers)
	t.Cleanup(func() {
		if missing := m.missing.Load(); missing > 0 {
			t.Errorf("%d of %d never came", missing, callers)
		}
	})
	return m
}

func (m *meeting) join() error {
	if m.missing.Add(-1) == 0 {
		close(m.met)
	}
	select {
	case <-m.met:
		return nil
	case <-time.After(time.Minute):
		return errors.New("too few ran at once")
	}
}

func TestOneThreadKeepsSeveralReadsInFlight(t *testing.T) {
	reads, file := newMeeting(t, 4), coldFile(matrix())
	file.onDirect = func(int64) error { return reads.join() }
	session := diskSession(t, engine.Limits{Threads: 1, Slabs: 40 * mib}, &watchedScratch{})
	must.OK(t, session.Write(t.Context(), matrixIn(file, false), engine.Destination{InOrder: io.Discard, Last: true}))
}

func TestLoadsKeepManyThreadsBusy(t *testing.T) {
	const threads = 24
	kernels := newMeeting(t, threads)
	data := format.Data{Source: coldFile(make([]byte, 64*mib))}
	a := engine.Map(engine.Stored(tensor.Uint8, tensor.Shape{64 * mib}, data, false), tensor.Uint8, func(_, _ []byte) int {
		if kernels.join() != nil {
			return 0
		}
		return -1
	}, func(tensor.Shape, string) error { return errors.New("too few tiles were computed at once") })
	session := diskSession(t, engine.Limits{Threads: threads, Slabs: 40 * mib}, &watchedScratch{})
	must.OK(t, session.Write(t.Context(), a, engine.Destination{At: &directOutput{}, Last: true}))
}

func TestOnlyAFastDiskIsReadTwice(t *testing.T) {
	for threshold, wantCached := range map[float64]bool{everyDiskIsFast: false, noDiskIsFast: true} {
		file := coldFile(matrix())
		session := diskSession(t, engine.Limits{Slabs: 40 * mib, FastDisk: threshold}, &watchedScratch{})
		oneScale := quantized(t, matrixIn(file, false), tensor.Shape{matrixSide, matrixSide})
		must.OK(t, session.Write(t.Context(), oneScale, engine.Destination{At: &directOutput{}, Last: true}))
		if cached := file.buffered.total() > 0; cached != wantCached {
			t.Errorf("fast from %g bytes a second: %d bytes went through the cache", threshold, file.buffered.total())
		}
	}
}

func TestAColdTransposeTakesTwoPassesOnlyWithRoomOnAFastDisk(t *testing.T) {
	for name, c := range map[string]struct {
		threshold float64
		scratch   *watchedScratch
		spilled   int
	}{
		"a fast disk":                {everyDiskIsFast, &watchedScratch{disk: 1}, matrixBytes},
		"a slow disk":                {noDiskIsFast, &watchedScratch{disk: 1}, 0},
		"scratch on another disk":    {everyDiskIsFast, &watchedScratch{disk: 2}, 0},
		"scratch over its quota":     {everyDiskIsFast, &watchedScratch{disk: 1, full: true}, 0},
		"a disk that is nearly full": {everyDiskIsFast, &watchedScratch{disk: 1, used: 1<<30 - 2*matrixBytes}, 0},
	} {
		file, out := coldFile(countingUp(0, matrixSide*matrixSide)), &directOutput{}
		session := diskSession(t, engine.Limits{Slabs: 5 * mib, FastDisk: c.threshold}, c.scratch)
		must.OK(t, session.Write(t.Context(), engine.Transpose(matrixIn(file, false), []int{1, 0}), engine.Destination{At: out, Last: true}))
		if !bytes.Equal(out.Data, tensor.AsBytes(numbersAt(nil, 0, tensor.Shape{matrixSide, matrixSide}, []int64{1, matrixSide}))) {
			t.Errorf("%s: the elements differ", name)
		}
		if spilled := c.scratch.writes.total(); spilled != c.spilled || (spilled > 0) == (file.buffered.total() > 0) {
			t.Errorf("%s: %d bytes were spilled, and %d read through the cache", name, spilled, file.buffered.total())
		}
	}
}

func TestTwoPassesOfShortRunsReadEachByteOnce(t *testing.T) {
	shape := tensor.Shape{160, 160, 160}
	data := countingUp(0, shape.Count())
	for cache, spilled := range map[int64]int{1: len(data), 1 << 40: 0} {
		scratch, out := &watchedScratch{disk: 1}, &directOutput{}
		session := diskSession(t, engine.Limits{Slabs: mib / 2, Cache: cache, FastDisk: everyDiskIsFast}, scratch)
		a := engine.Transpose(engine.Stored(tensor.Uint32, shape, format.Data{Source: coldFile(data)}, false), []int{2, 1, 0})
		must.OK(t, session.Write(t.Context(), a, engine.Destination{At: out, Last: true}))
		if !bytes.Equal(out.Data, tensor.AsBytes(numbersAt(nil, 0, shape, []int64{1, 160, 160 * 160}))) || scratch.writes.total() != spilled {
			t.Errorf("a cache of %d: %d bytes were spilled, or the elements differ", cache, scratch.writes.total())
		}
		// There are 80 chunks, and the second pass takes 80 loads.
		if file := scratch.made; spilled > 0 && (file.direct.total() > 0 || file.buffered.total() != spilled || len(file.buffered.lengths) > 80*80) {
			t.Errorf("%d bytes were read directly, and %d in %d other reads", file.direct.total(), file.buffered.total(), len(file.buffered.lengths))
		}
	}
}

func TestAPieceThatFitsInMemoryTakesNoScratchSpace(t *testing.T) {
	scratch := &watchedScratch{disk: 1}
	session := diskSession(t, engine.Limits{Slabs: 40 * mib, FastDisk: everyDiskIsFast}, scratch)
	columns := engine.Rows(engine.Transpose(engine.Reshape(matrixIn(coldFile(matrix()), false), tensor.Shape{32, 64 * matrixSide}), []int{1, 0}),
		tensor.Range{Step: 1, Count: 20_000})
	must.OK(t, session.Write(t.Context(), columns, engine.Destination{At: &directOutput{}, Last: true, Piece: true}))
	if spilled := scratch.writes.total(); spilled > 0 {
		t.Errorf("%d bytes were spilled", spilled)
	}
}

func TestAFailedLoadFailsThePass(t *testing.T) {
	broken := errors.New("bad sector")
	file := coldFile(matrix())
	file.onDirect = func(offset int64) error { return map[bool]error{true: broken}[offset >= matrixBytes/2] }
	session := diskSession(t, engine.Limits{Slabs: 8 * mib}, &watchedScratch{})
	if err := session.Write(t.Context(), matrixIn(file, false), engine.Destination{InOrder: io.Discard, Last: true}); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestTheFirstRefusedElementIsReportedThoughItsLoadIsLate(t *testing.T) {
	data := make([]byte, 8*mib)
	data[5] = 1
	data[3*mib] = 1
	laterRefused := make(chan struct{})
	file := coldFile(data)
	file.onDirect = func(offset int64) error {
		if offset == 0 {
			<-laterRefused
		}
		return nil
	}
	refuse := sync.OnceFunc(func() { close(laterRefused) })
	a := engine.Map(engine.Stored(tensor.Uint8, tensor.Shape{8 * mib}, format.Data{Source: file}, false), tensor.Uint8,
		func(_, src []byte) int { return bytes.IndexByte(src, 1) },
		func(index tensor.Shape, _ string) error {
			refuse()
			return fmt.Errorf("at %v", index)
		})
	session := diskSession(t, engine.Limits{Threads: 32, Slabs: 40 * mib}, &watchedScratch{})
	if err := session.Write(t.Context(), a, engine.Destination{At: &directOutput{}, Last: true}); err == nil || err.Error() != "at [5]" {
		t.Errorf("got %v", err)
	}
}

func TestAScanHasTheSameTilesWhetherItsFileIsColdOrNot(t *testing.T) {
	tilesOf := func(source io.ReaderAt) (tiles []string) {
		var mu sync.Mutex
		a := engine.Stored(tensor.Uint8, tensor.Shape{5, 3001, 1103}, format.Data{Source: source}, false)
		must.OK(t, diskSession(t, engine.Limits{Slabs: 40 * mib}, &watchedScratch{}).ScanLast(t.Context(), func(tile engine.Tile) error {
			mu.Lock()
			defer mu.Unlock()
			tiles = append(tiles, fmt.Sprint(tile.Box, crc32.ChecksumIEEE(tile.Data[0])))
			return nil
		}, a))
		slices.Sort(tiles)
		return tiles
	}
	file := coldFile(matrix())
	if cold, cached := tilesOf(file), tilesOf(bytes.NewReader(matrix())); !slices.Equal(cold, cached) || file.buffered.total() > 0 {
		t.Errorf("%d tiles against %d, and %d bytes through the cache", len(cold), len(cached), file.buffered.total())
	}
}

// cloningOutput is a store.Cloner.
type cloningOutput struct {
	watchedOutput
	refuses bool
}

func (o *cloningOutput) Clone(offset int64, from io.ReaderAt, fromOffset, length int64) bool {
	if o.refuses || (offset|fromOffset|length)%store.Alignment != 0 {
		return false
	}
	must.Get(io.Copy(io.NewOffsetWriter(&o.Buffer, offset), io.NewSectionReader(from, fromOffset, length)))
	return true
}

func TestUnchangedBytesAreClonedWherePagesLineUp(t *testing.T) {
	const header, rowBytes = 128, 4 * matrixSide
	whole := func() engine.Array {
		data := format.Data{Source: bytes.NewReader(matrix()), Offset: header}
		return engine.Stored(tensor.Int32, tensor.Shape{matrixSide - 1, matrixSide}, data, false)
	}
	swapped := engine.Stored(tensor.Int32, tensor.Shape{1000, matrixSide}, format.Data{Source: bytes.NewReader(matrix()), Swap: 4}, false)
	wantSwapped := make([]byte, 1000*rowBytes)
	kernels.Swap(wantSwapped, matrix()[:len(wantSwapped)], 4)
	rows := tensor.Range{Start: 64, Step: 1, Count: 1000}
	wantRows := matrix()[header+64*rowBytes:][:1000*rowBytes]
	for name, c := range map[string]struct {
		array           engine.Array
		at              int64
		want            []byte
		refuses, cloned bool
	}{
		"some rows":          {engine.Rows(whole(), rows), header, wantRows, false, true},
		"a piece of a split": {engine.Rows(engine.InPieces(whole()), rows), header, wantRows, false, true},
		"a longer header":    {engine.Rows(whole(), rows), header + 64, wantRows, false, false},
		"no support":         {engine.Rows(whole(), rows), header, wantRows, true, false},
		"another byte order": {swapped, 0, wantSwapped, false, false},
	} {
		out := &cloningOutput{refuses: c.refuses}
		to := engine.Destination{At: format.Section(out, c.at, int64(len(c.want)))}
		must.OK(t, newEngine(t, 0).NewSession(nil).Write(t.Context(), c.array, to))
		if cloned := int64(out.writes.total()) <= store.Alignment; cloned != c.cloned || !bytes.Equal(out.Data[c.at:], c.want) {
			t.Errorf("%s: %d bytes were written, or they differ", name, out.writes.total())
		}
	}
}
