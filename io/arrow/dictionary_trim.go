package arrow

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// This file leaves out the values of a large dictionary that an output's rows do not use.

// smallDictionaryBytes is the most that a dictionary may take and still be written whole in every output.
// A small one is probably a set of categories, whose codes should mean the same in all the pieces of a split.
const smallDictionaryBytes = 1 << 20

// worthTrimming is false for an ordered dictionary, because trimmed pieces would not say how to order their join.
func (d *dictionary) worthTrimming() bool {
	return d.size > smallDictionaryBytes && !d.field.storage.(*arrow.DictionaryType).Ordered
}

// trimDictionaries finds the values that the large dictionaries keep, if the output has only some of the table's rows.
// It measures the rows, and the dictionaries that hold others, and gatherer.indices marks the values that it meets.
// The caller holds the lock of the dictionaryCache.
func (p *tablePlan) trimDictionaries(ctx context.Context, fields []dictionaryField, cursor *rowCursor, memory *tables.Budget) error {
	if p.others.Rows.Count == p.others.TotalRows() {
		return nil
	}
	narrowed := tablePlan{Plan: &tables.Plan{}, others: p.others}
	size := int64(0)
	for _, f := range fields {
		d := cursor.dictionaries[f.field]
		if !d.worthTrimming() {
			continue
		}
		d.kept = &indexSet{memory: memory}
		size += d.size
		if last := len(narrowed.layouts) - 1; last < 0 || narrowed.layouts[last] != p.layouts[f.column] {
			narrowed.Outputs = append(narrowed.Outputs, p.Outputs[f.column])
			narrowed.layouts = append(narrowed.layouts, p.layouts[f.column])
		}
	}
	if len(narrowed.Outputs) == 0 {
		return nil
	}
	if err := p.others.merged.keepValues(size, memory); err != nil {
		return err
	}
	for first, end := int64(0), p.others.Rows.Count; first < end; {
		b, err := narrowed.fittingBody(ctx, cursor, first, min(end-first, maxBatchRows), tensor.MaxBytes)
		if err != nil {
			return err
		}
		first += b.rows
	}
	// Outer dictionaries go first, since the values that they keep decide what the inner ones keep.
	for _, f := range slices.Backward(fields) {
		d := cursor.dictionaries[f.field]
		d.finishMarking()
		if len(d.field.values.innerFields()) == 0 {
			continue
		}
		if _, err := p.others.merged.reader.dictionaryBody(d); err != nil {
			return err
		}
	}
	return nil
}

// markUsed adds the values that the listed elements use to those that d keeps.
func (g *gatherer) markUsed(d *dictionary, list spans) {
	g.eachIndex(d, list, anyOrder, func(index int64, isNull bool) {
		if !isNull {
			g.setErr(d.kept.add(index))
		}
	})
}

func (d *dictionary) finishMarking() {
	if d.kept != nil && d.kept.seal() > maxSpans {
		d.kept = nil // they may be too scattered to gather
	}
}

// keptValues visits the values that a trimmed dictionary keeps, in the order that they had.
func (d *dictionary) keptValues(_ order, visit func(span)) {
	for _, v := range d.versions {
		if !d.kept.hasAny(v.firstNew, v.endNew) {
			continue
		}
		v.eachNew(func(first int64, values span) {
			d.kept.eachStretch(first, first+values.count, func(index, count int64) {
				visit(span{values.array, values.start + index - first, 1, count})
			})
		})
	}
}
