package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
)

// datasetText is what load_from_disk needs besides the tables.
type datasetText struct {
	state, info jsonObject
	splits      jsonObject // of the folder above, if this is one of its splits
	splitNames  []string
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
	if err != nil {
		return nil, err
	}
	saved.splits = splits
	saved.splitNames = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(*s.dataset.splits, name) })
	splits["splits"], err = json.Marshal(saved.splitNames)
	return saved, err
}

// planDataset lays out a folder for load_from_disk, in the order in which its files are to be published.
func (r *run) planDataset(w *work, session *engine.Session) (outputs []*output, err error) {
	folder := r.destination.path + withoutClimbing(w.dataset.folderBelow)
	if w.dataset.folderBelow == "" && r.units > 1 {
		folder += asFileName(stemOf(w.dataset.below), "") + "/"
	}
	if w.dataset.inDict && folderAbove(w.dataset.folderBelow) == "" && len(r.inputPaths()) > 1 {
		dict := filepath.Base(r.realPath(folderAbove(w.dataset.folder)))
		folder = r.destination.path + asFileName(dict, "") + "/" + withoutClimbing(w.dataset.folderBelow)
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
		text, failure := json.MarshalIndent(w.saved.splits, "", "  ")
		first := slices.Index(w.saved.splitNames, filepath.Base(w.dataset.folder)) == 0
		w.dict = &datasetDict{path: folderAbove(folder) + datasetSplits, text: append(text, '\n'), splits: len(*w.dataset.splits), first: first}
		err = errors.Join(err, failure)
	}
	add(folder+datasetState, state)

	for _, o := range outputs {
		o.nameIsChosen, o.accessOf = true, folder+datasetState
		if w.dict != nil {
			o.member = splitMark
		}
	}
	w.findObsolete = func(ctx context.Context) ([]existingFile, error) { return r.obsoleteTables(ctx, w, folder, files) }
	// The state goes first and comes last, so that a folder with old and new tables does not load.
	w.removals = func(obsolete []existingFile) []string {
		return append([]string{folder + datasetState}, pathsOf(obsolete)...)
	}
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
	other, kind := folder+datasetSplits, "a dataset with splits"
	if w.dataset.inDict {
		other, kind = folderAbove(folder)+datasetState, "a dataset without splits"
	}
	if !w.dataset.inDict {
		w.alsoLocks = other
	}
	w.folderChecks = append(w.folderChecks, func(ctx context.Context) error {
		if file, err := r.existing(ctx, other); !file.Found {
			return err
		}
		return invalidf("%s holds %s, which could be loaded in place of this one; remove it, or write elsewhere", folderOf(other), kind)
	})
	return nil
}

// tablePattern matches the names that save_to_disk gives its tables.
const tablePattern = "data-*-of-*.arrow"

// obsoleteTables lists an earlier dataset's tables that are not replaced. It refuses those that tproc did not write,
// since a glob would join them to the new ones.
func (r *run) obsoleteTables(ctx context.Context, w *work, folder string, tables []dataFile) (obsolete []existingFile, err error) {
	names, err := r.list(ctx, folder, tablePattern)
	if err != nil {
		return nil, inFile(folder, err)
	}
	written := map[string]bool{}
	for _, table := range tables {
		written[table.Name] = true
	}
	for _, name := range names {
		if !written[name] {
			obsolete = append(obsolete, existingFile{path: folder + name})
		}
	}
	if err := r.lookAt(ctx, obsolete); err != nil {
		return nil, err
	}
	for _, file := range obsolete {
		if err := r.checkLoss(w, file); err != nil {
			return nil, err
		}
		if file.Found && file.Label == "" && w.inputWith(file.Identity) == "" {
			return nil, invalidf("%s would be left over beside the new tables, and %w; remove it, or write elsewhere", file.path, errNotOwn)
		}
	}
	return obsolete, nil
}

// checkNoDataset refuses to write a table into a saved dataset by itself. Its state.json would not list it,
// or would keep the fingerprint under which datasets has cached results of the old data.
func (r *run) checkNoDataset(ctx context.Context, w *work, file existingFile) error {
	if isTable, _ := filepath.Match(tablePattern, nameOf(file.path)); !isTable || w.saved != nil {
		return nil
	}
	folder := folderOf(file.path)
	if state, err := r.existing(ctx, folder+datasetState); !state.Found {
		return err
	}
	return invalidf("%s would be a table of a saved dataset, whose %s would then be wrong; give a dataset's folder as the input, or write elsewhere",
		file.path, datasetState)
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
		for _, rider := range table.OtherColumns {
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
