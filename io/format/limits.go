package format

import (
	"errors"
	"fmt"
)

const (
	// MaxTensors is the most tensors that a safetensors or npz file may list.
	MaxTensors = 1_000_000
	// TensorOverhead is about how many bytes a reader holds for each tensor, besides its name.
	TensorOverhead = 512
)

// ErrFileTooLarge refuses an output past tensor.MaxBytes, so that offsets cannot overflow.
var ErrFileTooLarge = errors.New("the file would be past the limit of 4 PiB; split the output")

// CheckCount refuses a count of tensors past MaxTensors.
func CheckCount(tensors int64) error {
	if tensors > MaxTensors {
		return fmt.Errorf("%d tensors in one file are past the limit of %d", tensors, MaxTensors)
	}
	return nil
}

// Holding gives options for which Afford counts some more bytes of Memory as taken.
func (o ReadOptions) Holding(bytes int64) ReadOptions {
	o.held += bytes
	return o
}

// Afford returns an error if need bytes exceed o.Memory. The argument section names what is being read, such as "the
// header". A Memory of 0 means no limit.
func (o ReadOptions) Afford(need int64, section string) error {
	need += o.held
	if o.Memory > 0 && need > o.Memory {
		return fmt.Errorf("reading %s needs %d MiB and the budget leaves it %d MiB; raise memory",
			section, need>>20+1, o.Memory>>20)
	}
	return nil
}
