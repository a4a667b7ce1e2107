package parquet

import (
	"context"
	"io"
	"sort"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// A page can only be decoded from its start, and DuckDB's hold up to 100 MB. To read one backwards, a batch at a time,
// would take quadratic time. So its rows are decoded once, and kept in scratch space.

// replay is consecutive rows of a leaf, in blocks.
type replay struct {
	scratch store.Scratch
	blocks  []replayBlock
	end     int64 // the row after the last

	loaded *replayBlock
	rows   leafRows // of that block
	starts []place  // of each of those rows, and of their end
}

// replayBlock says where a leafRows lies in scratch space.
type replayBlock struct {
	firstRow, offset      int64
	entries, count, bytes int
}

func (p *replay) has(row int64) bool {
	return len(p.blocks) > 0 && p.blocks[0].firstRow <= row && row < p.end
}

// record keeps the rows from a landmark up to end, in place of any earlier ones.
func (r *leafReader) record(ctx context.Context, z *inflater, g *rowGroup, from landmark, end int64) error {
	r.replay.close()
	r.replay = replay{scratch: r.file.options.Scratch.NewScratch()}
	if err := r.seek(z, g, from.row); err != nil {
		return err
	}
	out := io.NewOffsetWriter(r.replay.scratch, 0)
	var rows leafRows
	for offset := int64(0); r.row < end && ctx.Err() == nil; {
		block := replayBlock{firstRow: r.row, offset: offset}
		rows.resize(0, 0, 0, r.leaf)
		rows.values.limit = stripBytes + r.file.largestValue()
		for r.row < end && rows.size() < min(stripBytes, r.inMemory) {
			if err := r.read(z, 1, &rows); err != nil {
				return err
			}
		}
		for _, part := range rows.parts() {
			if _, err := out.Write(part); err != nil {
				return err
			}
			offset += int64(len(part))
		}
		block.entries, block.count, block.bytes = len(rows.defs), rows.count, len(rows.values.data)
		r.replay.blocks = append(r.replay.blocks, block)
		r.replay.end = r.row
	}
	return ctx.Err()
}

// load reads the block that holds a row.
func (p *replay) load(l *leaf, row int64) error {
	block := &p.blocks[sort.Search(len(p.blocks), func(i int) bool { return p.blocks[i].firstRow > row })-1]
	if block == p.loaded {
		return nil
	}
	p.loaded = nil
	p.rows.resize(block.entries, block.count, block.bytes, l)
	offset := block.offset
	for _, part := range p.rows.parts() {
		if err := format.ReadFull(p.scratch, part, offset, "its scratch space"); err != nil {
			return err
		}
		offset += int64(len(part))
	}
	p.starts = p.rows.starts(l, p.starts[:0])
	p.loaded = block
	return nil
}

// read appends up to count rows from row on, and gives their number. p must have the first.
func (p *replay) read(l *leaf, row, count int64, into *leafRows) (int64, error) {
	if err := p.load(l, row); err != nil {
		return 0, err
	}
	starts := p.starts[row-p.loaded.firstRow:]
	count = min(count, int64(len(starts)-1))
	into.add(&p.rows, l, starts[0], starts[count])
	if into.size() > int64(into.values.limit) {
		return 0, errTooLarge
	}
	return count, nil
}

func (p *replay) close() {
	if p.scratch != nil {
		_ = p.scratch.Close() // it holds nothing that is still wanted
	}
}
