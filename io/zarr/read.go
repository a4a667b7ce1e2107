package zarr

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inflate"
	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
)

func read(ctx context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	tree, ok := in.(store.Tree)
	if !ok {
		return nil, errors.New("a Zarr store is a folder, and this is a file; if it is an archive, unpack it")
	}
	options = options.WithDefaults()
	w := &walker{tree: tree, options: options}
	h, err := w.readRoot(ctx)
	if err != nil {
		return nil, err
	}
	records, err := h.takeRecords()
	if err != nil {
		return nil, err
	}
	h.linkBounds()
	coordinates := h.coordinates()
	arrays, err := h.choose(options, coordinates, records)
	if err != nil {
		return nil, err
	}
	if err := h.watch(tree, arrays, options.MostWatched); err != nil {
		return nil, err
	}

	h.chosen = arrays

	var closers format.Closers
	file := &format.File{Native: h, Held: w.held, Notice: h.notice(arrays, options), Close: func() error { return closers.Close() }}
	indexes, axes := &indexCache{}, h.axes()
	hasData := slices.ContainsFunc(arrays, func(a *array) bool { return !coordinates[a.path] })
	for _, a := range arrays {
		frames := newChunks(a, tree, indexes)
		if frames.codec.window > inflate.ZstdWindowFor(inflate.UsualWindow) {
			if err := options.Afford(frames.codec.Memory(), "a chunk that zstd made at so high a level"); err != nil {
				return nil, err
			}
		}
		data, closer := options.OpenChunks(format.Chunks{Frames: frames, Grid: frames.grid})
		data.Swap = a.swap
		closers.Add(closer)
		file.Tensors = append(file.Tensors, &format.Tensor{
			Name: a.path, Type: a.typ, Shape: a.shape, Data: data, Native: a, Axes: axes[a], Coordinate: hasData && coordinates[a.path],
		})
	}
	file.Tensors, err = quantrecord.Restore(file.Tensors, records, options.Takes)
	return file, err
}

// takeRecords takes the quantization records out of the attributes, since a writer makes its own.
func (h *hierarchy) takeRecords() (map[string]quantrecord.Record, error) {
	records := map[string]quantrecord.Record{}
	for _, a := range h.arrays {
		if a.array == nil || a.attributes.Find(quantrecord.Key) < 0 {
			continue
		}
		if a.path == "" {
			return nil, errors.New("it holds codes whose scales lie beside it; give its group as the input, and pick it with tensors")
		}
		var record quantrecord.Record
		if err := json.Unmarshal(pyjson.Get[json.RawMessage](a.attributes, quantrecord.Key), &record); err != nil {
			return nil, fmt.Errorf("the quantization record of %q: %w", a.path, err)
		}
		records[a.path] = record
		a.attributes = a.attributes.Without(quantrecord.Key)
	}
	return records, nil
}

// choose gives the arrays that the caller takes, with their parameters, and perhaps with their coordinates.
func (h *hierarchy) choose(options format.ReadOptions, coordinates map[string]bool, records map[string]quantrecord.Record) (chosen []*array, err error) {
	taken := map[string]bool{}
	for _, a := range h.arrays {
		owner, isParameter := quantrecord.Owner(a.path, records)
		taken[a.path] = a.path == "" || isParameter && options.Takes(owner) || !isParameter && options.Takes(a.path)
	}
	if options.WithCoordinates {
		for path := range h.coordinatesOf(taken, coordinates) {
			taken[path] = !options.Excludes(path)
		}
	}
	for _, a := range h.arrays {
		switch {
		case !taken[a.path]:
		case a.refusal == nil:
			chosen = append(chosen, a.array)
		case a.path == "":
			return nil, a.refusal
		default:
			return nil, fmt.Errorf("%w; to read the other arrays, give exclude: %q", a.refusal, a.path)
		}
	}
	return chosen, format.CheckCount(int64(len(chosen)))
}

// watch has the tree note the state of the files that will be read, unless they are too many to list.
func (h *hierarchy) watch(tree store.Tree, arrays []*array, most int64) error {
	var folders []string
	isListed := map[string]bool{}
	for _, a := range arrays {
		most -= a.fileCount()
		if most < 0 {
			return nil
		}
		folders = append(folders, folderOf(a.path))
		isListed[a.path] = true
	}
	return tree.Watch(folders, slices.DeleteFunc(slices.Clone(h.files), func(key string) bool { return isListed[parentOf(key)] }))
}

// notice tells of what is left out. Only an output that keeps coordinates keeps attributes too.
func (h *hierarchy) notice(arrays []*array, options format.ReadOptions) string {
	var notices, encoded []string
	if h.ignored != nil {
		notices = append(notices, "these folders of a Zarr store have no metadata, and are not read: "+errs.SomeOf(h.ignored))
	}
	for _, a := range arrays {
		if !options.WithCoordinates && a.encoding() != "" {
			encoded = append(encoded, cmp.Or(a.path, "the array"))
		}
	}
	if encoded != nil {
		notices = append(notices, "the stored values are read, not decoded by their scale_factor, _FillValue or units of time, of: "+errs.SomeOf(encoded))
	}
	return strings.Join(notices, "; ")
}
