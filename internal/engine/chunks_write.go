package engine

import (
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// intoChunks makes a pass hand its results to the writers of a chunked output.
func (p *pass) intoChunks(to *format.ChunkedOutput) {
	p.chunks = to
	p.consume = func(w *worker, box Box, dense tensor.View) error {
		bytes := box.Shape.Count() * int64(dense.Size)
		if w.isDry() {
			w.dry.writeBytes += bytes
			return nil
		}
		w.bytesWritten += bytes
		return w.writer.Write(format.Box(box), dense.Bytes())
	}
}
