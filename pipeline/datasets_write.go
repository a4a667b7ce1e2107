package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tproc/tproc/engine"
	"github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
)

// datasetText is what load_from_disk needs besides the tables.
type datasetText struct {
	state, info jsonObject
	splits      jsonObject // of the folder above, if this is its first split
}

// openDataset reads a saved dataset's small files. It gives nil unless the dataset comes out as one.
func (r *run) openDataset(ctx context.Context, s *source) (saved *datasetText, err error) {
	out, d := r.formatWritten(&arrow.Stream), &r.destination
	saved = &datasetText{}
	// The state is read in any case, so that a change to its list of tables is noticed.
	if saved.state, err = r.readObject(ctx, s, s.dataset.folder+datasetState); err != nil {
		return nil, err
	}
	if out != &arrow.Stream || !d.isFolder || d.template != nil {
		if holdsTables(out) {
			r.notice("the output is no folder for load_from_disk; datasets.Dataset.from_file reads a file in the format arrow-stream")
		}
		return nil, nil
	}
	if saved.info, err = r.readObject(ctx, s, s.dataset.folder+datasetInfo); err != nil || !s.dataset.inDict {
		return saved, err
	}
	splits, names, err := r.readSplits(ctx, s, folderAbove(s.dataset.folder)+datasetSplits)
	names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(*s.dataset.splits, name) })
	if len(names) > 0 && names[0] == filepath.Base(s.dataset.folder) {
		saved.splits = splits
		splits["splits"], err = json.Marshal(names)
	}
	return saved, err
}

// planDataset lays out a folder for load_from_disk, in the order in which its files are to be published.
func (r *run) planDataset(w *work, session *engine.Session) (outputs []*output, err error) {
	folder := r.destination.path + withoutClimbing(w.dataset.folderBelow)
	if w.dataset.folderBelow == "" && r.units > 1 {
		folder += asFileName(stemOf(w.dataset.below), "") + "/"
	}
	if err := r.checkLoadable(w, folder); err != nil {
		return nil, err
	}
	tableName := func(index, count int) string { return fmt.Sprintf("data-%05d-of-%05d.arrow", index, count) }
	describe := func(p piece, name string) (*output, error) {
		return r.planOutput(w, session, p, folder+name, &arrow.Stream)
	}
	pieces, err := r.cutDataset(w, func(p piece) (*output, error) { return describe(p, tableName(0, 1)) })
	if err == nil {
		err = r.holdPieces(w, 0, pieces)
	}
	if err != nil {
		return nil, err
	}
	r.expectNoLeftovers(w, &arrow.Stream, folder+tableName(len(pieces), len(pieces)), len(pieces))
	files := make([]dataFile, len(pieces))
	for i, p := range pieces {
		files[i].Name = tableName(i, len(pieces))
		table, err := describe(p, files[i].Name)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, table)
	}

	state, err := r.datasetState(w, files)
	add := func(path string, object jsonObject) {
		text, failure := json.MarshalIndent(object, "", "  ")
		var content format.Pieces
		content.Add(append(text, '\n'))
		outputs, err = append(outputs, r.otherOutput(w, session, path, &content)), errors.Join(err, failure)
	}
	// Without features, datasets takes those in the tables' metadata, which follow the stages.
	info := maps.Clone(w.saved.info)
	for _, key := range []string{"features", "splits", "dataset_size", "size_in_bytes"} {
		delete(info, key)
	}
	add(folder+datasetInfo, info)
	if w.saved.splits != nil {
		add(folderAbove(folder)+datasetSplits, w.saved.splits)
	}
	add(folder+datasetState, state)

	for _, o := range outputs {
		o.nameIsChosen = true
	}
	// The state goes first and comes last, so that a folder with old and new tables does not load.
	w.removals = func([]existingFile) []string { return []string{folder + datasetState} }
	return outputs, err
}

// checkLoadable refuses a dataset that load_from_disk would fail on, or pass over.
func (r *run) checkLoadable(w *work, folder string) error {
	for _, t := range w.Tensors {
		if !arrow.IsStandard(t.Type().Container()) {
			return &Error{File: w.name(), Tensor: t.Name, Invalid: true, Err: fmt.Errorf(
				"datasets cannot load %v; use another type, or write plain tables with the output's format: arrow", t.Type())}
		}
	}
	if !w.dataset.inDict {
		return nil
	}
	w.folderChecks = append(w.folderChecks, func(ctx context.Context) error {
		if state, err := r.existing(ctx, folderAbove(folder)+datasetState); !state.Found {
			return err
		}
		return invalidf("%s holds a dataset without splits, which load_from_disk would take in place of these; remove it, or write elsewhere", folderAbove(folder))
	})
	return nil
}

// cutDataset cuts a dataset by Output.Split, or else into as many tables as it had.
func (r *run) cutDataset(w *work, describe func(piece) (*output, error)) ([]piece, error) {
	whole := piece{tensors: w.Tensors, rows: w.Rows}
	if r.Output.Split != (Split{}) {
		return r.split(w, whole, &arrow.Stream, describe)
	}
	pieces, err := splitEvenly(whole, int64(len(w.matches)))
	if err != nil {
		return nil, invalidIn(w.name(), err)
	}
	return pieces, nil
}

// datasetState makes the input's state.json true of the output.
func (r *run) datasetState(w *work, files []dataFile) (state jsonObject, err error) {
	state = maps.Clone(w.saved.state)
	// The old fingerprint would bring back cached results of the old data.
	state["_fingerprint"] = fmt.Appendf(nil, "%q", r.digestOfUnit(w.source, nil).String()[:16])
	var formatted []string
	_ = json.Unmarshal(state["_format_columns"], &formatted) // anything but a list means all
	state["_format_columns"], _ = json.Marshal(w.namesNow(formatted))
	state["_data_files"], err = json.Marshal(files)
	return state, err
}

// namesNow follows some columns through the stages, and gives the names of those that are written.
func (w *work) namesNow(columns []string) (names []string) {
	now := map[string]string{}
	for _, t := range w.Tensors {
		now[t.Column.Name] = t.Name
	}
	if table := w.header.Table; table != nil {
		for _, rider := range table.Riders {
			now[rider.Name] = rider.NewName
		}
	}
	for _, column := range columns {
		if name, written := now[column]; written {
			names = append(names, name)
		}
	}
	return names
}
