package parquet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// This file copies the chunks that nothing changes, without decoding them.

// copyable gives the input's column whose chunks hold just what an output has in a group, or else nil.
func (p *filePlan) copyable(o tables.Output, g groupPlan) *node {
	if g.whole == nil {
		return nil
	}
	f := g.source.TableSource.(*file)
	var stored *node
	switch {
	case o.Tensor == nil:
		stored = f.columns[g.source.Positions[o.Other]]
	case o.Tensor.CopyOf == "":
		return nil
	default:
		found := f.schema.FieldIndices(o.Tensor.CopyOf)
		if len(found) != 1 || !tables.SameType(f.columns[found[0]].field, o.Field) {
			return nil
		}
		stored = f.columns[found[0]]
	}
	hasOtherCodec := func(l *leaf) bool { return g.whole.chunks[l.index].codec != p.codec }
	if p.options.Compression != "" && slices.ContainsFunc(stored.leaves(), hasOtherCodec) {
		return nil
	}
	return stored
}

// copiedWhole gives a column of an input if all of an output is copied from columns like it.
// The output can then keep its schema, even where tproc would write another, as for INT96 or an old kind of list.
func (p *filePlan) copiedWhole(o tables.Output) (first *node) {
	for g := range p.groups() {
		stored := p.copyable(o, g)
		if stored == nil || stored.field.Name != o.Field.Name || first != nil && !storedAlike(first, stored) {
			return nil
		}
		first = cmp.Or(first, stored)
	}
	return first
}

// storedAlike reports whether the levels and values of one node mean the same in another.
func storedAlike(a, b *node) bool {
	switch {
	case a == b:
		return true
	case a.levels != b.levels || a.isList != b.isList || !slices.EqualFunc(a.children, b.children, storedAlike):
		return false
	}
	x, y := a.leaf, b.leaf
	return x == nil || x.physical == y.physical && x.width == y.width && arrow.TypeEqual(x.plain, y.plain)
}

// storedGroup reads the metadata of a row group again.
func (f *file) storedGroup(g *rowGroup) (*groupMetadata, error) {
	data := make([]byte, g.metadata.end-g.metadata.start)
	if err := format.ReadFull(f.in, data, g.metadata.start, theFooter); err != nil {
		return nil, err
	}
	var metadata groupMetadata
	err := newWalker(data).skip(thrift.STRUCT, 1)
	if err != nil || decode(data, &metadata) != nil || len(metadata.Chunks) != len(f.leaves) {
		return nil, fmt.Errorf("%q changed while it was being read", f.name)
	}
	return &metadata, nil
}

// copyChunk copies the chunk of a leaf, whose metadata in the input is stored. It checks the pages' headers and checksums.
func (w *fileWriter) copyChunk(ctx context.Context, to *chunkMetadata, f *file, l *leaf, g *rowGroup, stored *chunkMetadata) error {
	to.Codec, to.Encodings, to.Entries = stored.Codec, stored.Encodings, stored.Entries
	to.Statistics = statistics{Nulls: stored.Statistics.Nulls}
	if l.ordered {
		to.Statistics = stored.Statistics
	}
	pages := f.walkPages(l, g)
	start := pages.offset
	dictionaryEnd := start
	guesser := f.guessHeaders(l)
	for pages.left > 0 {
		header := pages.offset
		p, err := pages.next()
		if err == nil && !w.measures() {
			err = f.verify(&p)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return f.inLeaf(l, err)
		}
		guesser.passed(&pages, header, &p)
		to.Bytes += p.payloadStart() - header + int64(p.size)
		if p.kind == pq.DictionaryPage {
			dictionaryEnd = p.end
		}
	}
	if w.measures() {
		w.pages.measured += max(to.Bytes, pages.offset-start)
		return nil
	}
	err := w.copyRange(ctx, to, pq.DictionaryPage, f, byteRange{start, dictionaryEnd})
	if err != nil {
		return err
	}
	return w.copyRange(ctx, to, pq.DataPage, f, byteRange{dictionaryEnd, pages.offset})
}

func (w *fileWriter) copyRange(ctx context.Context, to *chunkMetadata, kind pq.PageType, f *file, stored byteRange) error {
	for offset := stored.start; offset < stored.end; offset += pageBytes {
		p, err := w.pages.take(ctx)
		if err != nil {
			return err
		}
		p.kind, p.isCopy = kind, true
		length := int(min(pageBytes, stored.end-offset))
		p.body = slices.Grow(p.body, length)[:length]
		if err := format.ReadFull(f.in, p.body, offset, "a page"); err != nil {
			return errs.InFile(f.name, err)
		}
		w.pages.send(p, to)
	}
	return nil
}
