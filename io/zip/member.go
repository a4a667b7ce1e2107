package zip

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// maxDeflateRatio is the most that deflate can shrink anything.
const maxDeflateRatio = 1032

// Member is an entry whose bytes have been found.
type Member struct {
	*Entry
	Start int64 // of its packed bytes in the archive

	source io.ReaderAt
}

// Member finds the bytes of the entry that has an index, or says why they cannot be read.
func (a *Archive) Member(index int) (Member, error) {
	e := &a.Entries[index]
	if err := e.checkReadable(); err != nil {
		return Member{}, err
	}
	limit := a.end
	if index+1 < len(a.Entries) {
		limit = min(limit, a.Entries[index+1].Offset)
	}
	start, err := e.locate(a.source, limit)
	return Member{Entry: e, Start: start, source: a.source}, err
}

// Prefetch says that Member will soon be asked for an entry.
func (a *Archive) Prefetch(index int) { format.Prefetch(a.source, a.Entries[index].Offset, localBytes) }

func (e *Entry) checkReadable() error {
	switch {
	case e.flags&flagEncrypted != 0:
		return errors.New("it is encrypted; unpack the archive first")
	case e.Method != Stored && e.Method != Deflated:
		return fmt.Errorf("zip compression method %d is neither stored nor deflate; unpack the archive first", e.Method)
	case e.Method == Stored && e.Size != e.PackedSize, e.Size/maxDeflateRatio > e.PackedSize:
		return fmt.Errorf("the archive is damaged: %d bytes cannot hold the %d declared", e.PackedSize, e.Size)
	}
	return nil
}

// locate gives the offset of the member's packed bytes, which must end by limit.
// Members that overlap could make a small file inflate without bound.
func (e *Entry) locate(source io.ReaderAt, limit int64) (int64, error) {
	errOverlap := errors.New("the archive is damaged: the member runs into what follows it")
	if e.Offset > limit-localBytes {
		return 0, errOverlap
	}
	local := make([]byte, localBytes)
	if err := format.ReadFull(source, local, e.Offset, "the zip header"); err != nil {
		return 0, err
	}
	if !bytes.HasPrefix(local, []byte(localSignature)) {
		return 0, errors.New("the archive is damaged: the member is not where the zip directory says")
	}
	start := e.Offset + localBytes + int64(le.Uint16(local[26:])) + int64(le.Uint16(local[28:]))
	if e.PackedSize > limit-start {
		return 0, errOverlap
	}
	return start, nil
}

func (m Member) packed() io.Reader { return io.NewSectionReader(m.source, m.Start, m.PackedSize) }

// Scan gives read the member's bytes from their start. It is for headers; Data is for elements.
func (m Member) Scan(pool *store.Pool, read func(io.Reader) error) error {
	if m.Method == Stored {
		return read(m.packed())
	}
	return pool.Decode(shortReads, func(decoder store.Decoder) error {
		if err := decoder.Reset(m.packed()); err != nil {
			return err
		}
		return read(decoder)
	})
}

// Data locates the member's bytes after the first skip. The Closer is nil unless they must be inflated.
func (m Member) Data(skip int64, options format.ReadOptions) (format.Data, io.Closer) {
	if m.Method == Stored {
		return format.Data{Source: m.source, Offset: m.Start + skip}, nil
	}
	return options.OpenChunks(format.Chunks{Frames: &deflatedMember{m, skip}})
}
