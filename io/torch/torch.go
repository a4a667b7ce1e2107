// Package torch reads the files of torch.save, and the checkpoints of torch.distributed.checkpoint, which are made of them.
//
// Such a file holds a pickle and storages. A storage is a flat array of bytes, and each tensor in the pickle is a strided
// view of one. Since PyTorch 1.6 they are the members of a zip archive; in the legacy form they follow one another.
package torch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/pickle"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/zip"
)

// Format can only be read. A .bin file is told by its content, since that extension stands for raw.
var Format = format.Format{
	Name: "torch", Extensions: []string{".pt", ".pth", ".ckpt"}, Indexed: true, Checkpoints: true,
	Sniff: sniff, Read: read, WrittenAs: &safetensors.Format,
}

func sniff(head []byte) bool { return isLegacy(head) || isPickleName(zip.FirstName(head)) }

// isTar recognizes the form that PyTorch wrote before the legacy one.
func isTar(head []byte) bool {
	const signatureAt = 257
	return len(head) > signatureAt && bytes.HasPrefix(head[signatureAt:], []byte("ustar"))
}

// saved is what one call of torch.save wrote.
type saved struct {
	pickle.Loaded
	storages
}

// storages finds the bytes of storages.
type storages interface {
	// prefetch says that open will soon be asked for a storage.
	prefetch(s *storage)
	// open gives the storage's bytes, and their CRC if it is known. The Closer is nil unless they must be inflated.
	open(s *storage) (format.Data, io.Closer, error)
}

func load(ctx context.Context, source io.ReaderAt, size int64, options format.ReadOptions) (*saved, error) {
	head := make([]byte, min(size, format.SniffBytes))
	if err := format.ReadFull(source, head, 0, "its first bytes"); err != nil {
		return nil, err
	}
	switch {
	case zip.Sniff(head):
		return loadArchive(ctx, source, size, options)
	case isLegacy(head):
		return loadLegacy(ctx, source, size, options)
	case isTar(head):
		return nil, errors.New("it is a tar archive, as the first versions of PyTorch wrote; " + loadAndSave)
	}
	return nil, errors.New("it does not start as the files of torch.save do")
}

const loadAndSave = "load it in Python, and save its state_dict with torch.save"

func read(ctx context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	if strings.HasSuffix(in.Name(), ChunksExtension) {
		return nil, fmt.Errorf("it holds parts of the tensors of a distributed checkpoint; name the folder that has its %s", MetadataName)
	}
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	var source io.ReaderAt = in
	if in.Piped() {
		source = rereadable{in}
	}
	options = options.WithDefaults()
	file, err := load(ctx, source, size, options)
	if err != nil {
		return nil, err
	}
	found, err := flatten(file.Value, options.Holding(file.Held))
	if err != nil {
		return nil, err
	}
	if len(found.tensors)+found.passed == 0 {
		return nil, errors.New("it holds no tensors")
	}
	result := newFile(found.others)
	var closers format.Closers
	if result.Tensors, err = file.locateAll(ctx, found.tensors, &closers); err != nil {
		return nil, err
	}
	if len(closers) > 0 {
		result.Close = closers.Close
	}
	return result, nil
}

// newFile gives a file without tensors, which has left out some other values.
func newFile(others []string) *format.File {
	// Transformers looks for this key in safetensors.
	file := &format.File{Metadata: []format.Pair{{Key: "format", Value: "pt"}}}
	if len(others) > 0 {
		file.Notice = "these values are not tensors, and are left out: " + errs.SomeOf(others)
	}
	return file
}

// rereadable hides that a source is a store.OnceReader, so that it keeps the bytes that several tensors may share.
type rereadable struct{ io.ReaderAt }

// locateAll finds the elements of some views.
func (s *saved) locateAll(ctx context.Context, views []namedView, closers *format.Closers) ([]*format.Tensor, error) {
	const ahead = 32 // requests that are on their way at once
	users := map[string]int{}
	for i, v := range views {
		users[v.storage.key]++
		if i < ahead {
			s.prefetch(v.storage)
		}
	}
	type storageAs struct {
		key   string
		dtype *dtype
		bytes int64
	}
	opened := map[storageAs]format.Data{}
	tensors := make([]*format.Tensor, len(views))
	for i, v := range views {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if i+ahead < len(views) {
			s.prefetch(views[i+ahead].storage)
		}
		key := storageAs{v.storage.key, v.storage.dtype, v.storage.bytes}
		data, isOpen := opened[key]
		if !isOpen {
			var closer io.Closer
			var err error
			if data, closer, err = s.open(v.storage); err != nil {
				return nil, &errs.Error{Tensor: v.name, Err: err}
			}
			closers.Add(closer)
			if closer != nil && (users[v.storage.key] > 1 || !v.fillsStorage()) {
				data.Source = rereadable{data.Source}
			}
			opened[key] = data
		}
		var err error
		if tensors[i], err = v.in(data); err != nil {
			return nil, &errs.Error{Tensor: v.name, Err: err}
		}
		tensors[i].Name = v.name
	}
	return tensors, nil
}
