package vectors

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	dimBytes = 4
	// bufferBytes is small enough that a buffer stays in the CPU's cache between the system call and the copy.
	bufferBytes = 256 << 10
	// nearBytes is the longest gap that is cheaper to read and discard than to skip with a second read.
	nearBytes = 4 << 10
)

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// rows maps the bytes of a dense matrix to those of an fvecs file.
type rows struct {
	dim   uint32
	width int64 // of a row's elements, in bytes
}

func rowsOf(t tensor.Type, dim int64) rows { return rows{uint32(dim), dim * int64(t.Size())} }

func (r rows) stride() int64 { return dimBytes + r.width }

// place gives the offset in the file of a byte of the matrix.
func (r rows) place(offset int64) int64 { return offset + (offset/r.width+1)*dimBytes }

// batch returns how many bytes of the matrix always fit in one buffer, along with their rows' dims and a gap of
// nearBytes.
func (r rows) batch() int { return int((bufferBytes - nearBytes - 2*dimBytes) * r.width / r.stride()) }

// rowReader reads the matrix, and checks the dim of every row that it touches.
type rowReader struct {
	rows
	from   io.ReaderAt
	length int64
}

func (r *rowReader) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	for end := int(min(int64(len(p)), r.length-offset)); n < end; {
		piece := p[n:min(end, n+r.batch())]
		if err := r.readBatch(piece, offset+int64(n), buffer[:]); err != nil {
			return n, err
		}
		n += len(piece)
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// readBatch fills p from the given offset in the matrix. It reads from the start of the first row, to check that row's
// dim. If the start is more than nearBytes away, it reads the dim separately.
func (r *rowReader) readBatch(p []byte, offset int64, buffer []byte) error {
	row, column := offset/r.width, offset%r.width
	start := row * r.stride()
	filled := 0
	skip := column
	if column > nearBytes {
		if err := format.ReadFull(r.from, buffer[:dimBytes], start, "a row"); err != nil {
			return err
		}
		start = r.place(offset)
		filled = dimBytes
		skip = 0
	}
	buffer = buffer[:filled+int(r.place(offset+int64(len(p))-1)+1-start)]
	if err := format.ReadFull(r.from, buffer[filled:], start, "a row"); err != nil {
		return err
	}
	for ; len(p) > 0; row++ {
		if dim := binary.LittleEndian.Uint32(buffer); dim != r.dim {
			return fmt.Errorf("row %d has dim %d and row 0 has %d; the rows of a tensor must be equally long", row, int32(dim), r.dim)
		}
		buffer = buffer[dimBytes+skip:]
		n := copy(p[:min(int64(len(p)), r.width-column)], buffer)
		p = p[n:]
		buffer = buffer[n:]
		column, skip = 0, 0
	}
	return nil
}

// rowWriter writes the matrix. Whichever write includes the first byte of a row also writes that row's dim.
type rowWriter struct {
	rows
	to io.WriterAt
}

func (w *rowWriter) WriteAt(p []byte, offset int64) (n int, err error) {
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	for n < len(p) {
		piece := p[n:min(len(p), n+w.batch())]
		if err := w.writeBatch(piece, offset+int64(n), buffer[:0]); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}

func (w *rowWriter) writeBatch(p []byte, offset int64, buffer []byte) error {
	end := w.place(offset+int64(len(p))-1) + 1
	for column := offset % w.width; len(p) > 0; column = 0 {
		if column == 0 {
			buffer = binary.LittleEndian.AppendUint32(buffer, w.dim)
		}
		n := min(int64(len(p)), w.width-column)
		buffer = append(buffer, p[:n]...)
		p = p[n:]
	}
	_, err := w.to.WriteAt(buffer, end-int64(len(buffer)))
	return err
}
