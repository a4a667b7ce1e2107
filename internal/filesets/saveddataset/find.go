// Package saveddataset reads and writes the folders that save_to_disk of Hugging Face's datasets library makes.
//
// Such a folder holds Arrow tables, a state.json that lists them, and a dataset_info.json. A dataset with splits, such as
// train and test, has one of those folders for each, and above them a dataset_dict.json. Each split is an input of its own.
package saveddataset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
)

// The files beside the tables.
const (
	stateName = "state.json"
	infoName  = "dataset_info.json"
	dictName  = "dataset_dict.json"
)

// splitMark is label.Membership.Member for the files of a split.
const splitMark = "split"

// Reader is the set's row in the table.
var Reader = inputs.SetReader{FindTables: findTables}

type jsonObject map[string]json.RawMessage

// dataFile is an entry of _data_files in state.json.
type dataFile struct {
	Name string `json:"filename"`
}

// found is a dataset without splits, or one split, that has not been opened.
type found struct {
	origin      inputs.Match // the folder, as if it were one file
	folder      string       // with a final slash
	folderBelow string       // the part of it that a folder of outputs keeps
	tables      []string
	// siblings is set if this is a split whose dataset_dict.json is read too. It names the splits that have tables.
	siblings *[]string
}

// Origin implements inputs.TableSet.
func (d *found) Origin() inputs.Match { return d.origin }

// Len implements inputs.TableSet.
func (d *found) Len() int { return len(d.tables) }

// Folder implements inputs.TableSet.
func (d *found) Folder() string { return d.folder }

// search finds the datasets among the files below one folder.
type search struct {
	*inputs.Finder
	present  map[string]bool      // the paths of the state.json and dataset_info.json files
	listed   map[string]bool      // the folders of the splits that some dataset_dict.json names
	folders  map[string]bool      // that belong to a dataset
	own      map[string]bool      // the paths of the files of datasets
	siblings map[string]*[]string // by the folder of their dataset_dict.json
	tables   []inputs.Match
}

func findTables(ctx context.Context, f *inputs.Finder, files []inputs.Match) (tables, rest []inputs.Match, err error) {
	if f.Format != nil && !f.Format.Tabular {
		return nil, files, nil
	}
	s := search{Finder: f, present: map[string]bool{}, listed: map[string]bool{},
		folders: map[string]bool{}, own: map[string]bool{}, siblings: map[string]*[]string{}}
	for _, m := range files {
		if name := storage.Name(m.Path); name == infoName || name == stateName {
			s.present[m.Path] = true
		}
	}
	for _, m := range files {
		if storage.Name(m.Path) == dictName && !s.present[storage.Folder(m.Path)+stateName] {
			if err := s.addDict(ctx, m.Path); err != nil {
				return nil, nil, err
			}
		}
	}
	for _, m := range files {
		if storage.Name(m.Path) == stateName && s.present[storage.Folder(m.Path)+infoName] {
			if err := s.addDataset(ctx, m); err != nil {
				return nil, nil, err
			}
		}
	}

	var unlisted []string
	rest = slices.DeleteFunc(files, func(m inputs.Match) bool {
		inDataset := s.folders[storage.Folder(m.Path)]
		if inDataset && !s.own[m.Path] {
			unlisted = append(unlisted, m.Below)
		}
		return inDataset
	})
	if unlisted != nil {
		f.Report.Notice("these files are no part of the saved dataset, and are not read: " + errs.SomeOf(unlisted))
	}
	return s.tables, rest, nil
}

// addDict notes the splits that a dataset_dict.json names. Each must be there.
func (s *search) addDict(ctx context.Context, path string) error {
	opened := inputs.NewSource()
	defer opened.Close()
	_, names, err := readDict(ctx, s.Opener, opened, path)
	for _, name := range names {
		folder := storage.Folder(path) + name + "/"
		if !s.present[folder+stateName] || !s.present[folder+infoName] {
			return &errs.Error{File: path, Err: fmt.Errorf("it lists the split %q, which is missing; read the other splits one by one", name)}
		}
		s.listed[folder] = true
	}
	s.own[path] = true
	s.folders[storage.Folder(path)] = true
	return err
}

