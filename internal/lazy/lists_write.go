package lazy

import (
	"errors"
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
)

// PackForTable readies t's lists for a writer of tables, and reports whether it did. It must if a stage has changed
// the values. It also tries if they lie in a struct, which cannot be copied in part, and if lists.rewrite is set.
func (t *Tensor) PackForTable() (bool, error) {
	if t.lists == nil {
		return false, nil
	}
	changed := t.lists.mappings != nil
	if !changed && !t.lists.rewrite && t.Column.Parent == "" {
		return false, nil
	}
	err := t.packForTable()
	if _, irregular := errors.AsType[*IrregularError](err); irregular && !changed {
		return false, nil
	}
	return err == nil, err
}

func (t *Tensor) packForTable() error {
	if t.Type().Packable() {
		return fmt.Errorf("%w, and such rows cannot be packed as %v; cast to a type of 8 bits", t.Irregular(), t.Type())
	}
	items, packed, err := t.pack(engine.NoLimit)
	if err != nil {
		return err
	}
	reader := t.lists.reader
	spans, err := reader.Session.SpansOf(reader.Context, packed)
	if err != nil {
		return failedRead(err)
	}
	fixed := t.fixedLength()
	spans.Uneven = fixed >= 0 && (packed.Shortest < fixed || packed.Longest > fixed)
	spans.HasNulls = packed.HasNulls
	t.lists = &lists{reader: reader, items: items, spans: spans, packed: true}
	return nil
}

// PackedLists gives the items and the consecutive spans of lists after PackForTable. For any other tensor the spans are nil.
func (t *Tensor) PackedLists() (items engine.Array, spans *format.Spans) {
	if t.lists == nil || !t.lists.packed {
		return nil, nil
	}
	return t.lists.items, &t.lists.spans
}
