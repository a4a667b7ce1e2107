package arrow

import (
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/tables"
)

// smallBufferBytes is the size up to which a buffer costs less to inflate than to fetch with system calls of its own.
const smallBufferBytes = 4 << 10

// compressedBuffer is a compressed buffer of a batch.
type compressedBuffer struct {
	decoder              store.Codec // nil if the decoder would not fit the budget
	offset, stored, size int64
}

// inflate gives a reader of the buffer's inflated bytes. decoder must have been made by b.decoder.
func (b compressedBuffer) inflate(in io.ReaderAt, decoder store.Decoder) (io.Reader, error) {
	r := &inflater{decoder, b.offset, b.size}
	if b.decoder == nil {
		return nil, fmt.Errorf("the buffer at byte %d has a zstd window larger than the budget allows; raise memory", b.offset)
	}
	if err := decoder.Reset(io.NewSectionReader(in, b.offset, b.stored)); err != nil {
		return nil, r.explain(err)
	}
	return r, nil
}

// inflater reads one compressed buffer, and checks its length.
type inflater struct {
	decoder io.Reader
	offset  int64
	left    int64
}

func (r *inflater) Read(p []byte) (int, error) {
	if r.left == 0 {
		// Reading past the end is what makes a decoder compare its checksum.
		if n, err := io.ReadFull(r.decoder, make([]byte, 1)); n > 0 || !errors.Is(err, io.EOF) {
			return 0, r.explain(err)
		}
		return 0, io.EOF
	}
	n, err := r.decoder.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	if err != nil && (r.left > 0 || !errors.Is(err, io.EOF)) {
		return 0, r.explain(err)
	}
	return n, nil
}

// explain words a decoder's error for the user. A nil err means that the buffer was longer than declared.
func (r *inflater) explain(err error) error {
	switch {
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("the buffer at byte %d is damaged, or has a zstd frame with a larger window than its first", r.offset)
	case err == nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return tables.Damaged("the buffer at byte %d does not inflate to its declared size", r.offset)
	}
	return fmt.Errorf("inflating the buffer at byte %d: %w", r.offset, err)
}
