package formattest

import (
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/tproc/tproc/io/format"
)

// ReadAll gives a tensor's elements in C order, little-endian, after verifying its Check.
func ReadAll(t *format.Tensor) ([]byte, error) {
	if err := verify(t.Data); err != nil {
		return nil, err
	}
	data := make([]byte, t.Bytes())
	run := len(data)
	if t.Data.Strides != nil {
		run = t.Type.Size()
	}
	for at := 0; at < len(data); at += run {
		offset := t.Data.Offset
		if t.Data.Strides != nil {
			for axis, index := range t.Shape.Unravel(int64(at / run)) {
				offset += index * t.Data.Strides[axis]
			}
		}
		if n, err := t.Data.Source.ReadAt(data[at:at+run], offset); n < run {
			return nil, fmt.Errorf("tensor %q: read %d of %d bytes at %d: %w", t.Name, n, run, offset, err)
		}
	}
	if t.Data.Swap > 1 {
		for word := range slices.Chunk(data, t.Data.Swap) {
			slices.Reverse(word)
		}
	}
	return data, nil
}

func verify(data format.Data) error {
	check := data.Check
	if check == nil {
		return nil
	}
	sum := crc32.NewIEEE()
	if _, err := io.CopyN(sum, io.NewSectionReader(data.Source, check.Offset, check.Length), check.Length); err != nil {
		return err
	}
	if sum.Sum32() != check.CRC {
		return check.Mismatch
	}
	return nil
}
