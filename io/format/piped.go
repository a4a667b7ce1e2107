package format

import (
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/store"
)

// trailingBytes is how much of what follows a file's data a check of it gets.
const trailingBytes = 16

// CheckTrailing lets a reader judge the bytes that follow its data, which ends at end, and gives the source for its tensors.
// If any bytes follow, check gets up to 16 of them. A file is checked now, and a pipe by the read that reaches end.
func CheckTrailing(in store.Input, end int64, check func(following []byte) error) (io.ReaderAt, error) {
	if in.Piped() {
		return CheckingEnd(in, end, check), nil
	}
	return in, checkFollowing(in, end, check)
}

func checkFollowing(in io.ReaderAt, end int64, check func(following []byte) error) error {
	following := make([]byte, trailingBytes)
	n, err := in.ReadAt(following, end)
	switch {
	case n > 0:
		return check(following[:n])
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

// EndingAt gives the source for an input that must hold nothing past size bytes. The reader checks a file's size itself.
// A pipe's length is not known ahead, so the read that reaches size fails if more follows.
func EndingAt(in store.Input, size int64) io.ReaderAt {
	return CheckingEnd(in, size, func([]byte) error {
		return fmt.Errorf("the input goes on after the %d bytes that its types and shapes account for", size)
	})
}

// CheckingEnd is CheckTrailing for a reader that checks files in another way: it checks only pipes.
func CheckingEnd(in store.Input, size int64, check func(following []byte) error) io.ReaderAt {
	if !in.Piped() {
		return in
	}
	return &endingPipe{in, size, check}
}

type endingPipe struct {
	in    io.ReaderAt
	size  int64
	check func(following []byte) error
}

func (e *endingPipe) ReadAt(p []byte, offset int64) (int, error) {
	return e.read(e.in.ReadAt, p, offset)
}

func (e *endingPipe) ReadOnceAt(p []byte, offset int64) (int, error) {
	if once, ok := e.in.(store.OnceReader); ok {
		return e.read(once.ReadOnceAt, p, offset)
	}
	return e.ReadAt(p, offset)
}

func (e *endingPipe) read(readAt func([]byte, int64) (int, error), p []byte, offset int64) (int, error) {
	n, err := readAt(p, offset)
	if err != nil || offset+int64(n) < e.size {
		return n, err
	}
	if err := e.checkEnd(); err != nil {
		return 0, err
	}
	return n, nil
}

func (e *endingPipe) checkEnd() error { return checkFollowing(e.in, e.size, e.check) }

// PipeWatch checks a pipe's length after its data has been read. A reader checks a file's length at the start, but cannot
// do so for a pipe.
type PipeWatch struct {
	pipe    store.Skipper
	tensors []*Tensor   // those that lie in the pipe as they are
	size    int64       // as the header declares it
	ending  *endingPipe // set if what follows is checked
}

// WatchPipe gives nil unless in is a pipe. The file is the reader's description of in.
func WatchPipe(in store.Input, file *File) *PipeWatch {
	pipe, ok := in.(store.Skipper)
	if !ok {
		return nil
	}
	w := &PipeWatch{pipe: pipe}
	for _, t := range file.Tensors {
		if ending, ok := t.Data.Source.(*endingPipe); ok {
			w.ending = ending
		} else if t.Data.Source != io.ReaderAt(in) {
			continue
		}
		w.tensors = append(w.tensors, t)
		w.size = max(w.size, t.end())
	}
	return w
}

// end is the offset after a tensor's last byte, or 0 if it has none.
func (t *Tensor) end() int64 {
	switch {
	case t.Bytes() == 0:
		return 0
	case t.Data.Strides == nil:
		return t.Data.Offset + t.Bytes()
	}
	end := t.Data.Offset + int64(t.Type.Size())
	for axis, stride := range t.Data.Strides {
		end += max(0, stride) * (t.Shape[axis] - 1)
	}
	return end
}

// Drain drops the rest of the pipe's data, and fails unless it has the declared length.
func (w *PipeWatch) Drain() error {
	end := w.size
	if w.ending != nil {
		end = w.ending.size // past any padding, which may be missing
	}
	reached, err := w.pipe.SkipTo(end)
	if err == nil && w.ending != nil && reached >= end {
		err = w.ending.checkEnd()
	}
	if err != nil {
		return err
	}
	return w.CutShort()
}

// CutShort fails if the pipe has ended before its declared length. It reads nothing.
func (w *PipeWatch) CutShort() error {
	size, ended := w.pipe.Ended()
	if !ended || size >= w.size {
		return nil
	}
	var cut *Tensor
	for _, t := range w.tensors {
		if t.end() > size && (cut == nil || t.end() < cut.end()) {
			cut = t
		}
	}
	where := ""
	if cut != nil {
		where = fmt.Sprintf("%v of shape %v", cut.Type, cut.Shape)
		if cut.Name != "" {
			where = fmt.Sprintf("tensor %q, %s", cut.Name, where)
		}
		where = ", before the end of " + where
	}
	return fmt.Errorf("it is cut short: it ends after %d of the %d bytes expected%s", size, w.size, where)
}
