package analysis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
)

const noCounterpart = "the other input has no such tensor"

func notCompared(column, why string) string {
	return fmt.Sprintf("column %q was not compared: %s", column, why)
}

// besideTensors marks the columns, such as ids, that a pipeline would not take for tensors.
func besideTensors(file *pipeline.Contents) []bool {
	hasLists := func(t *stages.Tensor) bool { return len(t.Shape()) > 1 }
	beside := make([]bool, len(file.Tensors))
	if file.ScalarColumns && slices.ContainsFunc(file.Tensors, hasLists) {
		for i, t := range file.Tensors {
			beside[i] = !hasLists(t)
		}
	}
	return beside
}

// loneTensor finds a file's one tensor, whatever columns are beside it.
func loneTensor(file *pipeline.Contents) int {
	beside := besideTensors(file)
	first := slices.Index(beside, false)
	if slices.Contains(beside[first+1:], false) {
		return missing
	}
	return first
}

// pairTensors goes by name, and then pairs a lone tensor with a lone tensor.
func pairTensors(a, b *pipeline.Contents) []pair {
	pairs, lone := pairUp(namesOf(a), namesOf(b), nil), pair{loneTensor(a), loneTensor(b)}
	inA, inB := slices.Index(pairs, pair{lone.a, missing}), slices.Index(pairs, pair{missing, lone.b})
	if inA < 0 || inB < 0 {
		return pairs
	}
	pairs[inA] = lone
	return slices.Delete(pairs, inB, inB+1)
}

// withoutOddColumns leaves out a column beside the tensors if the other file is no table, or has the column
// in a form that cannot be compared. The notices name every column that is left out.
func withoutOddColumns(a, b *pipeline.Contents, pairs []pair) (kept []pair, notices []string) {
	riding := map[string]bool{}
	for _, rider := range slices.Concat(a.Riders, b.Riders) {
		riding[rider.Name] = true
		notices = append(notices, notCompared(rider.Name, cmp.Or(rider.Why, "it is no tensor")))
	}
	besideA, besideB := besideTensors(a), besideTensors(b)
	for _, p := range pairs {
		var odd *stages.Tensor
		if p.b == missing && besideA[p.a] {
			odd = a.Tensors[p.a]
		} else if p.a == missing && besideB[p.b] {
			odd = b.Tensors[p.b]
		}
		switch {
		case odd != nil && riding[odd.Name]:
		case odd != nil && (!a.ScalarColumns || !b.ScalarColumns):
			notices = append(notices, notCompared(odd.Name, noCounterpart))
		default:
			kept = append(kept, p)
		}
	}
	return kept, notices
}
