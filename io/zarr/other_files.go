package zarr

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// otherFile lies in a group's folder and is no metadata of Zarr's, as the XML of an OME image.
type otherFile struct {
	key     string
	content []byte
}

// readOtherFiles adds to h some files of a group, apart from the hidden ones.
func (w *walker) readOtherFiles(h *hierarchy, path string, names []string) error {
	for _, name := range names {
		if name == nodeFile || strings.HasPrefix(name, ".") {
			continue
		}
		key := folderOf(path) + name
		content, err := w.readFile(key)
		if err != nil {
			return inFile(key, err)
		}
		h.others = append(h.others, otherFile{key, content})
		h.files = append(h.files, key)
	}
	return nil
}

// readFile counts the file against the budget.
func (w *walker) readFile(key string) ([]byte, error) {
	part, err := w.tree.Open(store.WholeFile(key))
	if err != nil {
		return nil, err
	}
	defer func() { _ = part.Close() }() // it was only read
	if err := w.hold(part.Size()); err != nil {
		return nil, err
	}
	content := make([]byte, part.Size())
	return content, format.ReadFull(part, content, 0, "its content")
}

// otherFilesIn gives those of the input that belong in some groups of the output, and take no node's place there.
func (p *planner) otherFilesIn(groups []group) []otherFile {
	isGroup, isNode := map[string]bool{}, map[string]bool{}
	for _, g := range groups {
		isGroup[g.path], isNode[g.path] = true, true
	}
	for _, o := range p.outputs {
		isNode[o.path] = true
	}
	return slices.DeleteFunc(slices.Clone(p.origin.others), func(f otherFile) bool { return !isGroup[parentOf(f.key)] || isNode[f.key] })
}
