package parquet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"sync"

	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// This file finds the tensors of a file. tensor_pages.go decodes them.

// largeFrame is the most values, in bytes, that a page may hold and still be decoded into memory.
const largeFrame = 8 << 20

func (f *file) findTensors(ctx context.Context) (tensors []*format.Tensor, err error) {
	var z inflater
	for _, c := range f.Candidates {
		t, err := f.findTensor(ctx, c, &z)
		if err != nil {
			return nil, err
		}
		c.OfferRagged(t, f)
		tensors = append(tensors, t)
	}
	return tensors, nil
}

// findTensor checks the levels of a candidate. If the footer says that it is a tensor, that waits until the values are read.
func (f *file) findTensor(ctx context.Context, c *tables.Candidate, z *inflater) (*format.Tensor, error) {
	if c.Why != "" {
		return c.Tensor(f.rows, nil)
	}
	lists, l := f.pathTo(c)
	scan := func(ctx context.Context, z *inflater) (*tensorPages, error) {
		return f.scanPages(ctx, z, tensorScanner(c, lists, l), c.Element().Size())
	}
	vouched, err := f.vouchesFor(c, lists, l)
	if err != nil {
		return nil, f.inLeaf(l, err)
	}
	if vouched {
		later := &laterPages{open: sync.OnceValues(func() (io.ReaderAt, error) {
			pages, err := scan(context.Background(), new(inflater)) // a read takes no context
			if found, ok := errors.AsType[*irregularError](err); ok {
				err = tables.Damaged("%s, though the footer says otherwise", found.why)
			}
			if err != nil {
				return nil, f.inLeaf(l, err)
			}
			return pages.frameFile(), nil
		})}
		return c.Tensor(f.rows, func() format.Data { return format.Data{Source: later} })
	}
	pages, err := scan(ctx, z)
	if found, ok := errors.AsType[*irregularError](err); ok {
		c.Why = found.why
	} else if err != nil {
		return nil, f.inLeaf(l, err)
	}
	return c.Tensor(f.rows, pages.data)
}

// tensorScanner stops at the first null or ragged row.
func tensorScanner(c *tables.Candidate, lists []*node, l *leaf) *shapeScanner {
	return &shapeScanner{
		leaf: l, lists: lists,
		null: func(depth int, row int64) error { return irregular(tables.NullIn(row, depth)) },
		list: func(depth int, length, row int64) error {
			if lists[depth].fixedLength() >= 0 {
				return lists[depth].checkFixed(length, row)
			}
			return irregular(c.CheckLength(depth, length, row))
		},
	}
}

// vouchesFor reports whether the footer shows that a candidate is a tensor, and its pages look small enough for a store.FrameFile.
func (f *file) vouchesFor(c *tables.Candidate, lists []*node, l *leaf) (bool, error) {
	perRow := int64(1)
	for _, list := range lists {
		// In a list of length 1, a count of entries would not tell a null list from a value.
		if list.fixedLength() < 2 || perRow > math.MaxInt32 {
			return false, nil
		}
		perRow *= list.fixedLength()
	}
	var largest *rowGroup
	for i := range f.groups {
		g := &f.groups[i]
		chunk := &g.chunks[l.index]
		if !chunk.noNulls && l.def > l.rep || chunk.entries/perRow != g.rows || chunk.entries%perRow != 0 {
			return false, nil
		}
		if largest == nil || g.rows > largest.rows {
			largest = g
		}
	}
	size := int64(c.Element().Size())
	if largest == nil || largest.rows*perRow <= largeFrame/size {
		return true, nil
	}
	pages := f.walkPages(l, largest)
	first, err := pages.nextData()
	return int64(first.entries)*size <= largeFrame, err
}

// laterPages is a tensor whose pages are found at its first read.
type laterPages struct{ open func() (io.ReaderAt, error) }

func (l *laterPages) ReadAt(p []byte, offset int64) (int, error) {
	pages, err := l.open()
	if err != nil {
		return 0, err
	}
	return pages.ReadAt(p, offset)
}

// scanPages lists the pages of a leaf whose values take size bytes in a tensor. It inflates only as much as holds their levels.
func (f *file) scanPages(ctx context.Context, z *inflater, s *shapeScanner, size int) (*tensorPages, error) {
	const pageCost = 96
	t := &tensorPages{file: f, leaf: s.leaf, size: size}
	var levels pageLevels
	var in cursor
	scan := func(p *tensorPage) error {
		in.reset(nil, nil)
		if p.kind == pq.DataPage && s.leaf.def > 0 {
			inflated, err := z.stream(f, &p.page)
			if err != nil {
				return err
			}
			in.reset(nil, inflated)
		}
		if err := levels.open(f, s.leaf, &p.page, &in); err != nil {
			return err
		}
		p.levelBytes = int32(in.position)
		before := s.values
		err := s.scanPage(&levels, int(p.entries))
		p.values = int32(s.values - before)
		return err
	}
	guesser := f.guessHeaders(s.leaf)
	for i := range f.groups {
		g := &f.groups[i]
		dictionaryBytes := int32(0)
		for pages := f.walkPages(s.leaf, g); pages.left > 0; {
			offset := pages.offset
			header, err := pages.next()
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			guesser.passed(&pages, offset, &header)
			if header.kind == pq.DictionaryPage {
				dictionaryBytes = header.size
				continue
			}
			p := tensorPage{page: header, group: g, dictionaryBytes: dictionaryBytes}
			if err := scan(&p); err != nil {
				return nil, p.explain(err)
			}
			if p.values == 0 {
				continue
			}
			if err := f.spend(pageCost, "the list of pages"); err != nil {
				return nil, err
			}
			t.list = append(t.list, p)
		}
		guesser.endChunk(i)
		if err := s.endGroup(g); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// spend is memory.Spend for what may be done during a run, by several goroutines.
func (f *file) spend(size int64, what string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.memory.Spend(size, what)
}

// data gives the tensor's bytes. Large pages are decoded in order, as a stream, and any others when they are wanted.
func (t *tensorPages) data() format.Data {
	for i := range t.list {
		if codec, length := t.Frame(i); codec != nil && length > largeFrame {
			data, closer := t.file.options.OpenChunks(format.Chunks{Frames: t})
			t.file.closeLater(closer)
			return data
		}
	}
	return format.Data{Source: t.frameFile()}
}

func (t *tensorPages) frameFile() *store.FrameFile {
	frames := store.NewFrameFile(t, t.file.options.Pool, t.file.options.Scratch)
	t.file.closeLater(frames)
	return frames
}
