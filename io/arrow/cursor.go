package arrow

import (
	"context"
	"sort"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// rowCursor finds the input batches that hold an output's rows, and gathers the other columns from them.
type rowCursor struct {
	*otherColumns
	gatherer
	loaded map[batchKey]*batch // those of the last output batch, since the next one often starts in them

	// The source of another format that is being read, if any.
	adapter *adapter
	reader  format.ColumnReader
}

type batchKey struct {
	file   *ipcFile
	offset int64
}

// batchRows is some rows of one input batch.
type batchRows struct {
	batch     *batch
	positions []int // of the other columns in the batch
	rows      tensor.Range
}

// maxLoadedBytes is how much an output batch may hold of its inputs before it takes no more of them.
// That is the metadata of IPC batches, or all the bytes of the rows that another format has decoded.
const maxLoadedBytes = 256 << 10

// find locates up to count of the output's rows, from first on, and says how many it found.
// The batches are valid until the next call.
func (c *rowCursor) find(ctx context.Context, first, count int64) (list []batchRows, found int64, err error) {
	previous := c.loaded
	c.loaded = map[batchKey]*batch{}
	if c.adapter != nil {
		c.dropPages() // they would keep the decoded rows of earlier calls alive
	}
	inUse := map[*ipcFile]bool{}
	for held := int64(0); found < count && held < maxLoadedBytes; {
		index, wanted := c.Find(first+found, count-found)
		s := c.sources[index]
		var next batchRows
		if s.adapter == nil {
			next, err = c.findInFile(s, wanted, previous)
		} else {
			next, err = c.decode(ctx, s.adapter, wanted)
		}
		if err != nil {
			return nil, 0, err
		}
		list = append(list, next)
		found += next.rows.Count
		if s.adapter == nil {
			inUse[s.file] = true
			held += next.batch.metadataBytes
			continue
		}
		held += next.batch.file.size
		if next.rows.Count < wanted.Count {
			break // the source promises to repeat only this read, and not the one after it
		}
	}
	c.spills.replace(inUse)
	return list, found, nil
}

// findInFile locates the first of the wanted rows in an IPC file, with those that follow it in the same batch.
func (c *rowCursor) findInFile(s *source, wanted tensor.Range, previous map[batchKey]*batch) (batchRows, error) {
	file := s.file
	after := sort.Search(len(file.batches), func(i int) bool { return file.batches[i].firstRow > wanted.Start })
	entry := file.batches[after-1]
	key := batchKey{file, entry.offset}
	b := previous[key]
	if b == nil {
		var err error
		if b, err = c.recordBatch(file, entry.offset); err != nil {
			return batchRows{}, err
		}
	}
	wanted.Start -= entry.firstRow
	if wanted.Start >= b.rows {
		return batchRows{}, file.changedError()
	}
	c.loaded[key] = b
	wanted.Count = min(wanted.Count, tables.StepsWithin(wanted.Start, wanted.Step, 0, b.rows))
	return batchRows{b, s.Positions, wanted}, nil
}

// decode reads the wanted rows, or the first of them, from a source of another format.
func (c *rowCursor) decode(ctx context.Context, a *adapter, wanted tensor.Range) (batchRows, error) {
	if c.adapter != a {
		c.closeReader()
		reader, err := a.open()
		if err != nil {
			return batchRows{}, err
		}
		c.adapter, c.reader = a, reader
	}
	b, err := a.read(ctx, c.reader, wanted, &c.messageReader)
	if err != nil {
		return batchRows{}, err
	}
	return batchRows{b, a.batchPositions, tensor.All(b.rows)}, nil
}

func (c *rowCursor) closeReader() {
	if c.reader != nil {
		_ = c.reader.Close() // it was only read
		c.adapter, c.reader = nil, nil
	}
}

func (c *rowCursor) close() {
	c.closeReader()
	c.dropPages()
}

// columnSpans gives the elements that one of the other columns has in some rows.
func columnSpans(list []batchRows, column int) spans {
	return func(_ order, visit func(span)) {
		for _, b := range list {
			visit(span{&b.batch.columns[b.positions[column]], b.rows.Start, b.rows.Step, b.rows.Count})
		}
	}
}
