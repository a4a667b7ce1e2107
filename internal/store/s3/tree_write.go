package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/internal/store"
)

// parallelPuts is how many files of trees are on their way at once.
const parallelPuts = 32

// treeWriter sends files to their places in the background.
type treeWriter struct {
	at     treeLocation
	store  *Store
	run    context.Context // the caller's, which outlasts a failure of the tree
	ctx    context.Context // its cause is the tree's first error
	cancel context.CancelCauseFunc

	// writing is read-locked while a file is handed over, and write-locked to wait for all of them.
	writing      sync.RWMutex
	ended        bool
	sending      sync.WaitGroup
	unclosed     atomic.Int64
	files, bytes atomic.Int64
}

func (s *Store) newTreeWriter(ctx context.Context, at treeLocation) *treeWriter {
	w := &treeWriter{at: at, store: s, run: ctx}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	return w
}

func (w *treeWriter) name() string { return w.at.path }

func (w *treeWriter) fail(err error) {
	if err != nil {
		w.cancel(failed("write", w.at.path, err))
	}
}

func (w *treeWriter) err() error { return failed("write", w.at.path, context.Cause(w.ctx)) }

func (w *treeWriter) Put(key string, content []byte) error {
	return w.send(key, int64(len(content)), func(out io.Writer) error {
		_, err := out.Write(content)
		return err
	})
}

// send has fill write a file's content to the store's buffers, and finishes the upload in the background.
func (w *treeWriter) send(key string, size int64, fill func(io.Writer) error) error {
	w.writing.RLock()
	defer w.writing.RUnlock()
	at := w.at.file(key)
	if w.ended {
		return failed("write", at.url, fs.ErrClosed)
	}
	w.fail(failed("write", at.url, store.CheckKey(key)))
	// A run that has lost its lock must not write into the tree of the run that took it.
	w.fail(w.store.lock.Load().Check())
	if w.ctx.Err() != nil || w.store.puts.Acquire(w.ctx, 1) != nil {
		return w.err()
	}
	out := w.store.newOutput(w.ctx, at, size)
	out.fail(fill(out))
	w.sending.Go(func() {
		defer w.store.puts.Release(1)
		defer out.drop()
		w.fail(w.upload(out))
	})
	w.files.Add(1)
	w.bytes.Add(size)
	return w.err()
}

func (w *treeWriter) upload(out *output) error {
	if err := out.flush(); err != nil {
		return err
	}
	// Let the request finish even if the tree has failed. An abandoned one could make the object after the clean-up.
	ctx, cancel := withGrace(w.ctx)
	defer cancel()
	return out.publish(ctx, false)
}

// flush ends the writing, and waits until all the files are in place.
func (w *treeWriter) flush() error {
	w.writing.Lock()
	defer w.writing.Unlock()
	w.ended = true
	w.sending.Wait()
	if w.unclosed.Load() > 0 {
		w.fail(errors.New("one of its files is still being written"))
	}
	return w.err()
}

// stop ends the writing, and gives up the files that have not been sent.
func (w *treeWriter) stop() {
	w.cancel(fs.ErrClosed)
	_ = w.flush() // nobody wants the files
}

func (w *treeWriter) Create(key string) (store.TreeFile, error) {
	w.fail(failed("write", w.at.url+key, store.CheckKey(key)))
	if err := w.err(); err != nil {
		return nil, err
	}
	w.unclosed.Add(1)
	return &spooledFile{writer: w, key: key, scratch: w.store.scratch.NewScratch()}, nil
}

// spooledFile waits in scratch space until it is closed, because an object must be sent in order.
type spooledFile struct {
	writer       *treeWriter
	key          string
	scratch      store.Scratch // nil once closed
	end, written int64
}

func (f *spooledFile) fail(err error) error {
	f.writer.fail(failed("write", f.writer.at.url+f.key, err))
	return f.writer.err()
}

func (f *spooledFile) WriteAt(p []byte, offset int64) (int, error) {
	if f.scratch == nil {
		return 0, failed("write", f.writer.at.url+f.key, fs.ErrClosed)
	}
	n, err := f.scratch.WriteAt(p, offset)
	if n > 0 {
		f.end = max(f.end, offset+int64(n))
		f.written += int64(n)
	}
	return n, f.fail(err)
}

func (f *spooledFile) Close() error {
	scratch := f.scratch
	if scratch == nil {
		return nil
	}
	f.scratch = nil
	defer f.writer.unclosed.Add(-1)
	defer scratch.Close() //nolint:errcheck // nobody wants its content
	if f.written < f.end {
		return f.fail(errors.New("some of its bytes were never written"))
	}
	return f.writer.send(f.key, f.end, func(out io.Writer) error {
		_, err := io.Copy(out, io.NewSectionReader(scratch, 0, f.end))
		return err
	})
}
