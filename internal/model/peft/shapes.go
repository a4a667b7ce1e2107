package peft

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/tensor"
)

const wrongBase = "give the model that it was trained on"

// shapeAfter is the shape of a tensor once any replacement has taken its place.
func (m *merger) shapeAfter(name string) tensor.Shape {
	if t := m.Changes[name].Replacement; t != nil {
		return t.Shape
	}
	return m.shapes[name]
}

// checkShapes refuses a change that does not fit its tensor, and decides which weights are transposed.
func (m *merger) checkShapes() error {
	var undecided []string
	flagHolds := true
	for _, name := range slices.Sorted(maps.Keys(m.Changes)) {
		change, before, shape := m.Changes[name], m.shapes[name], m.shapeAfter(name)
		if !mayBecome(name, before, shape) {
			return fmt.Errorf("its tensor %q has shape %v, and %q has %v; %s", change.Replacement.Name, shape, name, before, wrongBase)
		}
		u := change.Update
		if u == nil {
			continue
		}
		fits, fitsTransposed := u.fits(shape)
		transposed, isKnown := m.Model.IsTransposed(name)
		switch {
		case u.isEmbedding && fitsTransposed, u.A == nil && fits, len(shape) > 2 && fits:
		case u.isEmbedding || !fits && !fitsTransposed || isKnown && !transposed && !fits:
			return fmt.Errorf("its update of %q has shape %v, and that tensor has %v; %s", name, u.shape(), shape, wrongBase)
		case fits != fitsTransposed:
			u.Transposed = fitsTransposed
			flagHolds = flagHolds && u.Transposed == m.config.FanInFanOut
		case isKnown:
			u.Transposed = transposed
		default:
			u.Transposed = m.config.FanInFanOut
			undecided = append(undecided, name)
		}
	}
	// PEFT goes by the class of each layer, and saves the flag of the last one that it met.
	if len(undecided) > 0 && !flagHolds {
		return fmt.Errorf("its fan_in_fan_out does not hold for all its layers, so the square tensor %q may or may not be transposed; "+
			"%s, or use PEFT's merge_and_unload", undecided[0], folderAdvice)
	}
	return nil
}

// mayBecome reports whether training can change a tensor's shape so. It may add tokens or classes, and each of those has a row.
func mayBecome(name string, before, after tensor.Shape) bool {
	switch {
	case len(before) != len(after):
		return false
	case len(before) == 0:
		return true
	case hf.IsLogitsBias(name):
		return before[0] == after[0]
	}
	return before[1:].Equal(after[1:])
}

// shape is that of the weight that the update is for.
func (u *Update) shape() tensor.Shape {
	if u.A == nil {
		return tensor.Shape{u.B.Shape.Count()}
	}
	shape := append(tensor.Shape{u.B.Shape[0]}, u.A.Shape[1:]...)
	if u.Transposed {
		slices.Reverse(shape)
	}
	return shape
}

// fits reports whether B @ A has some shape, and whether its transpose has.
func (u Update) fits(shape tensor.Shape) (asItIs, transposed bool) {
	u.Transposed = false
	asItIs = u.shape().Equal(shape)
	u.Transposed = true
	return asItIs, len(shape) == 2 && u.shape().Equal(shape)
}

// resizeVocabulary has the config follow if the adapter gives all the tensors that have a row for each token more rows, or fewer.
func (m *merger) resizeVocabulary() {
	var resized []hf.Described
	for _, t := range m.Tensors {
		if !m.Model.HasRowForEachToken(t) {
			continue
		}
		shape := m.shapeAfter(t.Name)
		if shape[0] == t.Shape()[0] || len(resized) > 0 && shape[0] != resized[0].Shape[0] {
			return
		}
		resized = append(resized, hf.Described{Name: t.Name, Type: t.Type(), Shape: shape})
	}
	if len(resized) > 0 {
		m.Amendment.Vocabulary = resized[0].Shape[0]
		m.Amendment.Tensors = append(m.Amendment.Tensors, resized...)
		m.resizeLogitsBias(m.Amendment.Vocabulary)
	}
}

// resizeLogitsBias does what resize_token_embeddings did in training. That bias is a buffer, which PEFT seldom saves.
func (m *merger) resizeLogitsBias(tokens int64) {
	for _, t := range m.Tensors {
		if !hf.IsLogitsBias(t.Name) || len(t.Shape()) != 2 {
			continue
		}
		m.Amendment.Tensors = append(m.Amendment.Tensors, hf.Described{Name: t.Name, Type: t.Type(), Shape: tensor.Shape{1, tokens}})
		if _, isReplaced := m.Changes[t.Name]; !isReplaced && m.Selects(t.Name) {
			m.Changes[t.Name] = Change{Columns: tokens}
		}
	}
}
