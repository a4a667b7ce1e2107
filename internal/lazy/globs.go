package lazy

import (
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/globs"
)

// GlobsFor writes the list that a user would give to only or skip, to match some tensors of a model in all its blocks.
func GlobsFor(tensors []*Tensor) string {
	const mostGlobs = 32
	names := make([]string, len(tensors))
	for i, t := range tensors {
		names[i] = t.Name
	}
	list := globs.Fold(names, globs.WholeNumbers, mostGlobs)
	for i, glob := range list {
		list[i] = strconv.Quote(glob)
	}
	return "[" + strings.Join(list, ", ") + "]"
}
