package zarr

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/tensor"
)

const (
	maxChunkBytes    = 16 << 30
	maxChunksInShard = 1 << 20
)

// array is an array's metadata, in either version. It is the format.Native of its tensor.
type array struct {
	path    string // empty at the root of a store
	version int
	shape   tensor.Shape
	typ     tensor.Type
	swap    int // see format.Data
	chunk   tensor.Shape
	// file is the shape of a shard, or else that of a chunk.
	file tensor.Shape
	// order says that a chunk's stored axis i is the array's axis order[i].
	order []int
	index *indexLayout // nil unless there are shards
	codecs
	keys keyEncoding
	// fill is one element, little-endian. It is nil if fillText is null, which version 2 allows and which reads as zeros or NaT.
	fill     []byte
	fillText json.RawMessage
	// dimensions is nil, or has a name for each axis. Some may be empty.
	dimensions []string
	attributes pyjson.Object
	// boundsOf is the coordinate, if any, whose cells the array gives.
	boundsOf *array
}

// FormatName implements format.Native.
func (*array) FormatName() string { return "zarr" }

// keyEncoding is how files are named after their positions in the grid.
type keyEncoding struct {
	prefixed  bool // with "c"
	separator string
}

// folderOf gives the start of the keys of a node's files.
func folderOf(path string) string {
	if path == "" {
		return ""
	}
	return path + "/"
}

// keyOf names the file that holds an element.
func (a *array) keyOf(element tensor.Shape) string {
	key := append(make([]byte, 0, 64), folderOf(a.path)...)
	if a.keys.prefixed {
		key = append(key, 'c')
	} else if len(element) == 0 {
		key = append(key, '0')
	}
	for axis, index := range element {
		if axis > 0 || a.keys.prefixed {
			key = append(key, a.keys.separator...)
		}
		key = strconv.AppendInt(key, index/a.file[axis], 10)
	}
	return string(key)
}

func (a *array) chunkBytes() int64 { return a.chunk.Count() * int64(a.typ.Size()) }

// fileCount is the most files that the chunks can take.
func (a *array) fileCount() int64 {
	if a.shape.Count() == 0 {
		return 0
	}
	return a.shape.Grid(a.file).Count()
}

// checkGrid refuses shapes that do not fit together, or that are past a limit.
func (a *array) checkGrid() error {
	if _, err := a.shape.Bytes(a.typ); err != nil {
		return err
	}
	for _, cut := range []tensor.Shape{a.chunk, a.file} {
		if len(cut) != len(a.shape) || slices.ContainsFunc(cut, func(extent int64) bool { return extent < 1 }) {
			return fmt.Errorf("chunks or shards of %v do not divide up shape %v", cut, a.shape)
		}
		if _, err := cut.Bytes(a.typ); err != nil {
			return err
		}
	}
	padded := a.shape.Grid(a.chunk)
	for axis, extent := range a.chunk {
		if a.file[axis]%extent != 0 {
			return fmt.Errorf("shards of %v do not hold whole chunks of %v", a.file, a.chunk)
		}
		padded[axis] *= extent
	}
	switch {
	case a.chunkBytes() > maxChunkBytes:
		return fmt.Errorf("chunks of %v are past the limit of %d GiB", a.chunk, maxChunkBytes>>30)
	case a.chunksInFile() > maxChunksInShard:
		return fmt.Errorf("shards of %d chunks are past the limit of %d", a.chunksInFile(), maxChunksInShard)
	}
	_, err := padded.Bytes(a.typ)
	return err
}

func (a *array) chunksInFile() int64 { return a.file.Count() / a.chunk.Count() }

// cOrder is the order of axes that changes nothing.
func cOrder(rank int) []int {
	order := make([]int, rank)
	for axis := range order {
		order[axis] = axis
	}
	return order
}

// permuted gives the entries at some positions.
func permuted[S ~[]E, E int | int64](entries S, positions []int) S {
	result := make(S, len(positions))
	for i, from := range positions {
		result[i] = entries[from]
	}
	return result
}

func inverse(order []int) []int {
	result := make([]int, len(order))
	for i, axis := range order {
		result[axis] = i
	}
	return result
}
