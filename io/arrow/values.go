package arrow

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file feeds the batches of a column to a tokenizer.

// tokenReaders saves allocating new pages and a new metadata buffer for each column of a wide table.
var tokenReaders = sync.Pool{New: func() any { return &messageReader{} }}

// errEnoughTokens stops the walk when the caller breaks out of its loop.
var errEnoughTokens = errors.New("the caller wants no more tokens")

// tokens makes an iterator out of a function that feeds a tokenizer.
func tokens(ctx context.Context, feed func(*tokenizer) error) iter.Seq2[[]format.Token, error] {
	return func(yield func([]format.Token, error) bool) {
		reader := tokenReaders.Get().(*messageReader)
		defer tokenReaders.Put(reader)
		t := newTokenizer(ctx, reader, yield)
		t.setErr(feed(t))
		t.flush()
		if err := t.takeErr(); err != nil && err != errEnoughTokens {
			yield(nil, err)
		}
	}
}

func noColumnError(source format.TableSource, name string) error {
	return fmt.Errorf("%q has no column %q", source.Name(), name)
}

// Values implements format.TableSource.
func (f *ipcFile) Values(ctx context.Context, name string, index int) iter.Seq2[[]format.Token, error] {
	return tokens(ctx, func(t *tokenizer) error {
		defer f.spill.release()
		positions := f.schema.FieldIndices(name)
		if index >= len(positions) {
			return noColumnError(f, name)
		}
		if err := t.prepare(f, positions[index]); err != nil {
			return err
		}
		return f.eachBatchOf(ctx, t.messageReader, positions[index], func(column *array, _ int64) error { return t.rows(column) })
	})
}

// Values does the work of format.TableSource.Values for a source of another format, by way of its OpenColumns.
func Values(ctx context.Context, source format.TableSource, name string, index int) iter.Seq2[[]format.Token, error] {
	return tokens(ctx, func(t *tokenizer) error {
		named := slices.DeleteFunc(slices.Clone(source.Columns()), func(c format.SourceColumn) bool { return c.Field.Name != name })
		if index >= len(named) {
			return noColumnError(source, name)
		}
		a, err := newAdapter(source, []int{named[index].Position})
		if err != nil {
			return err
		}
		if err := t.prepare(a.header, 0); err != nil {
			return err
		}
		reader, err := a.open()
		if err != nil {
			return err
		}
		defer reader.Close() //nolint:errcheck // it was only read
		for row := int64(0); row < source.Rows(); {
			b, err := a.read(ctx, reader, tensor.Range{Start: row, Step: 1, Count: source.Rows() - row}, t.messageReader)
			if err != nil {
				return err
			}
			t.inputBytes += b.file.size
			err = t.rows(&b.columns[0])
			t.dropPages() // they would keep the batch alive
			if err != nil {
				return err
			}
			row += b.rows
		}
		return nil
	})
}
