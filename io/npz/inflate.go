package npz

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
)

const (
	headerReadBytes = 4 << 10
	dataReadBytes   = 128 << 10
)

// windows holds decompressors, which are dear to make for each of many small members.
var windows = sync.Pool{New: func() any { return flate.NewReader(nil) }}

// inflater reads a deflated member from its start.
type inflater struct {
	flate   io.Reader
	context string // what an error starts with
}

func newInflater(packed *io.SectionReader, readBytes int64) *inflater {
	source := bufio.NewReaderSize(io.NewSectionReader(packed, 0, packed.Size()), int(min(readBytes, packed.Size())))
	decompressor := windows.Get().(io.Reader)
	_ = decompressor.(flate.Resetter).Reset(source, nil) // it cannot fail
	return &inflater{flate: decompressor}
}

// openPast inflates a member, and passes over its first bytes.
func openPast(skip int64, packed *io.SectionReader, name string) (io.ReadCloser, error) {
	r := newInflater(packed, dataReadBytes)
	r.context = fmt.Sprintf("member %q: ", name)
	if _, err := io.CopyN(io.Discard, r, skip); err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

func (r *inflater) Read(p []byte) (int, error) {
	n, err := r.flate.Read(p)
	if _, corrupt := errors.AsType[flate.CorruptInputError](err); corrupt || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New(r.context + "the compressed data is damaged")
	}
	return n, err
}

func (r *inflater) Close() error {
	r.release()
	return nil
}

func (r *inflater) release() {
	if r.flate != nil {
		windows.Put(r.flate)
		r.flate = nil
	}
}
