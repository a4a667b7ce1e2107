package stages_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func nested(shape tensor.Shape, values ...float64) stages.Parameter {
	return stages.Parameter{Values: values, Shape: shape}
}

func TestMeanAndStdBroadcastAsInNumPy(t *testing.T) {
	column := nested(tensor.Shape{2, 1}, 1, 2)
	for _, c := range []struct {
		shape tensor.Shape
		stage stages.Normalize
		want  []float32
	}{
		{tensor.Shape{2, 2}, stages.Normalize{Mean: column}, []float32{-1, 0, 0, 1}},
		{tensor.Shape{2, 2}, stages.Normalize{Mean: stages.Values(1, 2)}, []float32{-1, -1, 1, 1}},
		{tensor.Shape{2, 2}, stages.Normalize{Mean: column, Std: stages.Values(1, 2)}, []float32{-1, 0, 0, 0.5}},
		{tensor.Shape{2, 2}, stages.Normalize{Mean: nested(tensor.Shape{2, 2}, 0, 2, 4, 6)}, []float32{0, -1, -2, -3}},
		{tensor.Shape{2, 2, 1, 2}, stages.Normalize{Mean: nested(tensor.Shape{2, 1, 1}, 1, 2)}, []float32{-1, 0, 0, 1, 3, 4, 4, 5}},
	} {
		if got := result[float32](t, counting(c.shape...), &c.stage); !slices.Equal(got, c.want) {
			t.Errorf("%+v gave %v, want %v", c.stage, got, c.want)
		}
	}
}

func TestAParameterThatLiesAnotherWayIsRefused(t *testing.T) {
	column := nested(tensor.Shape{2, 1}, 1, 2)
	for _, c := range []struct {
		shape tensor.Shape
		stage stages.Stage
	}{
		{tensor.Shape{2, 2}, &stages.Normalize{Mean: column, Axis: new(1)}},
		{tensor.Shape{2, 2}, &stages.Quantize{To: tensor.Int8, Scale: column, Blocking: stages.Blocking{Axis: new(1)}}},
		{tensor.Shape{2, 3}, &stages.Normalize{Mean: stages.Values(1, 2)}},
		{tensor.Shape{2, 3}, &stages.Quantize{To: tensor.Int8, Scale: stages.Values(1, 2)}},
	} {
		if err := apply(counting(c.shape...), c.stage); err == nil || !strings.HasSuffix(err.Error(), "it fits axis: 0") {
			t.Errorf("%+v gave %v", c.stage, err)
		}
	}
}
