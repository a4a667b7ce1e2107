package csv

import (
	"io"
	"runtime"
	"sync"

	"github.com/tproc/tproc/kernels/decimal"
	"github.com/tproc/tproc/tensor"
)

const (
	// textBytes bounds the text of one chunk. A chunk may start and end anywhere in a row, so a wide row needs no more.
	textBytes = 512 << 10
	// chunkMemory is a chunk's text and its elements. No type takes more than half the bytes of its longest text.
	chunkMemory = textBytes + textBytes/2
)

// lines says how a tensor's elements become text.
type lines struct {
	printer decimal.Printer
	size    int // of an element, in bytes
	columns int64
}

// chunkLength is the number of elements in a full chunk.
func (l lines) chunkLength() int { return (textBytes - decimal.Slack) / l.printer.Width }

// chunksAtOnce is how many chunks a writer of count elements holds. Spare ones keep the cores busy while the oldest is written.
func (l lines) chunksAtOnce(count, memory int64) int {
	chunks := min(tensor.CeilDiv(count, int64(l.chunkLength())), int64(2*runtime.GOMAXPROCS(0)+1))
	if memory > 0 {
		chunks = min(chunks, memory/chunkMemory)
	}
	return int(max(chunks, 1))
}

// chunk is some consecutive elements, and their text.
type chunk struct {
	elements, text []byte
	printing       sync.WaitGroup
}

var chunks = sync.Pool{New: func() any {
	return &chunk{elements: make([]byte, 0, chunkMemory-textBytes), text: make([]byte, textBytes)}
}}

func (c *chunk) release() {
	c.printing.Wait()
	c.elements = c.elements[:0]
	chunks.Put(c)
}

// writer takes a tensor's bytes in order. It prints chunks of them in parallel, and writes their text in order.
type writer struct {
	lines
	out   io.Writer
	limit int // of the chunks that it holds

	filling   *chunk
	queue     []*chunk // being printed, oldest first
	submitted int64    // elements
}

func (w *writer) Write(p []byte) (n int, err error) {
	full := w.chunkLength() * w.size
	for n < len(p) {
		if w.filling == nil {
			if err := w.writeUntil(w.limit - 1); err != nil {
				return n, err
			}
			w.filling = chunks.Get().(*chunk)
		}
		taken := min(len(p)-n, full-len(w.filling.elements))
		w.filling.elements = append(w.filling.elements, p[n:n+taken]...)
		n += taken
		if len(w.filling.elements) == full {
			w.submit()
		}
	}
	return n, nil
}

func (w *writer) submit() {
	c := w.filling
	at := decimal.Position{Column: w.submitted % w.columns, Columns: w.columns}
	c.printing.Go(func() {
		length := w.printer.Print(c.text[:textBytes], c.elements, at)
		c.text = c.text[:length]
	})
	w.submitted += int64(len(c.elements) / w.size)
	w.queue = append(w.queue, c)
	w.filling = nil
}

// writeUntil writes the oldest chunks, until no more than left are in the queue.
func (w *writer) writeUntil(left int) error {
	for len(w.queue) > left {
		c := w.queue[0]
		w.queue = w.queue[1:]
		c.printing.Wait()
		_, err := w.out.Write(c.text)
		c.release()
		if err != nil {
			return err
		}
	}
	return nil
}

// flush writes all the text that is still to come.
func (w *writer) flush() error {
	if w.filling != nil {
		w.submit()
	}
	return w.writeUntil(0)
}

// release waits for the chunks that are still being printed, so that none outlives a failed write.
func (w *writer) release() {
	for _, c := range w.queue {
		c.release()
	}
	if w.filling != nil {
		w.filling.release()
	}
}
