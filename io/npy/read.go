package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	// maxHeaderBytes allows a structured dtype of about 50,000 fields. By default np.load stops at 10,000 bytes.
	maxHeaderBytes = 1 << 20
	// usualHeaderBytes is the length of nearly every header, so that one read is enough.
	usualHeaderBytes = 128
)

// ReadTensor reads the header of the .npy file in source, and describes its array. The size is the file's, or -1 if
// that is unknown. The caller must check for bytes after the data.
func ReadTensor(source io.ReaderAt, size int64) (*format.Tensor, error) {
	text, offset, err := readHeader(source)
	if err != nil {
		return nil, err
	}
	h, err := parseHeader(text)
	if err != nil {
		return nil, err
	}
	need, err := h.shape.Bytes(h.element.Type)
	if err != nil {
		return nil, err
	}
	if size >= 0 && size-offset < need {
		return nil, fmt.Errorf("the file is cut short: %v of shape %v needs %d bytes of data, and it has %d",
			h.element.Type, h.shape, need, size-offset)
	}
	data := format.Data{Source: source, Offset: offset, Swap: h.element.swap}
	if h.fortran && need > 0 {
		data.Strides = fortranStrides(h.shape, h.element.Size())
	}
	return &format.Tensor{Type: h.element.Type, Shape: h.shape, Data: data}, nil
}

// readHeader gives the header's text in UTF-8, and the offset of the data.
func readHeader(source io.ReaderAt) (text string, end int64, err error) {
	head := make([]byte, usualHeaderBytes)
	n, err := source.ReadAt(head, 0)
	if n < len(head) && !errors.Is(err, io.EOF) {
		return "", 0, err
	}
	known := min(n, len(magic))
	switch {
	case n == 0:
		return "", 0, errors.New("the file is empty")
	case string(head[:known]) != magic[:known]:
		return "", 0, errors.New(`not an npy file: it does not start with \x93NUMPY`)
	case n < 12:
		return "", 0, errors.New("the file is cut short inside the npy header")
	}
	major, minor := head[6], head[7]
	if major < 1 || major > 3 || minor != 0 {
		return "", 0, fmt.Errorf("npy version %d.%d is unknown; tproc reads 1.0, 2.0 and 3.0", major, minor)
	}
	start, length := int64(10), int64(binary.LittleEndian.Uint16(head[8:]))
	if major > 1 {
		start, length = 12, int64(binary.LittleEndian.Uint32(head[8:]))
	}
	if length > maxHeaderBytes {
		return "", 0, fmt.Errorf("the npy header of %d bytes is past the limit of 1 MiB", length)
	}
	if end = start + length; end > int64(n) {
		head = append(head[:n], make([]byte, end-int64(n))...)
		if err := format.ReadFull(source, head[n:], int64(n), "the npy header"); err != nil {
			return "", 0, err
		}
	}
	if major < 3 {
		return fromLatin1(head[start:end]), end, nil
	}
	if !utf8.Valid(head[start:end]) {
		return "", 0, errors.New("the npy header is not UTF-8")
	}
	return string(head[start:end]), end, nil
}

func fromLatin1(encoded []byte) string {
	text := make([]byte, 0, usualHeaderBytes)
	for _, b := range encoded {
		text = utf8.AppendRune(text, rune(b))
	}
	return string(text)
}

// fortranStrides returns the byte strides of a Fortran-order array, or nil if its layout is the same as C order.
func fortranStrides(shape tensor.Shape, size int) []int64 {
	strides := make([]int64, len(shape))
	step := int64(size)
	longAxes := 0
	for axis, extent := range shape {
		strides[axis] = step
		step *= extent
		if extent > 1 {
			longAxes++
		}
	}
	if longAxes < 2 {
		return nil
	}
	return strides
}
