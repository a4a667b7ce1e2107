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
	"github.com/tproc/tproc/io/zip"
	"github.com/tproc/tproc/kernels/crc"
	"github.com/tproc/tproc/tensor"
)

// reader holds one archive while it is described.
type reader struct {
	archive *zip.Archive
	options format.ReadOptions
	held    int64          // bytes taken by the names of element types, which can be long for structured dtypes
	streams format.Closers // of the deflated members
}

func read(ctx context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	archive, err := zip.Read(in, size, options)
	if err != nil {
		return nil, err
	}
	entries := archive.Entries
	notes, records, err := readNotes(entries, options)
	if err != nil {
		return nil, err
	}
	r := &reader{archive: archive, options: options.WithDefaults()}
	file := &format.File{}
	for i := range entries {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e := &entries[i]
		if !needed(e, records, options) {
			continue
		}
		t, err := r.readMember(i)
		if errors.Is(err, npy.ErrPickle) && len(entries) > 1 {
			err = fmt.Errorf("%w, or pick the other members with --tensors", err)
		}
		if err != nil {
			return nil, fmt.Errorf("member %q: %w", e.Name, err)
		}
		if isFloat8(notes[i].Type) && t.Type == tensor.Opaque("|V1", 1) {
			t.Type = notes[i].Type
		}
		file.Tensors = append(file.Tensors, t)
	}
	if file.Tensors, err = quantrecord.Restore(file.Tensors, records, options.Takes); err != nil {
		return nil, err
	}
	if archive.Comment != "" {
		file.Native = Comment(archive.Comment)
	}
	if len(r.streams) > 0 {
		file.Close = r.streams.Close
	}
	return file, nil
}

func tensorName(e *zip.Entry) string { return strings.TrimSuffix(e.Name, memberExtension) }

// readNotes gives each entry's note, and the quantization records by name. It refuses a name that is used twice.
func readNotes(entries []zip.Entry, options format.ReadOptions) (notes []note, records map[string]quantrecord.Record, err error) {
	notes = make([]note, len(entries))
	records = map[string]quantrecord.Record{}
	seen := make(map[string]bool, len(entries))
	for i := range entries {
		name := tensorName(&entries[i])
		if seen[name] && options.Takes(name) {
			return nil, nil, fmt.Errorf("two members are named %q", name)
		}
		seen[name] = true
		if notes[i], err = parseNote(entries[i].Comment); err != nil {
			return nil, nil, fmt.Errorf("member %q: %w", entries[i].Name, err)
		}
		if notes[i].Quant != nil {
			records[name] = *notes[i].Quant
		}
	}
	return notes, records, nil
}

// needed reports whether a member is a tensor to take, or a parameter of one.
func needed(e *zip.Entry, records map[string]quantrecord.Record, options format.ReadOptions) bool {
	name := tensorName(e)
	if codes, isParameter := quantrecord.Owner(name, records); isParameter {
		name = codes
	}
	return !strings.HasSuffix(e.Name, "/") && options.Takes(name)
}

func (r *reader) readMember(index int) (t *format.Tensor, err error) {
	if strings.HasSuffix(r.archive.Entries[index].Name, ".pkl") {
		return nil, errors.New("it is a pickle, as in a PyTorch checkpoint; read that as format torch, or pick the other members with --tensors")
	}
	e, err := r.archive.Member(index)
	if err != nil {
		return nil, err
	}
	var header []byte
	err = e.Scan(r.options.Pool, func(member io.Reader) (err error) {
		t, header, err = parseHeader(e.Entry, member)
		return err
	})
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
	check := &format.Check{Length: e.Size - skip, Mismatch: zip.ChecksumError(e.Name)}
	check.CRC = crc.Combine(crc32.ChecksumIEEE(header), e.CRC, check.Length)
	data, closer := e.Data(skip, r.options)
	r.streams.Add(closer)
	check.Offset = data.Offset
	t.Name = tensorName(e.Entry)
	t.Data.Source = data.Source
	t.Data.Offset = data.Offset
	t.Data.Check = check
	return t, nil
}

func parseHeader(e *zip.Entry, member io.Reader) (*format.Tensor, []byte, error) {
	start := &prefix{source: member}
	t, err := npy.ReadTensor(start, e.Size)
	if err != nil {
		return nil, nil, err
	}
	if extra := e.Size - t.Data.Offset - t.Bytes(); extra > 0 {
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
