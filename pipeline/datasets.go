package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/engine"
	"github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
)

// The files that Hugging Face's save_to_disk puts beside the tables.
const (
	datasetState  = "state.json"
	datasetInfo   = "dataset_info.json"
	datasetSplits = "dataset_dict.json"
)

type jsonObject map[string]json.RawMessage

// savedDataset is what load_from_disk needs besides the tables. It goes with the first table.
type savedDataset struct {
	state, info jsonObject
	splits      jsonObject // of the folder above, if this is its first split
}

// openDataset gives nil unless a match is the first table of a saved dataset that comes out as one.
func (r *run) openDataset(ctx context.Context, s *source, m match, f *format.Format) (*savedDataset, error) {
	if !m.inFolder || f != &arrow.Stream || !strings.HasPrefix(nameOf(m.path), "data-00000-of-") || !r.needsTensors {
		return nil, nil
	}
	var trouble error
	read := func(path string) (object jsonObject) {
		text, err := r.readText(ctx, s, path)
		if err == nil {
			err = json.Unmarshal(text, &object)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			trouble = inFile(path, err)
		}
		return object
	}
	folder := folderOf(m.path)
	saved := &savedDataset{state: read(folder + datasetState), info: read(folder + datasetInfo)}
	if saved.state["_data_files"] == nil || saved.info == nil {
		return nil, trouble
	}
	d := &r.destination
	if out, _ := r.formatFor(f); out != f || !d.isFolder || d.template != nil || r.Output.Split != (Split{}) {
		if holdsTables(out) {
			r.notice("the output is no folder for load_from_disk; datasets.Dataset.from_file reads a file in the format arrow-stream")
		}
		return nil, trouble
	}
	if folderOf(m.below) != "" {
		splits := read(folderAbove(folder) + datasetSplits)
		var names []string
		if json.Unmarshal(splits["splits"], &names) == nil && len(names) > 0 && names[0] == filepath.Base(folder) {
			saved.splits = splits
		}
	}
	return saved, trouble
}

func folderAbove(folder string) string { return folderOf(folder[:len(folder)-1]) }

// planDataset lays out a saved dataset's small files beside its first table.
func (r *run) planDataset(w *work, session *engine.Session, table *output) (outputs []*output, err error) {
	saved, folder := w.parts[0].dataset, folderOf(table.path)
	// Without features, datasets takes those in the table's metadata, which follow the stages.
	info, state := maps.Clone(saved.info), maps.Clone(saved.state)
	for _, key := range []string{"features", "splits", "dataset_size", "size_in_bytes"} {
		delete(info, key)
	}
	// The old fingerprint would bring back cached results of the old data.
	unit := r.digestOfUnit(w.source, nil)
	state["_fingerprint"] = fmt.Appendf(nil, "%q", unit.String()[:16])
	var columns []string
	if json.Unmarshal(state["_format_columns"], &columns) != nil || slices.ContainsFunc(columns, table.lacksColumn) {
		state["_format_columns"] = json.RawMessage("null")
	}
	add := func(path string, object jsonObject) {
		text, failure := json.MarshalIndent(object, "", "  ")
		var content format.Pieces
		content.Add(append(text, '\n'))
		outputs, err = append(outputs, r.otherOutput(w, session, path, &content)), errors.Join(err, failure)
	}
	add(folder+datasetInfo, info)
	add(folder+datasetState, state)
	if saved.splits != nil {
		add(folderAbove(folder)+datasetSplits, saved.splits)
	}
	return outputs, err
}

func (o *output) lacksColumn(name string) bool {
	return !slices.ContainsFunc(o.file.Tensors, func(t *format.Tensor) bool { return t.Name == name }) &&
		(o.file.Table == nil || !slices.ContainsFunc(o.file.Table.Riders, func(rider format.Rider) bool { return rider.Name == name }))
}
