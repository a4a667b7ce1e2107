package engine

import (
	"context"

	"github.com/tproc/tproc/tensor"
)

// Ranges gives the lowest and highest value in each block of a numeric array, as Calibrate finds them: in float32, with
// zero included and NaN left out. The blocks must be few enough to fit in memory. A forecast gives zeros.
func (s *Session) Ranges(ctx context.Context, a Array, block tensor.Shape) (low, high []float32, err error) {
	c := &calibration{values: a, block: block, widen: widener[float32](a.Type())}
	lows, highs, err := c.rangesOf(ctx, s, &worker{}, Whole(a.Shape().Grid(block)))
	return tensor.As[float32](lows.Data), tensor.As[float32](highs.Data), err
}
