package hf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
)

const weightMapKey = "weight_map"

// Index is model.safetensors.index.json.
type Index struct {
	Files []string // the weights files, in natural order

	rest   pyjson.Object     // the JSON, with its weight map emptied
	fileOf map[string]string // the weight map; Merge frees it
}

// ParseIndex reads an index.
func ParseIndex(text []byte) (*Index, error) {
	root, err := pyjson.Parse(text)
	x := &Index{}
	if at := root.Find(weightMapKey); err == nil && at >= 0 {
		err = json.Unmarshal(root[at].Value, &x.fileOf)
	}
	if err != nil {
		return nil, fmt.Errorf("the index is damaged: %w", format.ExplainJSON(err))
	}
	if len(x.fileOf) == 0 {
		return nil, errors.New("the index has no weight_map, or an empty one")
	}
	x.rest = root.With(weightMapKey, pyjson.Encode(pyjson.Object{}))
	x.Files = slices.Clone(slices.Compact(slices.Sorted(maps.Values(x.fileOf))))
	slices.SortFunc(x.Files, store.NaturalCompare)
	for _, name := range x.Files {
		if !IsInFolder(name) {
			return nil, fmt.Errorf("the index names the shard %q, which is no file in the model's folder", name)
		}
	}
	return x, nil
}

// IsInFolder reports whether a relative path that a file gives stays below the file's folder, on every system.
func IsInFolder(name string) bool {
	return fs.ValidPath(name) && name != "." && !strings.ContainsAny(name, `\:`)
}

// Tensors is the number of tensors that the index names. It is 0 after Merge.
func (x *Index) Tensors() int { return len(x.fileOf) }

// Merge makes one file of the weights files, given in the order of Files, and checks that each holds exactly what
// the index says. The result has the first file's metadata, and each tensor has an Origin.
func (x *Index) Merge(files []*format.File) (*format.File, error) {
	const remedy = "download the model again, or name the shards with a glob"
	merged := &format.File{Metadata: files[0].Metadata}
	for number, file := range files {
		stored, err := quantrecord.Flatten(file.Tensors)
		if err != nil {
			return nil, err
		}
		for _, t := range stored {
			switch named, ok := x.fileOf[t.Name]; {
			case !ok:
				return nil, fmt.Errorf("the shard %q holds tensor %q, which the index does not list there; %s",
					x.Files[number], t.Name, remedy)
			case named != x.Files[number]:
				return nil, fmt.Errorf("the index puts tensor %q in %q, and it is in %q; %s", t.Name, named, x.Files[number], remedy)
			}
			delete(x.fileOf, t.Name)
		}
		origin := &Origin{File: number}
		for _, t := range file.Tensors {
			t.Native = origin
		}
		merged.Tensors = append(merged.Tensors, file.Tensors...)
	}
	if len(x.fileOf) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(x.fileOf)))
		return nil, fmt.Errorf("the index puts tensor %q in %q, which does not hold it; %s", name, x.fileOf[name], remedy)
	}
	x.fileOf = nil
	return merged, nil
}

// Entry is one line of a weight map.
type Entry struct{ Tensor, File string }

// Rewrite gives the text of an index with new entries, whose tensors take size bytes in all. It sorts entries in place,
// and keeps the keys that it does not know. The receiver may be nil.
func (x *Index) Rewrite(entries []Entry, size int64) ([]byte, error) {
	var root pyjson.Object
	if x != nil {
		root = x.rest
	}
	// The weight map is nearly all of the file, so it is written straight into the text, in place of a null.
	// Only a key of the top level can follow a line break and two spaces.
	const key = "\n  \"" + weightMapKey + "\": "
	root = root.With("metadata", pyjson.Encode(pyjson.Get[pyjson.Object](root, "metadata").With("total_size", pyjson.Encode(size))))
	head, tail, _ := bytes.Cut(root.With(weightMapKey, []byte("null")).Text(), []byte(key+"null"))
	length := len(head) + len(tail)
	for _, e := range entries {
		length += len(e.Tensor) + len(e.File) + 16
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Tensor, b.Tensor) })
	text := append(append(make([]byte, 0, length+len(key)), head...), key+"{"...)
	for i, e := range entries {
		if i > 0 && e.Tensor == entries[i-1].Tensor {
			return nil, fmt.Errorf("two tensors would be named %q; rename one", e.Tensor)
		} else if i > 0 {
			text = append(text, ',')
		}
		text = fmt.Appendf(text, "\n    %s: %s", pyjson.Encode(e.Tensor), pyjson.Encode(e.File))
	}
	return append(append(text, "\n  }"...), tail...), nil
}
