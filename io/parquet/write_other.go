package parquet

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	// batchBytes is how much of one of the other columns is read at once.
	batchBytes = 1 << 20
	// shreddingBytes covers a batch, what its source holds to read it, and its values on their way into pages.
	shreddingBytes = 6 * batchBytes
)

// columnWriter writes the chunks of one of the other columns. The pages of its first leaf go straight to the output.
// Those of any later leaves wait in scratch space, so that the column is read only once.
type columnWriter struct {
	*fileWriter
	chunks    []chunkEntry
	shredders []*shredder
	started   bool

	page    pageContent
	waiting [][]waitingPage // for each leaf
	scratch store.Scratch
	used    int64 // of the scratch space
}

type waitingPage struct {
	pageContent // without its body
	byteRange
}

// writeOther writes the chunks that one of the other columns has in a group.
func (w *fileWriter) writeOther(ctx context.Context, chunks []chunkEntry, column *node, other int, g groupPlan) error {
	c := &columnWriter{fileWriter: w, chunks: chunks, shredders: shreddersOf(column, nil, nil)}
	c.waiting = make([][]waitingPage, len(c.shredders))
	if len(c.shredders) > 1 {
		c.scratch = w.options.Scratch.NewScratch()
		defer c.scratch.Close() //nolint:errcheck // nothing in it is still wanted
	}
	for done := int64(0); done < g.rows; {
		index, rows := w.Others.Find(g.first+done, g.rows-done)
		source := w.Others.Sources[index]
		if err := c.addRows(ctx, source, source.Positions[other], rows); err != nil {
			return err
		}
		done += rows.Count
	}
	for i, s := range c.shredders {
		if s.levels.entries > 0 {
			if err := c.endPage(ctx, i); err != nil {
				return err
			}
		}
		if err := c.sendWaiting(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

func (c *columnWriter) addRows(ctx context.Context, source format.TableSource, position int, rows tensor.Range) error {
	reader, err := source.OpenColumns([]int{position})
	if err != nil {
		return err
	}
	defer reader.Close() //nolint:errcheck // it was only read
	for rows.Count > 0 {
		batch, err := reader.Read(ctx, rows, batchBytes)
		if err != nil {
			return err
		}
		read := batch.NumRows()
		err = c.addBatch(ctx, source, batch.Column(0))
		batch.Release()
		if err != nil {
			return err
		}
		rows = rows.Pick(tensor.Range{Start: read, Step: 1, Count: rows.Count - read})
	}
	return nil
}

// addBatch adds a few rows at a time, since the values of a dictionary may take far more room than the batch does.
func (c *columnWriter) addBatch(ctx context.Context, source format.TableSource, column arrow.Array) error {
	const rowsAtOnce = 64
	isFirst := !c.started
	c.started = true
	target := max(4<<10, pageBytes/len(c.shredders))
	for i, s := range c.shredders {
		s.setBatch(column)
		c.page = pageContent{body: c.page.body[:0]}
		if isFirst && s.dictionaryPage(&c.page) {
			if err := c.send(ctx, i); err != nil {
				return err
			}
		}
		for start := 0; start < column.Len(); start += rowsAtOnce {
			if err := s.addRows(start, min(start+rowsAtOnce, column.Len())); err != nil {
				return errs.InFile(source.Name(), fmt.Errorf("column %q: %w", s.leaf.path[0], err))
			}
			if len(s.values) < target && s.levels.entries < target {
				continue
			}
			if err := c.endPage(ctx, i); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *columnWriter) endPage(ctx context.Context, leaf int) error {
	c.page = pageContent{body: c.page.body[:0]}
	c.shredders[leaf].finishPage(&c.page)
	return c.send(ctx, leaf)
}

// send sends c.page on, or makes it wait.
func (c *columnWriter) send(ctx context.Context, leaf int) error {
	if leaf > 0 {
		waiting := waitingPage{c.page, byteRange{c.used, c.used + int64(len(c.page.body))}}
		waiting.body = nil
		c.waiting[leaf] = append(c.waiting[leaf], waiting)
		c.used = waiting.end
		_, err := c.scratch.WriteAt(c.page.body, waiting.start)
		return err
	}
	p, err := c.pages.take(ctx)
	if err != nil {
		return err
	}
	p.pageContent, c.page = c.page, p.pageContent // they trade buffers
	c.pages.send(p, &c.chunks[0].Metadata)
	return nil
}

func (c *columnWriter) sendWaiting(ctx context.Context, leaf int) error {
	for _, waiting := range c.waiting[leaf] {
		p, err := c.pages.take(ctx)
		if err != nil {
			return err
		}
		length := int(waiting.end - waiting.start)
		waiting.body = slices.Grow(p.body, length)[:length]
		p.pageContent = waiting.pageContent
		if err := format.ReadFull(c.scratch, p.body, waiting.start, "its scratch space"); err != nil {
			return err
		}
		c.pages.send(p, &c.chunks[leaf].Metadata)
	}
	return nil
}
