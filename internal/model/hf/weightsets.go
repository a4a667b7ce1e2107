package hf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/store"
)

// Listing is the files below a folder.
type Listing struct {
	// Path is that of the folder. It is empty or ends in a slash.
	Path string
	// Names are paths with slashes that start below the folder.
	Names []string
	// Read returns the text of the JSON file that has such a name. Its errors name the file.
	Read func(name string) ([]byte, error)
}

// Form is how a set of weights is stored. All are written as safetensors.
type Form int

// The forms.
const (
	Safetensors Form = iota
	Pickles          // files of torch.save
	Distributed      // a checkpoint of torch.distributed.checkpoint
)

// WeightSet is weights that are loaded together: one file, or an index and its shards.
type WeightSet struct {
	Loader *Loader
	Form   Form
	Folder string // below the model's folder; empty, or with a final slash
	Whole  string // what the weights are called if they are written as one file
	File   string // the file that is read if there is no index
	Index  string // the name of the index; empty if there is none
}

// Entry is the file that a loader starts from, as a path below the model's folder.
func (s WeightSet) Entry() string { return s.Folder + cmp.Or(s.Index, s.File) }

// IndexName is what the index is called if the weights are written as shards.
func (s WeightSet) IndexName() string {
	if s.Form == Safetensors && s.Index != "" {
		return s.Index
	}
	return indexOf(s.Whole, safetensorsExtension)
}

// indexOf names the index that stands for a single file with an extension.
func indexOf(file, extension string) string {
	stem, variant := cutVariant(strings.TrimSuffix(file, extension))
	return stem + extension + ".index" + variant + ".json"
}

// SetAt returns the set of weights that starts at an index or a single file, whose name has no folder.
func SetAt(entry string) WeightSet {
	set := WeightSet{Loader: cmp.Or(LoaderOf(entry), Transformers), File: entry}
	if file, isIndex := cutIndex(entry); isIndex {
		set.File = file
		set.Index = entry
	}
	set.Whole = set.File
	if extension := path.Ext(set.File); extension == pickleExtension || IsPickle(set.File) {
		set.Form = Pickles
		stem := strings.TrimSuffix(set.File, extension)
		if variant, isUsual := strings.CutPrefix(stem, set.Loader.pickleStem); isUsual {
			stem = set.Loader.stem + variant
		}
		set.Whole = stem + safetensorsExtension
	}
	return set
}

// findSets returns all the sets of weights, and the names of their files. In each folder, the variants come last.
// A loader's pickles count only in a folder that has no safetensors for it.
func (l Listing) findSets() (sets []WeightSet, own map[string]bool, err error) {
	own = map[string]bool{}
	if sets, err = l.setsAmong(isSafetensors, own); err != nil {
		return nil, nil, err
	}
	isNeededPickle := func(name string) bool {
		return !isSafetensors(name) && LoaderOf(name) != nil && !slices.ContainsFunc(sets, standsFor(name))
	}
	pickled, err := l.setsAmong(isNeededPickle, own)
	sets = append(sets, pickled...)
	slices.SortStableFunc(sets, func(a, b WeightSet) int {
		return cmp.Or(store.NaturalCompare(a.Folder, b.Folder), strings.Count(a.Whole, ".")-strings.Count(b.Whole, "."))
	})
	return sets, own, err
}

// standsFor tells the sets that are loaded in place of a file of weights.
func standsFor(name string) func(WeightSet) bool {
	folder, _ := path.Split(name)
	loader := LoaderOf(name)
	return func(s WeightSet) bool { return s.Folder == folder && (loader == nil || LoaderOf(s.Whole) == loader) }
}

// setsAmong returns the sets that some of the files make, and adds the names of their files to own.
func (l Listing) setsAmong(wanted func(name string) bool, own map[string]bool) (sets []WeightSet, err error) {
	names := slices.DeleteFunc(slices.Clone(l.Names), func(name string) bool { return !wanted(name) })
	// The indexes come first, since only they say which files are shards.
	for _, name := range names {
		if !IsIndex(name) {
			continue
		}
		set, err := l.setAt(name)
		if err != nil {
			return nil, err
		}
		shards, err := l.shardsOf(set)
		if err != nil {
			return nil, err
		}
		if l.isUnused(set, shards) || hasSet(sets, set.Folder+set.File) {
			continue
		}
		sets = append(sets, set)
		for _, file := range append(shards, name) {
			own[file] = true
		}
	}
	for _, name := range names {
		if IsIndex(name) || own[name] || IsShard(name) || hasSet(sets, name) {
			continue
		}
		set, err := l.setAt(name)
		if err != nil {
			return nil, err
		}
		sets = append(sets, set)
		own[name] = true
	}
	return sets, l.checkShards(names, sets, own)
}

// isUnused reports whether the weights beside an index are not its shards. Its loader may prefer a single file,
// or the index may have come with the other JSON files in a download of one variant.
func (l Listing) isUnused(set WeightSet, shards []string) bool {
	has := func(name string) bool { return slices.Contains(l.Names, name) }
	if whole := set.Folder + set.File; !set.Loader.prefersIndex && has(whole) && !slices.Contains(shards, whole) {
		return true
	}
	isOtherVariant := func(name string) bool {
		folder, base := path.Split(name)
		return folder == set.Folder && path.Ext(base) == path.Ext(set.File) && LoaderOf(base) == set.Loader && unsharded(base) != set.File
	}
	return !slices.ContainsFunc(shards, has) && slices.ContainsFunc(l.Names, isOtherVariant)
}

// hasSet reports whether one of the sets would have a path if it were one file.
func hasSet(sets []WeightSet, whole string) bool {
	return slices.ContainsFunc(sets, func(s WeightSet) bool { return s.Folder+s.File == whole })
}

// setAt is SetAt for a file of a folder that has weights for several loaders.
func (l Listing) setAt(name string) (WeightSet, error) {
	folder, entry := path.Split(name)
	set := SetAt(entry)
	set.Folder = folder
	switch LoaderOf(entry) {
	case nil:
		set.Loader = standalone
	case Transformers:
		// Only the config tells the two apart.
		isModel, err := l.namesModelType(folder + ConfigName)
		if !isModel {
			set.Loader = sentenceModule
		}
		return set, err
	}
	return set, nil
}

func (l Listing) namesModelType(name string) (bool, error) {
	text, err := l.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	config, err := ParseConfig(text)
	if err != nil {
		return false, errs.InFile(l.Path+name, err)
	}
	return config.modelType() != "", nil
}

func (l Listing) shardsOf(set WeightSet) (names []string, err error) {
	text, err := l.Read(set.Entry())
	if err != nil {
		return nil, err
	}
	index, err := ParseIndex(text)
	if err != nil {
		return nil, errs.InFile(l.Path+set.Entry(), err)
	}
	for _, file := range index.Files {
		names = append(names, set.Folder+file)
	}
	return names, nil
}

// checkShards refuses a shard that no index names, unless a set has taken its place.
func (l Listing) checkShards(names []string, sets []WeightSet, own map[string]bool) error {
	for _, name := range names {
		if whole := unsharded(name); whole != name && !own[name] && !hasSet(sets, whole) {
			index := indexOf(path.Base(whole), path.Ext(whole))
			err := fmt.Errorf("the model has shards but no %s, so it may not be whole; to read them anyway, use a glob", index)
			return &errs.Error{File: l.Path + name, Err: err}
		}
	}
	return nil
}
