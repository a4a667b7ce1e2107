package gguf

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// part tells which part of how many a file is. A whole model is part 0 of 1.
func (h header) part() (index, count int64) {
	if count, _ = h.integer(keySplitCount); count <= 1 {
		return 0, 1
	}
	index, _ = h.integer(keySplitIndex)
	return index, count
}

// SplitPaths lists, in order, all the parts of the split model that the file at path is any one part of.
// It gives nil for a file that is whole, or not GGUF.
func SplitPaths(path string, file *format.File) ([]string, error) {
	h, _ := file.Native.(header)
	index, count := h.part()
	if count == 1 {
		return nil, nil
	}
	if count > math.MaxUint16 || index < 0 || index >= count {
		return nil, fmt.Errorf("%s %d and %s %d describe no part of a model", keySplitIndex, index, keySplitCount, count)
	}
	ending := func(index int64) string { return fmt.Sprintf("-%05d-of-%05d.gguf", index+1, count) }
	stem, found := strings.CutSuffix(path, ending(index))
	if !found {
		return nil, fmt.Errorf("this is part %d of %d of a model; its name must end in %s for the others to be found", index+1, count, ending(index))
	}
	paths := make([]string, count)
	for i := range count {
		paths[i] = stem + ending(i)
	}
	return paths, nil
}

// WholeName turns model-00001-of-00003.gguf into model.gguf, and reports whether the name is like that.
func WholeName(path string) (string, bool) {
	at := len(path) - len("-00001-of-00003.gguf")
	if at <= 0 || !strings.HasSuffix(path, ".gguf") {
		return path, false
	}
	var number, parts int
	if _, err := fmt.Sscanf(path[at:], "-%5d-of-%5d.gguf", &number, &parts); err != nil {
		return path, false
	}
	return path[:at] + ".gguf", true
}

// Merge makes one model of all the parts, given in order. It has the first part's metadata
// without the split keys, and closing it closes the parts.
func Merge(parts []*format.File) (*format.File, error) {
	h, err := checkParts(parts)
	if err != nil {
		return nil, err
	}
	whole := &format.File{Close: func() (err error) {
		for _, part := range parts {
			if part.Close != nil {
				err = errors.Join(err, part.Close())
			}
		}
		return err
	}}
	seen := map[string]bool{}
	for _, part := range parts {
		for _, t := range part.Tensors {
			if seen[t.Name] {
				return nil, fmt.Errorf("the tensor %q is in two parts of the model", t.Name)
			}
			seen[t.Name] = true
			whole.Tensors = append(whole.Tensors, t)
		}
	}
	h = h.withoutSplit()
	h.mainType = mainType(whole.Tensors, nil)
	whole.Native, whole.Metadata = h, h.pairs()
	return whole, nil
}

// checkParts gives the first part's header, with the count of all the parts' tensors.
func checkParts(parts []*format.File) (first header, err error) {
	if len(parts) == 0 {
		return first, errors.New("a split model needs at least one part")
	}
	for i, part := range parts {
		h, ok := part.Native.(header)
		if !ok {
			return first, fmt.Errorf("part %d of the model is not a GGUF file", i+1)
		}
		if index, count := h.part(); index != int64(i) || count != int64(len(parts)) {
			return first, fmt.Errorf("part %d of %d of the model says that it is part %d of %d", i+1, len(parts), index+1, count)
		}
		if i == 0 {
			first = h
		} else {
			first.tensors += h.tensors
		}
	}
	if want, given := first.integer(keySplitTensors); given && want != first.tensors {
		return first, fmt.Errorf("the parts hold %d tensors and the model should have %d; they may be from different models", first.tensors, want)
	}
	return first, nil
}
