package npz

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/kernels/crc"
	"github.com/tproc/tproc/tensor"
)

// maxDeflateRatio is the most that deflate can shrink anything.
const maxDeflateRatio = 1032

// reader holds one archive while it is described.
type reader struct {
	in      store.Input
	options format.ReadOptions
	held    int64       // bytes taken by the names of element types, which can be long for structured dtypes
	streams []io.Closer // of the deflated members
}

func read(ctx context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	entries, d, err := readEntries(in, size, options)
	if err != nil {
		return nil, err
	}
	notes, records, err := readNotes(entries, options)
	if err != nil {
		return nil, err
	}
	r := &reader{in: in, options: options.WithDefaults()}
	file := &format.File{}
	for i := range entries {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e := &entries[i]
		limit := int64(d.offset)
		if !needed(e, records, options) {
			continue
		}
		if i+1 < len(entries) {
			limit = min(limit, entries[i+1].offset)
		}
		t, err := r.readMember(e, limit)
		if errors.Is(err, npy.ErrPickle) && len(entries) > 1 {
			err = fmt.Errorf("%w, or pick the other members with --tensors", err)
		}
		if err != nil {
			return nil, fmt.Errorf("member %q: %w", e.name, err)
		}
		if isFloat8(notes[i].Type) && t.Type == tensor.Opaque("|V1", 1) {
			t.Type = notes[i].Type
		}
		file.Tensors = append(file.Tensors, t)
	}
	if file.Tensors, err = quantrecord.Restore(file.Tensors, records, options.Takes); err != nil {
		return nil, err
	}
	if d.comment != "" {
		file.Native = Comment(d.comment)
	}
	if len(r.streams) > 0 {
		file.Close = r.close
	}
	return file, nil
}

func (e *entry) tensorName() string { return strings.TrimSuffix(e.name, memberExtension) }

// readNotes gives each entry's note, and the quantization records by name. It refuses a name that is used twice.
func readNotes(entries []entry, options format.ReadOptions) (notes []note, records map[string]quantrecord.Record, err error) {
	notes = make([]note, len(entries))
	records = map[string]quantrecord.Record{}
	seen := make(map[string]bool, len(entries))
	for i := range entries {
		name := entries[i].tensorName()
		if seen[name] && options.Takes(name) {
			return nil, nil, fmt.Errorf("two members are named %q", name)
		}
		seen[name] = true
		if notes[i], err = parseNote(entries[i].comment); err != nil {
			return nil, nil, fmt.Errorf("member %q: %w", entries[i].name, err)
		}
		if notes[i].Quant != nil {
			records[name] = *notes[i].Quant
		}
	}
	return notes, records, nil
}

// needed reports whether a member is a tensor to take, or a parameter of one.
func needed(e *entry, records map[string]quantrecord.Record, options format.ReadOptions) bool {
	name := e.tensorName()
	if codes, isParameter := quantrecord.Owner(name, records); isParameter {
		name = codes
	}
	return !strings.HasSuffix(e.name, "/") && options.Takes(name)
}

func (r *reader) readMember(e *entry, limit int64) (*format.Tensor, error) {
	if err := e.checkReadable(); err != nil {
		return nil, err
	}
	start, err := e.locate(r.in, limit)
	if err != nil {
		return nil, err
	}
	packed := io.NewSectionReader(r.in, start, e.packedSize)
	t, header, err := r.readHeader(e, packed)
	if err != nil {
		return nil, err
	}
	r.held += int64(len(t.Type.String()))
	if err := r.options.Afford(2*r.held, "the members' headers"); err != nil {
		return nil, err
	}
	// The zip CRC covers the npy header too. Taking the header's share out lets a run verify just the elements, as it
	// reads them.
	skip := int64(len(header))
	check := &format.Check{Length: e.size - skip, Mismatch: checksumError(e.name)}
	check.CRC = crc.Combine(crc32.ChecksumIEEE(header), e.crc, check.Length)
	t.Name = e.tensorName()
	t.Data.Check = check
	if e.method == methodStored {
		t.Data.Source = r.in
		t.Data.Offset = start + skip
		check.Offset = start + skip
		return t, nil
	}
	member := &deflatedMember{name: e.name, packed: packed, header: skip, length: check.Length}
	data, closer := r.options.OpenChunks(format.Chunks{Frames: member})
	r.streams = append(r.streams, closer)
	t.Data.Source, t.Data.Offset = data.Source, data.Offset
	return t, nil
}

func (e *entry) checkReadable() error {
	switch {
	case strings.HasSuffix(e.name, ".pkl"):
		return errors.New("it is a pickle, as in a PyTorch checkpoint, and tproc never runs those; save the tensors as safetensors")
	case e.flags&flagEncrypted != 0:
		return errors.New("it is encrypted; unpack the archive first")
	case e.method != methodStored && e.method != methodDeflated:
		return fmt.Errorf("zip compression method %d is neither stored nor deflate; unpack the archive first", e.method)
	case e.method == methodStored && e.size != e.packedSize, e.size/maxDeflateRatio > e.packedSize:
		return fmt.Errorf("the archive is damaged: %d bytes cannot hold the %d declared", e.packedSize, e.size)
	}
	return nil
}

// readHeader describes a member, and gives the bytes that come before its elements.
func (r *reader) readHeader(e *entry, packed *io.SectionReader) (t *format.Tensor, header []byte, err error) {
	if e.method == methodStored {
		return parseHeader(e, fromStart(packed))
	}
	err = r.options.Pool.Decode(shortReads, func(decoder store.Decoder) error {
		if err := decoder.Reset(fromStart(packed)); err != nil {
			return err
		}
		t, header, err = parseHeader(e, decoder)
		return err
	})
	return t, header, err
}

func parseHeader(e *entry, member io.Reader) (*format.Tensor, []byte, error) {
	start := &prefix{source: member}
	t, err := npy.ReadTensor(start, e.size)
	if err != nil {
		return nil, nil, err
	}
	if extra := e.size - t.Data.Offset - t.Bytes(); extra > 0 {
		return nil, nil, fmt.Errorf("%d bytes follow its array; unpack the archive, and read the member as an npy file", extra)
	}
	return t, start.read[:t.Data.Offset], nil
}

// prefix gives random access to the start of a stream by keeping all that it has read.
type prefix struct {
	source io.Reader
	read   []byte
}

func (s *prefix) ReadAt(p []byte, offset int64) (int, error) {
	var err error
	if missing := offset + int64(len(p)) - int64(len(s.read)); missing > 0 {
		more := make([]byte, missing)
		var n int
		n, err = io.ReadFull(s.source, more)
		s.read = append(s.read, more[:n]...)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return copy(p, s.read[min(offset, int64(len(s.read))):]), err
}

func (r *reader) close() error {
	var failures []error
	for _, stream := range r.streams {
		failures = append(failures, stream.Close())
	}
	return errors.Join(failures...)
}

// checksumError is the name of a member whose bytes do not have their CRC.
type checksumError string

func (name checksumError) Error() string {
	return fmt.Sprintf("member %q is damaged: its bytes do not have the CRC-32 that the archive records", string(name))
}
