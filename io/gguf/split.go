package gguf

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// Split says which file of how many this is, counting from 0. A model in one file is file 0 of 1.
func (h Header) Split() (index, count int64) {
	count, _ = h.Integer(keySplitCount)
	if count <= 1 {
		return 0, 1
	}
	index, _ = h.Integer(keySplitIndex)
	return index, count
}

// SplitPaths lists in order all the files of a split model, given any one of them.
// It gives nil for a file that is a whole model, or is not GGUF.
func SplitPaths(path string, file *format.File) ([]string, error) {
	h, _ := file.Native.(Header)
	index, count := h.Split()
	if count == 1 {
		return nil, nil
	}
	if count > math.MaxUint16 || index < 0 || index >= count {
		return nil, fmt.Errorf("%s %d and %s %d describe no part of a model", keySplitIndex, index, keySplitCount, count)
	}
	ending := func(index int64) string { return fmt.Sprintf("-%05d-of-%05d.gguf", index+1, count) }
	stem, found := strings.CutSuffix(path, ending(index))
	if !found {
		return nil, fmt.Errorf("this is part %d of %d of a model; its name must end in %s for the others to be found",
			index+1, count, ending(index))
	}
	paths := make([]string, count)
	for i := range count {
		paths[i] = stem + ending(i)
	}
	return paths, nil
}

// WholeName turns model-00001-of-00003.gguf into model.gguf, and reports whether the name is like that.
func WholeName(path string) (string, bool) {
	parsed, ok := format.ParseNumberedName(path)
	if !ok || parsed.String() != path || !strings.HasSuffix(path, ".gguf") {
		return path, false
	}
	return parsed.Whole, true
}

// Merge makes one model of all the files of a split one, given in order. The result has the first file's metadata
// without the split keys, and closing it closes the files.
func Merge(files []*format.File) (*format.File, error) {
	h, err := checkSplit(files)
	if err != nil {
		return nil, err
	}
	whole := &format.File{Close: func() (err error) {
		for _, file := range files {
			if file.Close != nil {
				err = errors.Join(err, file.Close())
			}
		}
		return err
	}}
	seen := map[string]bool{}
	for _, file := range files {
		for _, t := range file.Tensors {
			if seen[t.Name] {
				return nil, fmt.Errorf("the tensor %q is in two parts of the model", t.Name)
			}
			seen[t.Name] = true
			whole.Tensors = append(whole.Tensors, t)
		}
	}
	if err := h.restoreShapes(whole.Tensors, func(string) bool { return true }); err != nil {
		return nil, err
	}
	h = h.withoutSplit()
	h.mainType = mainType(whole.Tensors)
	whole.Native = h
	whole.Metadata = h.pairs()
	return whole, nil
}

// checkSplit checks that the files belong together. It gives the first one's header, with the count of all their tensors.
func checkSplit(files []*format.File) (first Header, err error) {
	if len(files) == 0 {
		return first, errors.New("a split model needs at least one part")
	}
	for i, file := range files {
		h, ok := file.Native.(Header)
		if !ok {
			return first, fmt.Errorf("part %d of the model is not a GGUF file", i+1)
		}
		if index, count := h.Split(); index != int64(i) || count != int64(len(files)) {
			return first, fmt.Errorf("part %d of %d of the model says that it is part %d of %d", i+1, len(files), index+1, count)
		}
		if i == 0 {
			first = h
		} else {
			first.tensors += h.tensors
		}
	}
	if want, given := first.Integer(keySplitTensors); given && want != first.tensors {
		return first, fmt.Errorf("the parts hold %d tensors and the model should have %d; they may be from different models",
			first.tensors, want)
	}
	return first, nil
}
