package runner

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

// pickIn is a pick along a dimension, with the name of a tensor in which the stage made it.
type pickIn struct {
	lazy.DimensionPick
	tensor string
}

// keepDimensionsTogether gives every tensor that has a named dimension the indexes that the stage kept in one, as xarray's
// isel does. That keeps coordinates with their data.
func (s *selection) keepDimensionsTogether(step *Step, changed func(*lazy.Tensor)) error {
	picks := map[*format.Dimension]pickIn{}
	for i, e := range s.effects {
		for _, pick := range e.Dimensions {
			if earlier, seen := picks[pick.Dimension]; seen && earlier.DimensionPick != pick {
				return step.locate(s.names[i], fmt.Errorf("it would keep other indexes of the dimension %q than %q does; %s",
					pick.Dimension.Name, earlier.tensor, nameOneTensor))
			}
			picks[pick.Dimension] = pickIn{pick, s.names[i]}
		}
	}
	if len(picks) == 0 {
		return nil
	}
	for i, t := range s.file.Tensors {
		e := &s.effects[i]
		axes := axesToFollow(t, e.Dimensions, picks)
		// The last axis goes first, so that dropping it does not move the others.
		for _, axis := range slices.Backward(axes) {
			if err := s.follow(t, e.declined, axis, picks[t.DimensionOf(axis)]); err != nil {
				return step.locate(t.Name, err)
			}
		}
		if axes != nil {
			e.followed = true
			changed(t)
		}
	}
	return nil
}

const nameOneTensor = "name one tensor with only, and all that share its dimensions will follow"

// axesToFollow lists the axes of t along whose dimensions the stage has picked, but not in t's own picks.
func axesToFollow(t *lazy.Tensor, own []lazy.DimensionPick, all map[*format.Dimension]pickIn) (axes []int) {
	own = slices.Clone(own)
	for axis, a := range t.Axes() {
		at := slices.IndexFunc(own, func(pick lazy.DimensionPick) bool { return pick.Dimension == a.Dimension && !pick.Dropped })
		if at >= 0 {
			own = slices.Delete(own, at, at+1)
		} else if _, picked := all[a.Dimension]; picked {
			axes = append(axes, axis)
		}
	}
	return axes
}

// follow repeats a pick in a tensor that the stage has declined, and refuses any other.
func (s *selection) follow(t *lazy.Tensor, declined bool, axis int, pick pickIn) error {
	name := pick.Dimension.Name
	switch extent := t.Shape()[axis]; {
	case !declined:
		return fmt.Errorf("the stage picks along the dimension %q of %q, which is axis %d of this tensor; %s", name, pick.tensor, axis, nameOneTensor)
	case s.skips(t):
		return fmt.Errorf("it shares the dimension %q with %q, so it cannot be skipped; leave it out with exclude", name, pick.tensor)
	case extent != pick.Extent:
		return fmt.Errorf("it has %d indexes of the dimension %q and %q has %d, so it cannot follow; leave it out with exclude",
			extent, name, pick.tensor, pick.Extent)
	}
	return t.Follow(axis, pick.DimensionPick)
}
