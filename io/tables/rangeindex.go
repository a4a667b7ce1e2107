package tables

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// rangeIndex is a pandas index of evenly spaced integers, which pandas describes and does not store.
// One with a name comes from set_index on a column of ids, so its values matter.
type rangeIndex struct {
	Name        string
	Start, Step int64
}

// rangeOf reads the description of a range index.
func rangeOf(index jsonText) (start, step int64, ok bool) {
	startText, stepText := index.get("start"), index.get("step")
	if startText == nil || stepText == nil {
		return 0, 0, false
	}
	start, startErr := strconv.ParseInt(string(startText), 10, 64)
	step, stepErr := strconv.ParseInt(string(stepText), 10, 64)
	return start, step, startErr == nil && stepErr == nil
}

// ReadAt gives the index's values as int64s.
func (r *rangeIndex) ReadAt(p []byte, offset int64) (int, error) {
	var word [8]byte
	for done := 0; done < len(p); {
		at := offset + int64(done)
		binary.LittleEndian.PutUint64(word[:], uint64(r.Start+at/8*r.Step))
		done += copy(p[done:], word[at%8:])
	}
	return len(p), nil
}

// tensor makes a column of the index.
func (r *rangeIndex) tensor(rows int64, namedOnly bool) *format.Tensor {
	native := blankColumn(math.MaxInt, false) // placed after the file's own columns, and not a fixed-shape tensor
	native.levels[0].Name = r.Name
	native.levels[0].Type = arrow.PrimitiveTypes.Int64
	native.element = tensor.Int64
	return &format.Tensor{
		Name: r.Name, Type: tensor.Int64, Shape: tensor.Shape{rows}, Native: native, Data: format.Data{Source: r},
		Column: &format.Column{Name: r.Name, Type: "int64", NamedOnly: namedOnly},
	}
}
