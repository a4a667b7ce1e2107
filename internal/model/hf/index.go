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

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
)

const weightMapKey = "weight_map"

// Index is model.safetensors.index.json.
type Index struct {
	Shards []string // in natural order

	rest    object            // with an empty weight map
	shardOf map[string]string // by tensor; dropped by Merge
}

// ParseIndex reads an index.
func ParseIndex(text []byte) (*Index, error) {
	root, err := parsePython(text)
	x := &Index{}
	if at := root.find(weightMapKey); err == nil && at >= 0 {
		err = json.Unmarshal(root[at].value, &x.shardOf)
	}
	if err != nil {
		return nil, fmt.Errorf("the index is damaged: %w", format.ExplainJSON(err))
	}
	if len(x.shardOf) == 0 {
		return nil, errors.New("the index has no weight_map, or an empty one")
	}
	x.rest = root.with(weightMapKey, encode(object{}))
	x.Shards = slices.Clone(slices.Compact(slices.Sorted(maps.Values(x.shardOf))))
	slices.SortFunc(x.Shards, store.NaturalCompare)
	for _, shard := range x.Shards {
		if !fs.ValidPath(shard) || shard == "." || strings.ContainsAny(shard, `\:`) {
			return nil, fmt.Errorf("the index names the shard %q, which is no file in the model's folder", shard)
		}
	}
	return x, nil
}

// Tensors is how many tensors the index names, until Merge.
func (x *Index) Tensors() int { return len(x.shardOf) }

// Merge makes one file of the shards, given in the order of Shards, if they hold just what the index says.
// It has the first shard's metadata, and each tensor has an Origin.
func (x *Index) Merge(shards []*format.File) (*format.File, error) {
	const remedy = "download the model again, or name the shards with a glob"
	merged := &format.File{Metadata: shards[0].Metadata}
	for number, shard := range shards {
		stored, err := quantrecord.Flatten(shard.Tensors)
		if err != nil {
			return nil, err
		}
		for _, t := range stored {
			switch named, ok := x.shardOf[t.Name]; {
			case !ok:
				return nil, fmt.Errorf("the shard %q holds tensor %q, which the index does not list there; %s", x.Shards[number], t.Name, remedy)
			case named != x.Shards[number]:
				return nil, fmt.Errorf("the index puts tensor %q in %q, and it is in %q; %s", t.Name, named, x.Shards[number], remedy)
			}
			delete(x.shardOf, t.Name)
		}
		origin := &Origin{Shard: number}
		for _, t := range shard.Tensors {
			t.Native = origin
		}
		merged.Tensors = append(merged.Tensors, shard.Tensors...)
	}
	if len(x.shardOf) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(x.shardOf)))
		return nil, fmt.Errorf("the index puts tensor %q in %q, which does not hold it; %s", name, x.shardOf[name], remedy)
	}
	x.shardOf = nil
	return merged, nil
}

// Entry is one line of a weight map.
type Entry struct{ Tensor, Shard string }

// Rewrite gives the text of an index of other tensors, of size bytes in all. It sorts entries, and keeps
// the keys that it does not know. The index may be nil.
func (x *Index) Rewrite(entries []Entry, size int64) ([]byte, error) {
	var root object
	if x != nil {
		root = x.rest
	}
	// The weight map is nearly all of the file, so it is written straight into the text, in place of a mark.
	const mark = `"\u0000weights"`
	root = root.with("metadata", encode(get[object](root, "metadata").with("total_size", encode(size))))
	head, tail, _ := bytes.Cut(root.with(weightMapKey, []byte(mark)).python(), []byte(mark))
	length := len(head) + len(tail)
	for _, e := range entries {
		length += len(e.Tensor) + len(e.Shard) + 16
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Tensor, b.Tensor) })
	text := append(append(make([]byte, 0, length), head...), '{')
	for i, e := range entries {
		if i > 0 && e.Tensor == entries[i-1].Tensor {
			return nil, fmt.Errorf("two tensors would be named %q; rename one", e.Tensor)
		} else if i > 0 {
			text = append(text, ',')
		}
		text = fmt.Appendf(text, "\n    %s: %s", encode(e.Tensor), encode(e.Shard))
	}
	return append(append(text, "\n  }"...), tail...), nil
}
