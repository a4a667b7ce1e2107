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
	"github.com/tproc/tproc/kernels/crc"
	"github.com/tproc/tproc/tensor"
)

// member is a tensor on its way into an archive.
type member struct {
	entry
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
		method = methodStored
	case "deflate":
		method = methodDeflated
	default:
		return nil, fmt.Errorf("npz has no compression %q; use deflate or none", options.Compression)
	}
	a, err := newArchive(file, method)
	if err != nil {
		return nil, err
	}
	if method == methodDeflated {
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
	if len(a.comment) > math.MaxUint16 || strings.Contains(string(a.comment), endSignature) {
		return nil, errors.New("the zip comment is too long, or holds a zip signature")
	}
	var total int64
	for i, t := range named {
		if a.members[i], err = newMember(t, method); err != nil {
			return nil, fmt.Errorf("tensor %.200q: %w", t.Name, err)
		}
		total += a.members[i].size
		if total > tensor.MaxBytes {
			return nil, format.ErrFileTooLarge
		}
	}
	return a, format.CheckCount(int64(len(named)))
}

func newMember(t quantrecord.Named, method uint16) (m member, err error) {
	m = member{entry: entry{name: t.Name + memberExtension, method: method}, tensor: t.Tensor}
	// Python cuts a name at its first NUL.
	if len(m.name) > math.MaxUint16 || !utf8.ValidString(m.name) || strings.ContainsRune(m.name, 0) {
		return m, errors.New("a name in an npz must be UTF-8 without NUL, and under 64 KiB; rename it")
	}
	if m.header, err = npy.Header(t.Tensor.Type, t.Tensor.Shape); err != nil {
		return m, err
	}
	m.size = int64(len(m.header)) + t.Tensor.Bytes()
	m.comment, err = noteOn(t.Tensor)
	return m, err
}

func (a *archive) storedLayout() *format.Layout {
	var end int64
	var records []byte
	for i := range a.members {
		m := &a.members[i]
		m.offset = end
		m.packedSize = m.size
		records = m.appendDescriptor(m.appendLocal(records[:0]))
		end += int64(len(records)) + m.size
	}
	write := func(ctx context.Context, out store.Output, data format.Filler) error {
		if out.Seekable() {
			return a.scatter(ctx, out, data, end)
		}
		return a.stream(ctx, out, data, end)
	}
	return &format.Layout{Size: end + int64(len(appendDirectory(nil, a.members, end, a.comment))), Scattered: true, Write: write}
}

// scatter fills all the tensors at once, and then the gaps between them.
func (a *archive) scatter(ctx context.Context, out io.WriterAt, data format.Filler, end int64) error {
	members := slices.Clone(a.members)
	targets := make([]format.Target, len(members))
	starts := make([]int64, len(members))
	var gap []byte
	for i := range members {
		m := &members[i]
		gap = m.appendLocal(gap[:0])
		starts[i] = m.offset + int64(len(gap)+len(m.header))
		targets[i] = format.Target{Tensor: m.tensor, To: format.Section(out, starts[i], m.tensor.Bytes()), CRC: &m.crc}
	}
	if err := data.Fill(ctx, targets); err != nil {
		return err
	}
	var at int64
	gap = gap[:0]
	for i := range members {
		m := &members[i]
		if _, err := out.WriteAt(append(m.appendLocal(gap), m.header...), at); err != nil {
			return err
		}
		m.crc = crc.Combine(crc32.ChecksumIEEE(m.header), m.crc, m.tensor.Bytes())
		at = starts[i] + m.tensor.Bytes()
		gap = m.appendDescriptor(gap[:0])
	}
	_, err := out.WriteAt(appendDirectory(gap, members, end, a.comment), at)
	return err
}

func (a *archive) stream(ctx context.Context, out io.Writer, data format.Filler, end int64) error {
	members := slices.Clone(a.members)
	var gap []byte
	for i := range members {
		m := &members[i]
		if _, err := out.Write(m.appendLocal(gap)); err != nil {
			return err
		}
		if err := m.stream(ctx, out, data); err != nil {
			return err
		}
		gap = m.appendDescriptor(gap[:0])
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
	m.crc = sum.Sum32()
	return err
}
