package sidecar

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/io/npz"
)

const (
	version       = 1
	scaleName     = "scale"
	zeroPointName = "zero_point"
	// maxSpares is reached only if that many runs in a row are killed in the middle of a commit.
	maxSpares = 1000
)

// record is the JSON in the zip comment of a sidecar or a marker.
type record struct {
	Version int `json:"tproc.sidecar"`
	// Extension is Name.Extension. It tells whether w.quant.npz belongs to w.npy or to w.bin.
	Extension   string              `json:"extension"`
	Fingerprint fingerprint         `json:"crc32,omitempty"`
	Quant       *quantrecord.Record `json:"quantization,omitempty"`
	Marker      *marker             `json:"replacing,omitempty"`
}

// marker stands in for a sidecar during a commit. It says that the parameters are in one of the spares [0, Spares).
type marker struct {
	Spares int  `json:"spares"`
	Plain  bool `json:"or_plain"` // the file may also be unquantized data, which matches no spare
}

// fingerprint is a CRC-32 in hexadecimal. Its width is fixed, so that a sidecar's size is known before the codes are.
type fingerprint string

func fingerprintOf(crc uint32) fingerprint { return fingerprint(fmt.Sprintf("%08x", crc)) }

func (f fingerprint) crc() (uint32, error) {
	crc, err := strconv.ParseUint(string(f), 16, 32)
	return uint32(crc), err
}

// layout plans an npz of the record and the tensors.
func (r record) layout(name Name, tensors ...*format.Tensor) (*format.Layout, error) {
	r.Version = version
	r.Extension = name.Extension
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return npz.Format.Plan(&format.File{Tensors: tensors, Native: npz.Comment(text)}, format.WriteOptions{})
}

func parseRecord(native format.Native) (r record, err error) {
	comment, _ := native.(npz.Comment)
	var versioned struct {
		Version int `json:"tproc.sidecar"`
	}
	if json.Unmarshal([]byte(comment), &versioned) != nil || versioned.Version == 0 {
		return r, errors.New("it has no record of the codes that it belongs to")
	}
	if versioned.Version != version {
		return r, fmt.Errorf("it has version %d and this tproc reads version %d", versioned.Version, version)
	}
	if err := json.Unmarshal([]byte(comment), &r); err != nil {
		return record{}, fmt.Errorf("its record cannot be read: %w", format.ExplainJSON(err))
	}
	_, err = r.Fingerprint.crc()
	isSidecar := r.Marker == nil && r.Quant != nil && err == nil
	isMarker := r.Marker != nil && r.Marker.Spares >= 0 && r.Marker.Spares <= maxSpares
	if !isSidecar && !isMarker || r.Extension != filepath.Ext(r.Extension) {
		return record{}, errors.New("its record is damaged")
	}
	return r, nil
}

// found is an opened sidecar, marker or spare.
type found struct {
	record
	in   store.OpenInput
	file *format.File
	// unreadable, if set, says why the file is not a valid sidecar. The record is then zero.
	unreadable error
}

// find opens the sidecar, marker or spare at path, and returns nil if there is no such file. It fails only on an I/O
// error. Invalid content is reported in found.unreadable.
func find(ctx context.Context, st store.Store, path string, options format.ReadOptions) (*found, error) {
	in, err := st.Open(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	f := &found{in: in}
	watched := &watchedInput{Input: in}
	limits := format.ReadOptions{Scratch: options.Scratch, Pool: options.Pool, Memory: options.Memory}
	if f.file, err = npz.Format.Read(ctx, watched, limits); err == nil {
		f.record, err = parseRecord(f.file.Native)
	} else {
		err = cmp.Or(format.RefuseLFSPointer(watched), err)
	}
	if err != nil && (watched.failed.Load() || ctx.Err() != nil) {
		f.close()
		return nil, fmt.Errorf("sidecar %q: %w", path, err)
	}
	if err != nil {
		f.unreadable = fmt.Errorf("sidecar %q: %w; move it away to read the codes as plain data", path, err)
		return f, nil
	}
	for _, t := range f.file.Tensors {
		if t.Data.Source == io.ReaderAt(watched) {
			t.Data.Source = in
		}
		t.Data.Check.Mismatch = fmt.Errorf("sidecar %q: %w", path, t.Data.Check.Mismatch)
	}
	return f, nil
}

// close closes the file, and ignores errors because it was only read. The receiver may be nil.
func (f *found) close() {
	if f == nil {
		return
	}
	if f.file != nil && f.file.Close != nil {
		_ = f.file.Close()
	}
	_ = f.in.Close()
}

func (f *found) tensor(name string) *format.Tensor {
	for _, t := range f.file.Tensors {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// hasOtherExtension reports that the record was written for codes of another extension.
func (f *found) hasOtherExtension(name Name) bool {
	return f.unreadable == nil && !strings.EqualFold(f.Extension, name.Extension)
}

// otherOwner gives the path of the file that the sidecar belongs to, if that exists and is not the codes.
func (f *found) otherOwner(ctx context.Context, st store.Store, name Name) (string, error) {
	if !f.hasOtherExtension(name) {
		return "", nil
	}
	owner := name.Base + f.Extension
	if there, err := exists(ctx, st, owner); !there {
		return "", err
	}
	return owner, nil
}

func exists(ctx context.Context, st store.Store, path string) (bool, error) {
	entry, err := st.Stat(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && !entry.IsDir, err
}

// watchedInput records whether a read has failed, so that an I/O error can be told from invalid content.
type watchedInput struct {
	store.Input
	failed atomic.Bool
}

func (w *watchedInput) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.Input.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		w.failed.Store(true)
	}
	return n, err
}

func (w *watchedInput) Size() (int64, error) {
	size, err := w.Input.Size()
	if err != nil {
		w.failed.Store(true)
	}
	return size, err
}

// peek is find with a small memory budget, for a file that is named like a sidecar but could be anything.
func peek(ctx context.Context, st store.Store, path string) (*found, error) {
	return find(ctx, st, path, format.ReadOptions{Memory: 1 << 20})
}
