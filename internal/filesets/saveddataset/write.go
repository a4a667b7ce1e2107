package saveddataset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
)

// Write is the set's outputs.SetWriter.
func Write(ctx context.Context, a *outputs.Arranger, g *outputs.Group, f *format.Format) (bool, error) {
	d, isDataset := g.Set.(*dataset)
	if !isDataset {
		return false, nil
	}
	if err := a.FitToFormat(ctx, g, f); err != nil {
		return true, err
	}
	w := &writer{Arranger: a, group: g, dataset: d}
	return true, w.arrange()
}

// writer lays out the folder of one dataset or split.
type writer struct {
	*outputs.Arranger
	group   *outputs.Group
	dataset *dataset
	folder  string // of the output, with a final slash
	tables  []dataFile
}

// arrange adds the files in the order in which they are published. The state comes last, since without it nothing loads.
func (w *writer) arrange() error {
	g := w.group
	w.folder = w.outputFolder()
	for _, t := range g.Tensors {
		if !arrow.IsStandard(t.Type().Container()) {
			err := fmt.Errorf("datasets cannot load %v; use another type, or write plain tables with the output's format: arrow", t.Type())
			return &errs.Error{File: g.Name(), Tensor: t.Name, Invalid: true, Err: err}
		}
	}
	if err := w.addTables(); err != nil {
		return err
	}
	if err := w.addJSON(infoName, w.newInfo()); err != nil {
		return err
	}
	state, err := w.newState()
	if err != nil {
		return err
	}
	if err := w.addJSON(stateName, state); err != nil {
		return err
	}
	if d := w.dataset; d.dict != nil {
		text, err := indented(d.dict)
		if err != nil {
			return err
		}
		first := slices.Index(d.splitNames, filepath.Base(d.folder)) == 0
		g.Closing = &outputs.Closing{Path: storage.Parent(w.folder) + dictName, Text: text, Inputs: len(*d.siblings), First: first}
	}
	w.claimFolder()
	return nil
}

// outputFolder keeps the dataset's place below the input folder. Of several inputs, each gets a folder with its own name.
func (w *writer) outputFolder() string {
	d, folder := w.dataset, w.Destination.Path
	switch {
	case d.folderBelow == "" && w.Inputs > 1:
		return folder + destination.StemOf(d.origin.Below) + "/"
	case d.siblings != nil && storage.Parent(d.folderBelow) == "" && len(w.InputPaths()) > 1:
		folder += destination.AsFileName(filepath.Base(w.Stores.RealPath(storage.Parent(d.folder)))) + "/"
	}
	return folder + destination.WithoutClimbing(d.folderBelow)
}

func tableName(index, count int) string {
	return format.NumberedName{Whole: "data.arrow", Number: index, Count: count}.String()
}

func (w *writer) addTables() error {
	pieces, err := w.cutTables()
	if err == nil {
		err = w.HoldPieces(w.group, pieces)
	}
	if err != nil {
		return err
	}
	for i, p := range pieces {
		name := tableName(i, len(pieces))
		table, err := w.NewFile(w.group, p, w.folder+name, &arrow.Stream)
		if err != nil {
			return err
		}
		w.tables = append(w.tables, dataFile{name})
		w.group.Files = append(w.group.Files, table)
	}
	return nil
}

// cutTables cuts the rows by the job's Output.Split, or else into as many tables as the input had.
func (w *writer) cutTables() ([]outputs.Piece, error) {
	g := w.group
	whole := outputs.Piece{Tensors: g.Tensors, Rows: g.Rows}
	if w.Output.Split.Shares != "" {
		return nil, errs.InvalidIn(g.Name(), errors.New(
			"split: the shares would be tables of one saved dataset, which loads as a whole; name the files, as in -o 'out/{index}.arrows'"))
	}
	if w.Splits() {
		layOut := func(p outputs.Piece) (*outputs.File, error) {
			return w.NewFile(g, p, w.folder+tableName(0, 1), &arrow.Stream)
		}
		return w.Split(g, whole, &arrow.Stream, layOut)
	}
	pieces, err := whole.SplitEvenly(int64(len(g.Matches)))
	if err != nil {
		return nil, errs.InvalidIn(g.Name(), err)
	}
	return pieces, nil
}

func (w *writer) addJSON(name string, object jsonObject) error {
	text, err := indented(object)
	w.group.Files = append(w.group.Files, w.NewTextFile(w.group, w.folder+name, text))
	return err
}

func indented(object jsonObject) ([]byte, error) {
	text, err := json.MarshalIndent(object, "", "  ")
	return append(text, '\n'), err
}

// newInfo drops from the input's dataset_info.json what the stages may have made wrong.
// Without features there, datasets takes those in the tables' metadata, which follow the stages.
func (w *writer) newInfo() jsonObject {
	info := maps.Clone(w.dataset.info)
	for _, key := range []string{"features", "splits", "dataset_size", "size_in_bytes"} {
		delete(info, key)
	}
	return info
}

// newState makes the input's state.json true of the output.
func (w *writer) newState() (state jsonObject, err error) {
	state = maps.Clone(w.dataset.state)
	// The old fingerprint would bring back cached results of the old data.
	state["_fingerprint"] = fmt.Appendf(nil, "%q", w.DigestOf(w.group.Source, nil).String()[:16])
	var formatted []string
	_ = json.Unmarshal(state["_format_columns"], &formatted) // anything but a list means all
	state["_format_columns"], _ = json.Marshal(namesAfterStages(w.group.Dataset, formatted))
	state["_data_files"], err = json.Marshal(w.tables)
	return state, err
}

// namesAfterStages returns the new names of those of some columns that are written.
func namesAfterStages(d *inputs.Dataset, columns []string) (names []string) {
	now := map[string]string{}
	for _, t := range d.Tensors {
		now[t.Column.Name] = t.Name
	}
	if table := d.Header.Table; table != nil {
		for _, column := range table.OtherColumns {
			now[column.Name] = column.NewName
		}
	}
	for _, column := range columns {
		if name, written := now[column]; written {
			names = append(names, name)
		}
	}
	return names
}
