package modelfolder

import (
	"fmt"

	"github.com/tproc/tproc/internal/inputs"
)

// The lazy arrays of a model with many experts would fill the budget. So the stages first run on placeholders for all
// its tensors, which is enough for every check and for the config, and then again on each weights file in turn.

// The bytes that each tensor of a model takes, as measured.
const (
	placeholderBytes = 1100 // for its header, its name and its placeholder
	stepBytes        = 900  // for one stage, or for its place in an output
)

// afford refuses a model if placeholders for all its tensors, and the lazy arrays of atOnce of them, do not fit the budget.
// Held is the bytes that the model takes besides, for the chunks of a distributed checkpoint.
func afford(o *inputs.Opener, tensors, atOnce int, held int64) error {
	// With their checkpoint layouts, a model's tensors take a ninth more than others.
	each := stepBytes*int64(o.Stages.Len()) + o.Stages.ExtraBytes()*10/9
	if !o.ReadOnly {
		each += stepBytes
	}
	if need, room := o.Budget.BorrowSlabs(held + int64(tensors)*placeholderBytes + int64(atOnce)*each); need > room {
		return fmt.Errorf("planning %d tensors, %d of them at once, needs %d MiB and the budget leaves it %d MiB; raise memory",
			tensors, atOnce, need>>20+1, room>>20)
	}
	return nil
}
