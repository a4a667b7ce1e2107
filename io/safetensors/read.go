package safetensors

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
)

const headerName = "the safetensors header"

func read(_ context.Context, in store.Input, options format.ReadOptions) (_ *format.File, err error) {
	size := int64(-1)
	if !in.Piped() {
		if size, err = in.Size(); err != nil {
			return nil, err
		}
	}
	header, err := readHeader(in, size, options)
	if err != nil {
		return nil, err
	}
	file, err := parseHeader(header, options)
	if err != nil {
		return nil, err
	}
	if err := locate(file.Tensors, in, lengthBytes+int64(len(header)), size); err != nil {
		return nil, err
	}
	if err := restoreQuantization(file, options); err != nil {
		return nil, err
	}
	return file, nil
}

func readHeader(in store.Input, size int64, options format.ReadOptions) ([]byte, error) {
	var field [lengthBytes]byte
	if err := format.ReadFull(in, field[:], 0, headerName); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(field[:])
	switch {
	case string(field[:]) == "version ":
		return nil, fmt.Errorf("this is a Git LFS pointer, not the tensors; fetch them with %q", "git lfs pull")
	case length > maxHeaderBytes:
		return nil, fmt.Errorf("not a safetensors file, or its header of %d bytes is past the limit of 100 MB", length)
	case size >= 0 && int64(length) > size-lengthBytes:
		return nil, fmt.Errorf("the file is cut short inside %s", headerName)
	}
	if err := options.Afford(headerCopies*int64(length), headerName); err != nil {
		return nil, err
	}
	header := make([]byte, length)
	if err := format.ReadFull(in, header, lengthBytes, headerName); err != nil {
		return nil, err
	}
	// Counting the tensors is far quicker than parsing them, so a header with too many is refused early.
	return header, affordEntries(header, int64(bytes.Count(header, []byte(`"data_offsets"`))), options)
}

// locate sorts the tensors by offset, and checks that they cover the data exactly. The size is -1 on a pipe.
func locate(tensors []*format.Tensor, in store.Input, start, size int64) error {
	slices.SortStableFunc(tensors, func(a, b *format.Tensor) int {
		return cmp.Or(cmp.Compare(a.Data.Offset, b.Data.Offset), cmp.Compare(a.Bytes(), b.Bytes()))
	})
	end := int64(0)
	for _, t := range tensors {
		if t.Data.Offset != end {
			return fmt.Errorf("tensor %q starts at byte %d of the data, not %d: tensors may neither overlap nor leave gaps",
				t.Name, t.Data.Offset, end)
		}
		end += t.Bytes()
		if size >= 0 && start+end > size {
			return fmt.Errorf("the file is cut short: tensor %q ends at byte %d, and the file at %d", t.Name, start+end, size)
		}
	}
	if size > start+end {
		return fmt.Errorf("the file has %d bytes after its last tensor", size-start-end)
	}
	source := format.EndingAt(in, start+end)
	for _, t := range tensors {
		t.Data = format.Data{Source: source, Offset: start + t.Data.Offset}
	}
	return nil
}

func restoreQuantization(file *format.File, options format.ReadOptions) (err error) {
	at := slices.IndexFunc(file.Metadata, func(pair format.Pair) bool { return pair.Key == quantrecord.Key })
	if at < 0 {
		return nil
	}
	var records map[string]quantrecord.Record
	if err := json.Unmarshal([]byte(file.Metadata[at].Value), &records); err != nil {
		return fmt.Errorf("the quantization record cannot be read: %w", format.ExplainJSON(err))
	}
	file.Metadata = slices.Delete(file.Metadata, at, at+1)
	file.Tensors, err = quantrecord.Restore(file.Tensors, records, options.Takes)
	return err
}
