package tablerows

import (
	"context"

	"github.com/tproc/tproc/internal/engine"
	ipcformat "github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Nullable is the columns of a table in which to look for nulls.
type Nullable struct {
	Sources []format.TableSource
	Rows    tensor.Range    // of the sources
	Names   map[string]bool // of the columns to read from the sources
	Spans   []format.Spans  // of further columns, with one span for each of the Rows
}

// NotNull lists the rows in which none of the columns is null.
func (n Nullable) NotNull(ctx context.Context, session *engine.Session) (*engine.Index, error) {
	finder, err := ipcformat.FindNulls(n.Sources, n.Rows, n.Names)
	if err != nil {
		return nil, err
	}
	defer finder.Close()
	index := session.NewIndexWriter(n.Rows.Count)
	size := min(n.Rows.Count, batchRows)
	null, spans, kept := make([]bool, size), make([]format.Span, size), make([]int64, 0, size)
	for first := int64(0); first < n.Rows.Count; first += size {
		null = null[:min(size, n.Rows.Count-first)]
		clear(null)
		err := ctx.Err()
		if err == nil && len(n.Names) > 0 {
			err = finder.Mark(ctx, null, first)
		}
		if err == nil {
			err = n.markSpans(null, spans[:len(null)], first)
		}
		if err != nil {
			return nil, err
		}
		kept = kept[:0]
		for i, isNull := range null {
			if !isNull {
				kept = append(kept, first+int64(i))
			}
		}
		if err := index.Add(kept...); err != nil {
			return nil, err
		}
	}
	return index.Finish()
}

func (n Nullable) markSpans(null []bool, buffer []format.Span, first int64) error {
	for _, spans := range n.Spans {
		if err := spans.Read(buffer, first); err != nil {
			return err
		}
		for i, s := range buffer {
			null[i] = null[i] || s.Length == format.NullRow
		}
	}
	return nil
}
