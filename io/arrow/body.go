package arrow

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// body describes a batch that is about to be written. It knows the size of each buffer and how to produce it,
// but holds none of the bytes, so it is small however large the batch is.
type body struct {
	firstRow, rows int64
	dictionary     *dictionary // set for a dictionary batch
	nodes          []int64     // the length and the null count of each array, in depth-first order
	variadicCounts []int64     // the number of data buffers of each string view array
	buffers        []bodyBuffer
	size           int64 // of all the buffers, without padding; it stops growing just past tensor.MaxBytes
}

// bodyBuffer is one buffer of a body. Its bytes are elements of tensor if that is set, or else what write writes.
type bodyBuffer struct {
	size   int64
	tensor *format.Tensor
	// The elements are those of the indexes [start, end) along axis 0.
	start, end int64
	// nullBytes is the room that a null row takes among them, counting a boolean as a byte.
	nullBytes int64
	write     func(w *bufio.Writer) error
}

func (b *body) addNode(length, nulls int64) { b.nodes = append(b.nodes, length, nulls) }

func (b *body) add(buffer bodyBuffer) {
	b.size = min(b.size+buffer.size, tensor.MaxBytes+1)
	b.buffers = append(b.buffers, buffer)
}

// addEmpty adds a buffer of no bytes, such as the validity bitmap of an array without nulls.
func (b *body) addEmpty() { b.add(bodyBuffer{}) }

// errBatchTooLarge makes the planner try again with fewer rows. The user sees it only if one row is still too large.
var errBatchTooLarge = errors.New("one row of a column is too large for its type")

// checkFits refuses a count that a signed integer of width bytes cannot hold.
func checkFits(count, width int64) error {
	if count > math.MaxInt64>>(64-8*width) {
		return errBatchTooLarge
	}
	return nil
}

// addTensor adds the arrays of a tensor column: one for each level of lists, and one for the elements.
func (b *body) addTensor(ctx context.Context, f *field, o tables.Output) error {
	if o.Tensor.Spans != nil {
		return b.addRagged(ctx, f, o)
	}
	b.addNode(b.rows, 0)
	b.addEmpty()
	return b.addEven(f, b.rows, o.Row, bodyBuffer{tensor: o.Tensor, start: b.firstRow, end: b.firstRow + b.rows})
}

// addEven adds what follows the validity bitmap of an array of count values of one shape. elements lacks only its size.
func (b *body) addEven(f *field, count int64, shape tensor.Shape, elements bodyBuffer) error {
	for axis := 0; len(f.children) > 0; axis++ {
		if fixed, ok := f.storage.(*arrow.FixedSizeListType); ok {
			count *= int64(fixed.Len())
		} else {
			b.addEvenLists(f.storage, count, shape[axis])
			count *= shape[axis]
			if err := checkFits(count, offsetWidth(f.storage)); err != nil {
				return err
			}
		}
		f = f.children[0]
		b.addNode(count, 0)
		b.addEmpty()
	}
	elements.size = count * int64(elements.tensor.Type.Size())
	if elements.tensor.Type == tensor.Bool {
		elements.size = (count + 7) / 8
	}
	b.add(elements)
	return nil
}

// addEvenLists adds the offsets of lists that all have one length. For list views it adds their sizes too.
func (b *body) addEvenLists(t arrow.DataType, lists, length int64) {
	width := offsetWidth(t)
	add := func(values tensor.Range) {
		b.add(bodyBuffer{size: values.Count * width, write: func(w *bufio.Writer) error { return writeRange(w, values, width) }})
	}
	if tables.IsListView(t) {
		add(tensor.Range{Step: length, Count: lists})
		add(tensor.Range{Start: length, Count: lists})
	} else {
		add(tensor.Range{Step: length, Count: lists + 1})
	}
}

// writeRange writes the integers of a range, each in width bytes.
func writeRange(w *bufio.Writer, values tensor.Range, width int64) error {
	var block [4096 + 8]byte
	value := values.Start
	for left := values.Count; left > 0; {
		n := min(left, 4096/width)
		for i := range n {
			binary.LittleEndian.PutUint64(block[i*width:], uint64(value)) // the next one overwrites any excess
			value += values.Step
		}
		if _, err := w.Write(block[:n*width]); err != nil {
			return err
		}
		left -= n
	}
	return nil
}

// writeBuffer writes the bytes of one of the body's buffers, without padding.
func (b *body) writeBuffer(ctx context.Context, buffer bodyBuffer, w *bufio.Writer, data format.Filler) error {
	switch {
	case buffer.size == 0:
		return nil
	case buffer.tensor == nil:
		return buffer.write(w)
	case buffer.tensor.Type != tensor.Bool:
		return b.writeElements(ctx, buffer, w, data)
	}
	bits := &bitWriter{to: w}
	if err := b.writeElements(ctx, buffer, bits, data); err != nil {
		return err
	}
	return bits.flush()
}

func (b *body) writeElements(ctx context.Context, buffer bodyBuffer, w io.Writer, data format.Filler) error {
	box := buffer.tensor.Rows(buffer.start, buffer.end)
	if buffer.nullBytes == 0 {
		return data.StreamBox(ctx, buffer.tensor, box, w)
	}
	spaced := newNullSpacer(w, b.spansOf(buffer.tensor), buffer.nullBytes)
	if err := data.StreamBox(ctx, buffer.tensor, box, spaced); err != nil {
		return err
	}
	return spaced.nextRows()
}
