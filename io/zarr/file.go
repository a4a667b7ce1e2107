package zarr

import (
	"errors"
	"hash/crc32"
	"io"

	"github.com/tproc/tproc/internal/store"
)

// pendingBytes is the length up to which a file joins short writes.
const pendingBytes = 256 << 10

// file is a chunk or a shard that is being written from start to end. A small one takes a single Put.
type file struct {
	tree    store.TreeWriter
	key     string
	created store.TreeFile // nil until it is needed
	written int64
	pending []byte // what follows the written bytes
	// crc, if sums is set, is the checksum of the bytes since it was last zeroed.
	sums bool
	crc  uint32
}

func (f *file) size() int64 { return f.written + int64(len(f.pending)) }

func (f *file) Write(p []byte) (int, error) {
	if f.sums {
		f.crc = crc32.Update(f.crc, castagnoli(), p)
	}
	if len(f.pending)+len(p) > pendingBytes || len(p) == pendingBytes {
		if err := f.flush(); err != nil {
			return 0, err
		}
	}
	if len(p) >= pendingBytes/2 && len(f.pending) == 0 && f.created != nil {
		return len(p), f.send(p)
	}
	if len(f.pending)+len(p) > cap(f.pending) {
		f.pending = append(make([]byte, 0, min(2*(len(f.pending)+len(p)), pendingBytes)), f.pending...)
	}
	f.pending = append(f.pending, p...)
	return len(p), nil
}

func (f *file) send(p []byte) error {
	_, err := f.created.WriteAt(p, f.written)
	f.written += int64(len(p))
	return err
}

func (f *file) flush() (err error) {
	if f.created == nil {
		if f.created, err = f.tree.Create(f.key); err != nil {
			return err
		}
	}
	if len(f.pending) > 0 {
		err = f.send(f.pending)
		f.pending = f.pending[:0]
	}
	return err
}

// end gives the rest of the file, for a caller that writes it out of order and then adds to written.
func (f *file) end() (io.WriterAt, error) {
	err := f.flush()
	return io.NewOffsetWriter(f.created, f.written), err
}

// finish leaves no file if nothing was written.
func (f *file) finish() error {
	switch {
	case f.created != nil:
		return errors.Join(f.flush(), f.close())
	case len(f.pending) > 0:
		return f.tree.Put(f.key, f.pending)
	}
	return nil
}

func (f *file) close() error {
	created := f.created
	f.created = nil
	if created == nil {
		return nil
	}
	return created.Close()
}
