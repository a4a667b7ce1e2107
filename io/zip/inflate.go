package zip

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/flate"

	"github.com/tproc/tproc/internal/store"
)

// deflateCodec is the store.Codec of members. Its value is how much a decoder reads at a time.
type deflateCodec int64

const (
	shortReads deflateCodec = 4 << 10 // for headers and small members
	longReads  deflateCodec = 128 << 10
)

func (c deflateCodec) Memory() int64 {
	const windowAndTables = 80 << 10
	return windowAndTables + int64(c)
}

func (c deflateCodec) NewDecoder() (store.Decoder, error) {
	return &inflater{bufio.NewReaderSize(nil, int(c)), flate.NewReader(nil)}, nil
}

type inflater struct {
	source *bufio.Reader
	flate  io.Reader
}

var errDamaged = errors.New("the compressed data is damaged")

func (r *inflater) Reset(source io.Reader) error {
	r.source.Reset(source)
	return r.flate.(flate.Resetter).Reset(r.source, nil)
}

func (r *inflater) Read(p []byte) (int, error) {
	n, err := r.flate.Read(p)
	if _, corrupt := errors.AsType[flate.CorruptInputError](err); corrupt || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errDamaged
	}
	return n, err
}

// deflatedMember is the elements of a member, as store.Frames of one frame.
type deflatedMember struct {
	Member
	header int64 // the inflated bytes before the elements
}

func (*deflatedMember) Len() int { return 1 }

func (m *deflatedMember) Frame(int) (store.Codec, int64) {
	if m.PackedSize <= int64(shortReads) {
		return shortReads, m.Size - m.header
	}
	return longReads, m.Size - m.header
}

func (m *deflatedMember) Open(_ int, decoder store.Decoder) (io.Reader, error) {
	if err := decoder.Reset(m.packed()); err != nil {
		return nil, err
	}
	r := memberReader{decoder, m.Name}
	_, err := io.CopyN(io.Discard, r, m.header)
	return r, err
}

// memberReader names the member whose data is damaged.
type memberReader struct {
	decoder io.Reader
	name    string
}

func (r memberReader) Read(p []byte) (int, error) {
	n, err := r.decoder.Read(p)
	if err == errDamaged {
		err = fmt.Errorf("member %q: %w", r.name, err)
	}
	return n, err
}
