package hf

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
)

// Contents says what becomes of each file of a folder of some Kind.
type Contents struct {
	Sets []WeightSet
	// Components are the subfolders that the folder's marker names, each with a final slash. An empty one is the folder itself.
	Components []string
	// Copied are the files that stay as they are. The config of a set whose loader ReadsConfig is not among them.
	Copied []string
	// Unconverted are those of Copied that look like weights.
	Unconverted []string
	// LeftOut are the files and subfolders that hold the sets again, in a form that the stages would not change.
	LeftOut []string
}

var errNoWeights = errors.New("the model needs these weights, and they are not there in a form and under a name that its library loads; " +
	"download their safetensors, or save them again with save_pretrained")

// Survey sorts the files of the listing. It refuses a folder whose output would lack weights that a loader needs.
func (l Listing) Survey(components []string) (*Contents, error) {
	sets, own, err := l.findSets()
	if err != nil {
		return nil, err
	}
	c := &Contents{Sets: sets, Components: components}
	for _, set := range sets {
		if set.Loader.ReadsConfig {
			own[set.Folder+ConfigName] = true
		}
	}
	others := slices.DeleteFunc(slices.Clone(l.Names), func(name string) bool { return own[name] })
	for _, name := range others {
		if err := c.checkNeeded(name); err != nil {
			return nil, &errs.Error{File: l.Path + name, Err: err}
		}
		if !c.isTwin(name) {
			continue
		}
		if outer := c.unusedFolderOf(name); !slices.Contains(c.LeftOut, outer) {
			c.LeftOut = append(c.LeftOut, outer)
		}
	}
	for _, name := range others {
		if slices.Contains(c.LeftOut, c.unusedFolderOf(name)) {
			continue
		}
		c.Copied = append(c.Copied, name)
		if holdsWeights(name) {
			c.Unconverted = append(c.Unconverted, name)
		}
	}
	return c, nil
}

// checkNeeded refuses a file of no set, if it holds weights that are loaded and that no set stands for.
func (c *Contents) checkNeeded(name string) error {
	folder, _ := path.Split(name)
	isLoaded := slices.Contains(c.Components, folder) && (IsPickle(name) || isExport(name))
	if isLoaded && !slices.ContainsFunc(c.Sets, standsFor(name)) {
		return errNoWeights
	}
	return nil
}

// isTwin reports whether a file of no set holds the weights of one: as an export, a pickle or the shard of an earlier save.
func (c *Contents) isTwin(name string) bool {
	// Exporters have "model" in their file names. Another such file may be a network of its own, such as a face detector.
	if isExport(name) && strings.Contains(path.Base(name), "model") || isSafetensors(name) || LoaderOf(name) != nil {
		return true
	}
	return holdsWeights(name) && hasSet(c.Sets, strings.TrimSuffix(name, path.Ext(name))+safetensorsExtension)
}

// unusedFolderOf returns the outermost folder above a file that has no set and no component in it, or else the file.
func (c *Contents) unusedFolderOf(name string) string {
	for end := range len(name) {
		if name[end] != '/' {
			continue
		}
		folder := name[:end+1]
		isInside := func(other string) bool { return strings.HasPrefix(other, folder) }
		isUsed := slices.ContainsFunc(c.Components, isInside) || slices.ContainsFunc(c.Sets, func(s WeightSet) bool { return isInside(s.Folder) })
		if !isUsed {
			return folder
		}
	}
	return name
}
