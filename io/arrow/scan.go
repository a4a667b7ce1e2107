package arrow

import (
	"context"
	"fmt"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"
)

// This file walks over the messages of an ipcFile, and builds its index of batches and dictionaries.

// batchEntry is all that is kept of a batch, as there may be millions.
type batchEntry struct{ offset, firstRow int64 }

type dictionaryEntry struct {
	offset  int64
	isDelta bool // it adds values to the dictionary before it, and does not replace it
}

// batchList names what the budget is spent on for each batch.
const batchList = "the list of batches"

// scan indexes the messages, and calls visit for each batch that has rows.
func (f *ipcFile) scan(ctx context.Context, visit func(c *pageCache, b *batch, firstRow int64) error) error {
	var r messageReader
	var last lastBatch
	f.dictionaries = map[int64][]dictionaryEntry{}
	addBatch := func(m message) error {
		b, err := last.parse(f, m)
		if err != nil || b.rows == 0 {
			return err
		}
		if err := visit(&r.pageCache, b, f.rows); err != nil {
			return err
		}
		f.batches = append(f.batches, batchEntry{m.offset, f.rows})
		f.rows, err = tables.AddCounts(f.rows, b.rows)
		return err
	}
	addMessage := func(m message) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := f.memory.Spend(24, batchList); err != nil {
			return err
		}
		switch m.kind {
		case batchTag:
			return addBatch(m)
		case dictionaryTag:
			id := m.header.int64(dictionaryIDSlot)
			f.dictionaries[id] = append(f.dictionaries[id], dictionaryEntry{m.offset, m.header.bool(dictionaryIsDeltaSlot)})
			return m.header.err
		}
		return tables.Damaged("the message at byte %d is neither a batch nor a dictionary", m.offset)
	}
	if f.hasFooter {
		return f.eachListedMessage(&r, addMessage)
	}
	return f.eachStreamMessage(&r, addMessage)
}

// eachListedMessage visits the messages that the footer lists.
func (f *ipcFile) eachListedMessage(r *messageReader, visit func(message) error) error {
	var total, end int64
	for _, blocks := range [][]byte{f.dictionaryBlocks, f.batchBlocks} {
		for ; len(blocks) > 0; blocks = blocks[blockBytes:] {
			m, err := r.message(f, integers.Signed(blocks[:8]))
			if err != nil {
				return err
			}
			total += m.end - m.offset
			if total > f.size {
				return tables.Damaged("the batches in its footer overlap")
			}
			end = max(end, m.end)
			if err := visit(m); err != nil {
				return err
			}
		}
	}
	return f.checkGapBeforeFooter(end)
}

// checkGapBeforeFooter detects files that were concatenated. The last one's footer would otherwise be taken
// for the first one's, and the later rows would be lost. end is where the listed messages end, or 0 if there are none.
func (f *ipcFile) checkGapBeforeFooter(end int64) error {
	room := int64(2 * alignment) // for the end marker and padding
	if end == 0 {
		room += alignment + f.size - f.footerOffset // for the schema, which the footer repeats
	}
	if f.footerOffset-end > room {
		return fmt.Errorf("its footer does not account for bytes %d to %d, as if several files were laid end to end; "+
			"give each as its own input", end, f.footerOffset)
	}
	return nil
}

// eachStreamMessage visits the messages between the schema and the end marker.
func (f *ipcFile) eachStreamMessage(r *messageReader, visit func(message) error) error {
	for offset := f.afterSchema; offset != f.size; {
		m, err := r.message(f, offset)
		if err != nil {
			return err
		}
		if m.kind == noHeaderTag {
			return f.checkAfterEndMarker(r, m.end)
		}
		if err := visit(m); err != nil {
			return err
		}
		offset = m.end
	}
	if f.options.NoEndMarker {
		return nil
	}
	return fmt.Errorf("the stream may be cut short: it stops after %d rows without its end marker; "+
		"if that is all of it, set the input's end_marker: optional (--end-marker optional)", f.rows)
}

// checkAfterEndMarker allows the zeros with which writers may pad. Anything else is probably a second stream,
// whose rows would be lost.
func (f *ipcFile) checkAfterEndMarker(r *messageReader, offset int64) error {
	if f.size-offset < 4 {
		return nil
	}
	word, err := r.fetch(f, offset, 4)
	if err == nil && integers.Signed(word) != 0 {
		err = fmt.Errorf("more data follows the end of the stream at byte %d; give each stream as its own input", offset)
	}
	return err
}
