package arrow

import (
	"bytes"
	"slices"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

func TestTensorMessageKeepsItsStrides(t *testing.T) {
	file, data := formattest.Read(t, Tensor, formattest.Pipe(t, "-", fixture(t, "fortran.tensor")))
	want := formattest.Filler{{Type: tensor.Int16, Shape: tensor.Shape{2, 3, 4}}: counting[int16](24)}
	formattest.WantSame(t, file, data, fileOf(want), want)
}

func TestTensorMessageSurvives(t *testing.T) {
	for _, element := range tensor.Types() {
		for _, shape := range []tensor.Shape{{}, {0, 2}, {2, 3}} {
			x := &format.Tensor{Type: element, Shape: shape}
			data := formattest.Filler{x: counting[uint8](int(x.Bytes()))}
			layout, err := Tensor.Plan(fileOf(data), format.WriteOptions{})
			if tables.ArrowType(element) == nil || element == tensor.Bool {
				formattest.WantError(t, err, "cannot hold "+element.String())
				continue
			}
			written := formattest.Write(t, must.Get(layout, err), data)
			if !bytes.HasSuffix(written, data[x]) || (len(written)-len(data[x]))%64 != 0 {
				t.Errorf("%v %v: the data is not aligned at the end", element, shape)
			}
			got, gotData := open(t, "out", written, formattest.Options())
			formattest.WantSame(t, got, gotData, fileOf(data), data)
		}
	}
}

func TestAxisNamesFollowTheirAxes(t *testing.T) {
	if got := (axisNames{"y", "x"}).MoveAxes([]int{1, 0}).(axisNames); !slices.Equal(got, axisNames{"x", "y"}) {
		t.Errorf("a Tensor message gets the names %q", got)
	}
}
