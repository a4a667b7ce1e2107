package runner

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

// keepDimensionsTogether gives every tensor that has a named dimension the indexes that the stage kept in one, as xarray's
// isel does. That keeps coordinates with their data.
func (s *selection) keepDimensionsTogether(step *Step, changed func(*lazy.Tensor)) error {
	kept := map[*format.Dimension]lazy.Rows{}
	keptIn := map[*format.Dimension]string{}
	for i, e := range s.effects {
		for _, pick := range e.Dimensions {
			if earlier, seen := kept[pick.Dimension]; seen && earlier != pick.Kept {
				return step.locate(s.names[i], fmt.Errorf("it would keep other indexes of the dimension %q than %q does", pick.Dimension.Name, keptIn[pick.Dimension]))
			}
			kept[pick.Dimension] = pick.Kept
			keptIn[pick.Dimension] = s.names[i]
		}
	}
	if len(kept) == 0 {
		return nil
	}
	for i, t := range s.file.Tensors {
		e := &s.effects[i]
		done := slices.Clone(e.Dimensions)
		follows := false
		for axis, a := range t.Axes() {
			indexes, picked := kept[a.Dimension]
			own := slices.IndexFunc(done, func(pick lazy.DimensionPick) bool { return pick.Dimension == a.Dimension })
			var err error
			switch {
			case !picked:
				continue
			case own >= 0:
				done = slices.Delete(done, own, own+1)
				continue
			case !e.declined:
				err = fmt.Errorf("the stage picks along the dimension %q of %q, which is axis %d of this tensor; "+
					"name one tensor with only, and all that share its dimensions will follow", a.Dimension.Name, keptIn[a.Dimension], axis)
			case s.skips(t):
				err = fmt.Errorf("it shares the dimension %q with %q, so it cannot be skipped; leave it out with exclude", a.Dimension.Name, keptIn[a.Dimension])
			default:
				err = t.KeepAlong(axis, indexes)
			}
			if err != nil {
				return step.locate(t.Name, err)
			}
			follows = true
		}
		if follows {
			e.followed = true
			changed(t)
		}
	}
	return nil
}
