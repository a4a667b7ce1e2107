package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/io/store"
)

const weightMapKey = "weight_map"

// Index is model.safetensors.index.json. The zero value is one with no keys to keep.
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
		return nil, fmt.Errorf("the index is damaged: %w", err)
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

// Rewrite gives the text of an index of other shards. It keeps the keys that it does not know.
func (x *Index) Rewrite(names []string, shards []*format.File) ([]byte, error) {
	var weights object
	size := int64(0)
	for number, shard := range shards {
		stored, err := quantrecord.Flatten(shard.Tensors)
		if err != nil {
			return nil, err
		}
		name := encode(names[number])
		for _, t := range stored {
			weights, size = append(weights, member{t.Name, name}), size+t.Tensor.Bytes()
		}
	}
	slices.SortFunc(weights, func(a, b member) int { return strings.Compare(a.key, b.key) })
	for i := 1; i < len(weights); i++ {
		if weights[i].key == weights[i-1].key {
			return nil, fmt.Errorf("two tensors would be named %q; rename one", weights[i].key)
		}
	}
	weightMap, _ := weights.MarshalJSON()
	metadata := get[object](x.rest, "metadata").with("total_size", encode(size))
	return x.rest.with("metadata", encode(metadata)).with(weightMapKey, weightMap).python(), nil
}