// addDataset adds the tables that a state.json lists.
func (s *search) addDataset(ctx context.Context, state inputs.Match) error {
	folder := storage.Folder(state.Path)
	if storage.Folder(state.Below) != "" && !s.listed[folder] {
		if s.own[storage.Parent(folder)+dictName] {
			s.folders[folder] = true // it is left from an earlier save
			return nil
		}
		if err := s.refuseUnlistedSplit(ctx, state.Path); err != nil {
			return err
		}
	}
	d, err := s.readState(ctx, state)
	if d == nil {
		return err
	}
	s.own[state.Path] = true
	s.own[folder+infoName] = true
	s.folders[folder] = true

	switch isSplit := s.listed[folder]; {
	case len(d.tables) == 0 && !isSplit:
		return &errs.Error{File: state.Path, Err: errors.New("the dataset is empty: it lists no table")}
	case len(d.tables) == 0:
		s.Report.Notice(fmt.Sprintf("the split %s is left out: it is empty, and has no table", d.origin.Path))
	case isSplit:
		above := storage.Parent(folder)
		s.siblings[above] = cmp.Or(s.siblings[above], new([]string))
		d.siblings = s.siblings[above]
		*d.siblings = append(*d.siblings, filepath.Base(folder))
	}
	for _, name := range d.tables {
		s.own[folder+name] = true
		s.tables = append(s.tables, inputs.Match{Path: folder + name, Below: d.folderBelow + name, Set: d})
	}
	return nil
}

// refuseUnlistedSplit refuses a split that tproc wrote, if the folder that is read lacks its dataset_dict.json.
func (s *search) refuseUnlistedSplit(ctx context.Context, state string) error {
	text, err := s.Stores.Label(ctx, state)
	if err != nil || label.Parse(text).Member != splitMark {
		return errs.InFile(state, err)
	}
	return &errs.Error{File: storage.Parent(storage.Folder(state)), Err: fmt.Errorf("it has no %s, so the run that wrote its splits did not end, "+
		"and they may be from different runs; complete that run, or name the splits one by one", dictName)}
}

// readState returns nil if a state.json is not that of a saved dataset.
func (s *search) readState(ctx context.Context, state inputs.Match) (*found, error) {
	opened := inputs.NewSource()
	defer opened.Close()
	object, err := readObject(ctx, s.Opener, opened, state.Path)
	if _, notObject := errors.AsType[*json.UnmarshalTypeError](err); notObject {
		return nil, nil
	}
	if err != nil || object["_data_files"] == nil {
		return nil, err
	}
	var files []dataFile
	if json.Unmarshal(object["_data_files"], &files) != nil {
		return nil, &errs.Error{File: state.Path, Err: errors.New("its _data_files is no list of files")}
	}

	d := &found{folder: storage.Folder(state.Path), folderBelow: storage.Folder(state.Below)}
	d.origin.Path = cmp.Or(strings.TrimSuffix(d.folder, "/"), ".")
	d.origin.Below = cmp.Or(strings.TrimSuffix(d.folderBelow, "/"), filepath.Base(s.Stores.RealPath(d.folder))) + arrow.File.Extensions[0]
	for _, file := range files {
		if !filepath.IsLocal(file.Name) || storage.Name(file.Name) != file.Name {
			return nil, &errs.Error{File: state.Path, Err: fmt.Errorf("it lists the table %q, which is not a file beside it", file.Name)}
		}
		d.tables = append(d.tables, file.Name)
	}
	return d, nil
}

// readDict returns the content of a dataset_dict.json, and the names of its splits.
func readDict(ctx context.Context, o *inputs.Opener, s *inputs.Source, path string) (object jsonObject, names []string, err error) {
	if object, err = readObject(ctx, o, s, path); err == nil {
		err = json.Unmarshal(object["splits"], &names)
	}
	return object, names, errs.InFile(path, format.ExplainJSON(err))
}

func readObject(ctx context.Context, o *inputs.Opener, s *inputs.Source, path string) (object jsonObject, err error) {
	text, err := o.ReadJSON(ctx, s, path)
	if err == nil {
		err = json.Unmarshal(text, &object)
	}
	return object, errs.InFile(path, err)
}
