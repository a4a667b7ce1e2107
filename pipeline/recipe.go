package pipeline

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// resultVersion goes up whenever the same pipeline would make other bytes of the same inputs.
const resultVersion = 2

// digest stands for all that decides some bytes. The zero value stands for nothing.
type digest [16]byte

func digestOf(text []byte) digest {
	sum := sha256.Sum256(text)
	return digest(sum[:len(digest{})])
}

func (d digest) String() string { return hex.EncodeToString(d[:]) }

// recipe is what a pipeline does to any input.
type recipe struct {
	digest digest
	// opaque is set if a stage is the caller's own code, which may have changed unseen.
	opaque bool
}

func (r *run) findRecipe() (found recipe) {
	in, out := &r.Input, &r.Output
	text := fmt.Appendf(nil, "%d %q %q %q %d %d %q, %q %q %d %d", resultVersion, in.Format, in.Tensors, in.Type, []int64(in.Shape),
		in.Offset, in.Join, out.Format, out.Compression, out.Split.Bytes, out.Split.Rows)
	for _, stage := range r.Stages {
		text = fmt.Appendf(text, ", %q", stage.Name())
		if slices.ContainsFunc(stages.Kinds(), func(k stages.Kind) bool { return reflect.TypeOf(k.New()) == reflect.TypeOf(stage) }) {
			text = r.appendOption(text, reflect.ValueOf(stage))
		} else {
			text, found.opaque = r.appendOption(append(text, '?'), reflect.ValueOf(stage.Selection())), true
		}
	}
	found.digest = digestOf(text)
	return found
}

// appendOption spells out a stage's options. It leaves out those not given, so that a new option changes no digest.
func (r *run) appendOption(text []byte, v reflect.Value) []byte {
	switch option := v.Interface().(type) {
	case tensor.Type:
		return fmt.Appendf(text, "%q", option)
	case stages.Parameter:
		if option.Path != "" {
			return fmt.Appendf(text, "%q", r.placeOf(option.Path))
		}
		return fmt.Appendf(text, "%v%d", option.Values, []int64(option.Shape))
	}
	switch v.Kind() {
	case reflect.Pointer:
		return r.appendOption(text, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			if key := v.Type().Field(i).Tag.Get("yaml"); key == ",inline" {
				text = r.appendOption(text, v.Field(i))
			} else if key != "" && key != "-" && !v.Field(i).IsZero() {
				text = r.appendOption(fmt.Appendf(text, " %s=", key), v.Field(i))
			}
		}
		return text
	}
	return fmt.Appendf(text, "%#v", v.Interface())
}

// digestOfUnit stands for the outputs at paths, made from a source whose stages have run. It is zero if a pipe is involved.
func (r *run) digestOfUnit(s *source, paths []string) digest {
	if r.destination.isStream || slices.ContainsFunc(s.inputs, store.OpenInput.Piped) {
		return digest{}
	}
	text := slices.Clone(r.recipe.digest[:])
	for _, m := range s.matches { // in the order of a join
		text = fmt.Appendf(text, "%q", r.placeOf(m.path))
	}
	versions := make([]string, len(s.inputs))
	for i, in := range s.inputs {
		versions[i] = r.placeOf(in.Name()) + "\x00" + in.Entry().Version
	}
	slices.SortFunc(versions, cmp.Compare)
	text = fmt.Appendf(text, "%q", versions)
	for _, path := range paths {
		text = fmt.Appendf(text, "%q", nameOf(path))
	}
	return digestOf(text)
}

func nameOf(path string) string { return path[len(folderOf(path)):] }
