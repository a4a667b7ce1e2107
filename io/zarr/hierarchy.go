package zarr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

const (
	maxDepth     = 32 // of groups; a link can make a store endless
	nodesAtOnce  = 8
	nodeOverhead = 1 << 10
)

// hierarchy is the nodes of a store. It is the format.Native of its File.
type hierarchy struct {
	version      int
	consolidated bool
	groups       []group // each before those that it holds
	arrays       []foundArray
	chosen       []*array // those that became tensors
	files        []string // the keys of the metadata, and of the others
	others       []otherFile
	ignored      []string // the folders that are not nodes
}

// FormatName implements format.Native.
func (*hierarchy) FormatName() string { return "zarr" }

// foundArray is an array, or why it cannot be read. That matters only if it is wanted.
type foundArray struct {
	*array
	path    string
	refusal error
}

// walker reads the metadata of a store.
type walker struct {
	tree    store.Tree
	options format.ReadOptions
	version int // 0 until the root is read

	mu   sync.Mutex
	held int64
}

func (w *walker) readRoot(ctx context.Context) (h *hierarchy, err error) {
	for _, w.version = range []int{3, 2} {
		if h, err = w.readNode(ctx, ""); err != nil || h != nil {
			break
		}
	}
	if h == nil && err == nil {
		err = fmt.Errorf("it has no %s, %s or %s, so it is no Zarr store, or one that was not written to the end", nodeFile, arrayFile, groupFile)
	}
	if err != nil {
		return nil, err
	}
	h.version = w.version
	if w.version == 2 && len(h.groups) > 0 {
		part, err := w.tree.Open(store.Part{Key: consolidatedFile, Length: 1})
		if h.consolidated = err == nil; h.consolidated {
			return h, part.Close()
		}
	}
	return h, nil
}

// readNode gives the node at a path with all that is below it, or nil if there is none.
func (w *walker) readNode(ctx context.Context, path string) (*hierarchy, error) {
	h := &hierarchy{}
	read := w.readNode3
	if w.version == 2 {
		read = w.readNode2
	}
	if err := read(h, path); err != nil || h.files == nil {
		return nil, err
	}
	if h.groups == nil {
		return h, nil
	}
	if strings.Count(path, "/") >= maxDepth {
		return nil, fmt.Errorf("its groups are nested past the limit of %d", maxDepth)
	}
	names, files, err := w.tree.List(folderOf(path))
	if err == nil && w.options.WithCoordinates { // only such an output could keep them
		err = w.readOtherFiles(h, path, files)
	}
	if err != nil {
		return nil, err
	}
	members := make([]*hierarchy, len(names))
	atOnce := 1
	if path == "" {
		atOnce = nodesAtOnce
	}
	err = parallel.ForEach(ctx, len(names), atOnce, func(i int) (err error) {
		members[i], err = w.readNode(ctx, folderOf(path)+names[i])
		return err
	})
	for i, member := range members {
		if member == nil {
			member = &hierarchy{ignored: []string{folderOf(path) + names[i]}}
		}
		h.groups = append(h.groups, member.groups...)
		h.arrays = append(h.arrays, member.arrays...)
		h.files = append(h.files, member.files...)
		h.others = append(h.others, member.others...)
		h.ignored = append(h.ignored, member.ignored...)
	}
	return h, err
}

func (w *walker) readNode3(h *hierarchy, path string) error {
	key := folderOf(path) + nodeFile
	document, found, err := w.readDocument(h, key)
	if !found {
		return err
	}
	switch kind := pyjson.Get[string](document, "node_type"); kind {
	case "array":
		a, err := parseArray3(document)
		h.addArray(path, key, a, err)
		return nil
	case "group":
		d, err := parseNode3(document, consolidatedKey)
		h.groups = []group{{path, d.Attributes}}
		h.consolidated = pyjson.Get[pyjson.Object](document, consolidatedKey) != nil
		return inFile(key, err)
	default:
		return inFile(key, fmt.Errorf("its node_type is %.40q, and not array or group", kind))
	}
}

func (w *walker) readNode2(h *hierarchy, path string) error {
	key := folderOf(path) + arrayFile
	document, isArray, err := w.readDocument(h, key)
	if !isArray && err == nil {
		_, _, err = w.readDocument(h, folderOf(path)+groupFile)
	}
	if err != nil || h.files == nil {
		return err
	}
	attributes, _, err := w.readDocument(h, folderOf(path)+attributesFile)
	if isArray {
		a, refusal := parseArray2(document, attributes)
		h.addArray(path, key, a, refusal)
	} else {
		h.groups = []group{{path, attributes}}
	}
	return err
}

func (h *hierarchy) addArray(path, key string, a *array, err error) {
	if err == nil {
		a.path = path
		err = a.checkGrid()
	}
	if err != nil {
		a = nil
	}
	h.arrays = []foundArray{{a, path, inFile(key, err)}}
}

// readDocument reads a file of JSON if there is one, and adds it to the files of h.
func (w *walker) readDocument(h *hierarchy, key string) (document pyjson.Object, found bool, err error) {
	text, err := w.readFile(key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, inFile(key, err)
	}
	if text, err = pyjson.WithoutByteOrderMark(text); err == nil {
		document, err = pyjson.Parse(text)
	}
	h.files = append(h.files, key)
	return document, err == nil, inFile(key, err)
}

// hold counts a file of metadata against the budget.
func (w *walker) hold(size int64) error {
	const copies = 4 // the text, its members, and what they decode to and from
	w.mu.Lock()
	defer w.mu.Unlock()
	size = min(size, 1<<50)
	w.held += size + nodeOverhead
	return w.options.Afford(w.held+(copies-1)*size, "the metadata")
}

func inFile(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}

// ancestorsOf lists the groups that hold a node, from the root down.
func ancestorsOf(path string) (ancestors []string) {
	for path != "" {
		path = parentOf(path)
		ancestors = append(ancestors, path)
	}
	slices.Reverse(ancestors)
	return ancestors
}

func parentOf(path string) string { return path[:max(0, strings.LastIndex(path, "/"))] }

func baseOf(path string) string { return path[strings.LastIndex(path, "/")+1:] }
