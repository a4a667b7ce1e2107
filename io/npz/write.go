package npz

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/io/zip"
	"github.com/tproc/tproc/kernels/crc"
	"github.com/tproc/tproc/tensor"
)

// member is a tensor on its way into an archive.
type member struct {
	zip.Entry
	header []byte // of the npy file
	tensor *format.Tensor
}

// archive is a planned output. A write works on a copy of the members, so that it can be repeated.
type archive struct {
	members []member
	comment Comment
}

func plan(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	var method uint16
	switch options.Compression {
	case "", "none":
		method = zip.Stored
	case "deflate":
		method = zip.Deflated
	default:
		return nil, fmt.Errorf("npz has no compression %q; use deflate or none", options.Compression)
	}
	a, err := newArchive(file, method)
	if err != nil {
		return nil, err
	}
	if method == zip.Deflated {
		return a.deflatedLayout(options.Memory), nil
	}
	return a.storedLayout(), nil
}

func newArchive(file *format.File, method uint16) (*archive, error) {
	named, err := quantrecord.Flatten(file.Tensors)
	if err != nil {
		return nil, err
	}
	a := &archive{members: make([]member, len(named))}
	a.comment, _ = file.Native.(Comment)
	if err := zip.CheckComment(string(a.comment)); err != nil {
		return nil, err
	}
	var total int64
	for i, t := range named {
		if a.members[i], err = newMember(t, method); err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", t.Name, err)
		}
		total += a.members[i].Size
		if total > tensor.MaxBytes {
			return nil, format.ErrFileTooLarge
		}
	}
	return a, format.CheckCount(int64(len(named)))
}

func newMember(t quantrecord.Named, method uint16) (m member, err error) {
	m = member{Entry: zip.Entry{Name: t.Name + memberExtension, Method: method}, tensor: t.Tensor}
	// Python cuts a name at its first NUL.
	if len(m.Name) > math.MaxUint16 || !utf8.ValidString(m.Name) || strings.ContainsRune(m.Name, 0) {
		return m, errors.New("a name in an npz must be UTF-8 without NUL, and under 64 KiB; rename it")
	}
	if m.header, err = npy.Header(t.Tensor.Type, t.Tensor.Shape); err != nil {
		return m, err
	}
	m.Size = int64(len(m.header)) + t.Tensor.Bytes()
	m.Comment, err = noteOn(t.Tensor)
	return m, err
}

func (a *archive) storedLayout() *format.Layout {
	var end int64
	var records []byte
	for i := range a.members {
		m := &a.members[i]
		m.Offset = end
		m.PackedSize = m.Size
		records = m.AppendDescriptor(m.AppendLocal(records[:0]))
		end += int64(len(records)) + m.Size
	}
	write := func(ctx context.Context, out store.Output, data format.Filler) error {
		if out.Seekable() {
			return a.scatter(ctx, out, data, end)
		}
		return a.stream(ctx, out, data, end)
	}
	return &format.Layout{Size: end + int64(len(appendDirectory(nil, a.members, end, a.comment))), Scattered: true, Write: write}
}

func appendDirectory(b []byte, members []member, offset int64, comment Comment) []byte {
	entries := make([]*zip.Entry, len(members))
	for i := range members {
		entries[i] = &members[i].Entry
	}
	return zip.AppendDirectory(b, entries, offset, string(comment))
}

// scatter fills all the tensors at once, and then the gaps between them.
func (a *archive) scatter(ctx context.Context, out io.WriterAt, data format.Filler, end int64) error {
	members := slices.Clone(a.members)
	targets := make([]format.Target, len(members))
	starts := make([]int64, len(members))
	var gap []byte
	for i := range members {
		m := &members[i]
		gap = m.AppendLocal(gap[:0])
		starts[i] = m.Offset + int64(len(gap)+len(m.header))
		targets[i] = format.Target{Tensor: m.tensor, To: format.Section(out, starts[i], m.tensor.Bytes()), CRC: &m.CRC}
	}
	if err := data.Fill(ctx, targets); err != nil {
		return err
	}
	var at int64
	gap = gap[:0]
	for i := range members {
		m := &members[i]
		if _, err := out.WriteAt(append(m.AppendLocal(gap), m.header...), at); err != nil {
			return err
		}
		m.CRC = crc.Combine(crc32.ChecksumIEEE(m.header), m.CRC, m.tensor.Bytes())
		at = starts[i] + m.tensor.Bytes()
		gap = m.AppendDescriptor(gap[:0])
	}
	_, err := out.WriteAt(appendDirectory(gap, members, end, a.comment), at)
	return err
}

func (a *archive) stream(ctx context.Context, out io.Writer, data format.Filler, end int64) error {
	members := slices.Clone(a.members)
	var gap []byte
	for i := range members {
		m := &members[i]
		if _, err := out.Write(m.AppendLocal(gap)); err != nil {
			return err
		}
		if err := m.stream(ctx, out, data); err != nil {
			return err
		}
		gap = m.AppendDescriptor(gap[:0])
	}
	_, err := out.Write(appendDirectory(gap, members, end, a.comment))
	return err
}

// stream writes the member's npy file, and sets its CRC.
func (m *member) stream(ctx context.Context, out io.Writer, data format.Filler) error {
	sum := crc32.NewIEEE()
	out = io.MultiWriter(sum, out)
	if _, err := out.Write(m.header); err != nil {
		return err
	}
	err := data.Stream(ctx, m.tensor, out)
	m.CRC = sum.Sum32()
	return err
}
