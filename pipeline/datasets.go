package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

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

// savedDataset is one split of a folder from save_to_disk. Its tables are read as one.
type savedDataset struct {
	match              // the folder, as if it were one file
	folder      string // with a final slash
	folderBelow string // the part of it that a folder of outputs keeps
	tables      []string
	inDict      bool      // the folder above is part of the input, and lists splits
	splits      *[]string // those of them that have tables
}

// dataFile is an entry of _data_files in state.json.
type dataFile struct {
	Name string `json:"filename"`
}

// findDatasets takes the saved datasets out of a folder's files, and gives their tables and the files that remain.
func (r *run) findDatasets(ctx context.Context, files []match) (tables, rest []match, err error) {
	if r.inputFormat != nil && !holdsTables(r.inputFormat) {
		return nil, files, nil
	}
	present := map[string]bool{}
	for _, m := range files {
		if name := nameOf(m.path); name == datasetInfo || name == datasetState {
			present[m.path] = true
		}
	}
	own, folders := map[string]bool{}, map[string]bool{}
	splits := map[string]*[]string{}
	listed := map[string]bool{} // the folders of the splits that some dataset_dict.json names
	for _, m := range files {
		if folder := folderOf(m.path); nameOf(m.path) == datasetSplits && !present[folder+datasetState] {
			named, err := r.listSplits(ctx, m.path, present)
			if err != nil {
				return nil, nil, err
			}
			own[m.path], folders[folder] = true, true
			for _, split := range named {
				listed[split] = true
			}
		}
	}
	for _, m := range files {
		folder := folderOf(m.path)
		if nameOf(m.path) != datasetState || !present[folder+datasetInfo] {
			continue
		}
		if folderOf(m.below) != "" && own[folderAbove(folder)+datasetSplits] && !listed[folder] {
			folders[folder] = true // it is left from an earlier save
			continue
		}
		if folderOf(m.below) != "" && !listed[folder] {
			if err := r.refuseUnlistedSplit(ctx, m.path); err != nil {
				return nil, nil, err
			}
		}
		d, err := r.readDataset(ctx, m)
		if err != nil {
			return nil, nil, err
		}
		if d == nil {
			continue
		}
		own[m.path], own[folder+datasetInfo], folders[folder], d.inDict = true, true, true, listed[folder]
		if len(d.tables) == 0 && !d.inDict {
			return nil, nil, &Error{File: m.path, Err: errors.New("the dataset is empty: it lists no table")}
		}
		if len(d.tables) == 0 {
			r.notice(fmt.Sprintf("the split %s is left out: it is empty, and has no table", d.path))
		} else if d.inDict {
			above := folderAbove(folder)
			splits[above] = cmp.Or(splits[above], new([]string))
			*splits[above], d.splits = append(*splits[above], filepath.Base(folder)), splits[above]
		}
		for _, name := range d.tables {
			own[folder+name] = true
			tables = append(tables, match{path: folder + name, below: d.folderBelow + name, dataset: d})
		}
	}
	var unlisted []string
	rest = slices.DeleteFunc(files, func(m match) bool {
		inDataset := folders[folderOf(m.path)]
		if inDataset && !own[m.path] {
			unlisted = append(unlisted, m.below)
		}
		return inDataset
	})
	if unlisted != nil {
		r.notice("these files are no part of the saved dataset, and are not read: " + someOf(unlisted))
	}
	return tables, rest, nil
}

// listSplits gives the folders that a dataset_dict.json names. Each must hold a dataset.
func (r *run) listSplits(ctx context.Context, path string, present map[string]bool) (folders []string, err error) {
	opened := &source{}
	defer opened.close()
	_, names, err := r.readSplits(ctx, opened, path)
	for _, name := range names {
		folder := folderOf(path) + name + "/"
		if !present[folder+datasetState] || !present[folder+datasetInfo] {
			return nil, &Error{File: path, Err: fmt.Errorf("it lists the split %q, which is missing; read the other splits one by one", name)}
		}
		folders = append(folders, folder)
	}
	return folders, err
}

func (r *run) readSplits(ctx context.Context, s *source, path string) (object jsonObject, names []string, err error) {
	if object, err = r.readObject(ctx, s, path); err == nil {
		err = json.Unmarshal(object["splits"], &names)
	}
	return object, names, inFile(path, format.ExplainJSON(err))
}

// readDataset gives nil if a state.json is not that of a saved dataset.
func (r *run) readDataset(ctx context.Context, state match) (*savedDataset, error) {
	opened := &source{}
	defer opened.close()
	object, err := r.readObject(ctx, opened, state.path)
	if _, notObject := errors.AsType[*json.UnmarshalTypeError](err); notObject {
		return nil, nil
	}
	if err != nil || object["_data_files"] == nil {
		return nil, err
	}
	var files []dataFile
	if json.Unmarshal(object["_data_files"], &files) != nil {
		return nil, &Error{File: state.path, Err: errors.New("its _data_files is no list of files")}
	}
	d := &savedDataset{folder: folderOf(state.path), folderBelow: folderOf(state.below)}
	d.path = cmp.Or(strings.TrimSuffix(d.folder, "/"), ".")
	d.below = cmp.Or(strings.TrimSuffix(d.folderBelow, "/"), filepath.Base(r.realPath(d.folder))) + arrow.File.Extensions[0]
	for _, file := range files {
		if !filepath.IsLocal(file.Name) || nameOf(file.Name) != file.Name {
			return nil, &Error{File: state.path, Err: fmt.Errorf("it lists the table %q, which is not a file beside it", file.Name)}
		}
		d.tables = append(d.tables, file.Name)
	}
	return d, nil
}

func (r *run) readObject(ctx context.Context, s *source, path string) (object jsonObject, err error) {
	text, err := r.readText(ctx, s, path)
	if err == nil {
		err = json.Unmarshal(text, &object)
	}
	return object, inFile(path, err)
}

func folderAbove(folder string) string { return folderOf(folder[:len(folder)-1]) }
