package format

import (
	"errors"
	"io"
	"slices"

	"github.com/tproc/tproc/kernels/crc"
	"github.com/tproc/tproc/tensor"
)

// Join gives the tensor that stored parts make when they lie side by side along an axis, as in np.concatenate.
// They must be little-endian and not empty, and agree in their type and other extents. Mismatch is for Check.Mismatch.
func Join(parts []*Tensor, axis int, mismatch error) *Tensor {
	whole := &Tensor{Type: parts[0].Type, Shape: parts[0].Shape.Clone()}
	ends := make([]int64, len(parts))
	whole.Shape[axis] = 0
	for i, part := range parts {
		whole.Shape[axis] += part.Shape[axis]
		ends[i] = whole.Shape[axis]
	}
	isScattered := func(part *Tensor) bool {
		_, isJoined := part.Data.Source.(*Joined)
		return isJoined || part.Data.Strides != nil
	}
	if whole.Shape[:axis].Count() == 1 && !slices.ContainsFunc(parts, isScattered) {
		whole.Data = endToEnd(parts, mismatch)
	} else {
		whole.Data.Source = &Joined{Type: whole.Type, Shape: whole.Shape, Axis: axis, Parts: parts, ends: ends}
	}
	return whole
}

// endToEnd locates parts whose bytes simply follow one another. They get one CRC, which a pass can verify as it reads.
func endToEnd(parts []*Tensor, mismatch error) Data {
	segments := &Segments{}
	check := &Check{Mismatch: mismatch}
	isChecked := true
	for _, part := range parts {
		segments.Add(Segment{From: part.Data.Source, Offset: part.Data.Offset, Length: part.Bytes()})
		own := part.Data.Check
		isChecked = isChecked && own != nil && own.Offset == part.Data.Offset && own.Length == part.Bytes()
		if isChecked {
			check.CRC = crc.Combine(check.CRC, own.CRC, own.Length)
		}
	}
	if !isChecked {
		return Data{Source: segments}
	}
	check.Length = segments.Size()
	return Data{Source: segments, Check: check}
}

// Joined is the Data.Source of a tensor whose parts interleave in C order. The engine reads whole boxes of the Parts.
type Joined struct {
	Type  tensor.Type
	Shape tensor.Shape
	Axis  int
	Parts []*Tensor

	ends []int64 // where each part ends along the axis
}

// ReadAt reads the tensor's bytes in C order, for callers that know nothing of parts. It takes one run of one part at a time.
func (j *Joined) ReadAt(p []byte, offset int64) (done int, err error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	step := j.Shape[j.Axis+1:].Count() * int64(j.Type.Size()) // from one index along the axis to the next
	line := j.Shape[j.Axis] * step
	for done < len(p) {
		at := offset + int64(done)
		if at >= j.Shape.Count()*int64(j.Type.Size()) {
			return done, io.EOF
		}
		i, _ := slices.BinarySearch(j.ends, at%line/step+1)
		part := j.Parts[i]
		partLine := part.Shape[j.Axis] * step
		left := j.ends[i]*step - at%line
		n, err := part.readRun(p[done:done+int(min(left, int64(len(p)-done)))], (at/line+1)*partLine-left)
		if err != nil {
			return done, err
		}
		done += n
	}
	return done, nil
}

// readRun reads from an offset in the tensor's C order, until p is full or the bytes stop being contiguous.
func (t *Tensor) readRun(p []byte, offset int64) (int, error) {
	at := t.Data.Offset + offset
	if t.Data.Strides != nil {
		size := int64(t.Type.Size())
		at = t.Data.Offset + offset%size
		for axis, index := range t.Shape.Unravel(offset / size) {
			at += index * t.Data.Strides[axis]
		}
		p = p[:min(int64(len(p)), size-offset%size)]
	}
	return len(p), ReadFull(t.Data.Source, p, at, "a tensor")
}
