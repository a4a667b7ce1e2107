package s3

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/store"
)

// S3 cannot rename, so a tree is written in its place. A marker object comes first and goes last. It shows that the
// objects beside it are tproc's, and may be removed. Readers cannot open the tree until the commit writes the files
// that were put last.
const (
	markerKey = ".tproc-unfinished"
	// receiptPrefix starts the keys of the objects in which shards say what they have kept.
	receiptPrefix = ".tproc-share-"
	longestMarker = 16 << 20
)

// rootFiles are those by which readers open a Zarr store. Another program may have written one over tproc's leftovers.
var rootFiles = []string{"zarr.json", ".zgroup", ".zarray"}

var errTreeExists = kind{"there are objects already, and a store on S3 is never replaced; remove them, or write elsewhere", fs.ErrExist}

// marker is the content of the marker object.
type marker struct {
	// Job is empty unless shards write the tree.
	Job string `json:"job,omitempty"`
	// Last is set when the commit starts. The tree is finished once the last of these files exists.
	Last []string `json:"last,omitempty"`
}

func (t treeLocation) writeMarker(ctx context.Context, m marker) error {
	content, err := json.Marshal(m)
	if err == nil && len(content) > longestMarker {
		err = errors.New("it has too many arrays and groups")
	}
	if err != nil {
		return failed("write", t.path, err)
	}
	_, err = t.file(markerKey).write(ctx, content)
	return err
}

// readMarker returns nil if there is none.
func (t treeLocation) readMarker(ctx context.Context) (*marker, error) {
	at := t.file(markerKey)
	content, err := at.read(ctx, longestMarker)
	if err != nil || content == nil {
		return nil, err
	}
	var m marker
	if err := json.Unmarshal(content, &m); err != nil {
		return nil, failed("read", at.url, fmt.Errorf("it is damaged: %w; remove the store", err))
	}
	return &m, nil
}

// inspect reports whether the place is taken, by a finished tree or by somebody else's objects. If not, it returns the
// marker of what an unfinished run has left, if any.
func (t treeLocation) inspect(ctx context.Context) (taken bool, leftover *marker, err error) {
	// The files are looked for first: a shard that is starting writes its marker before any of them.
	hasFiles, err := t.hasFiles(ctx)
	if err != nil {
		return false, nil, err
	}
	if leftover, err = t.readMarker(ctx); err != nil {
		return false, nil, err
	}
	if leftover == nil && hasFiles {
		return true, nil, nil
	}
	var signs []location
	if hasFiles {
		signs = t.signsOfFinish(*leftover)
	}
	if *t.key != "" { // an object may have the tree's own name
		name := strings.TrimSuffix(*t.key, "/")
		signs = append(signs, location{t.client, t.path, t.bucket, &name})
	}
	for _, sign := range signs {
		found, err := sign.exists(ctx)
		if errors.Is(err, fs.ErrPermission) && sign.url == t.path {
			continue // the credentials may cover only the keys below the prefix
		}
		if found || err != nil {
			return found, nil, err
		}
	}
	return false, leftover, nil
}

// signsOfFinish returns the objects of which any one shows that a tree is finished, although it has a marker.
func (t treeLocation) signsOfFinish(m marker) (signs []location) {
	if len(m.Last) > 0 {
		signs = append(signs, t.file(m.Last[len(m.Last)-1]))
	}
	for _, key := range rootFiles {
		if !slices.Contains(m.Last, key) {
			signs = append(signs, t.file(key))
		}
	}
	return signs
}

// claim is inspect for a tree that is about to be written.
func (t treeLocation) claim(ctx context.Context) (leftover *marker, err error) {
	taken, leftover, err := t.inspect(ctx)
	if taken {
		err = failed("create", t.path, errTreeExists)
	}
	return leftover, err
}

// removeLast deletes the files that were put last, starting with the very last. After that no reader can open any of
// the tree, so its other files may go.
func (t treeLocation) removeLast(ctx context.Context, m marker) error {
	if len(m.Last) == 0 {
		return nil
	}
	final := len(m.Last) - 1
	if err := t.removeKeys(ctx, m.Last[final:]); err != nil {
		return err
	}
	for keys := range slices.Chunk(m.Last[:final], mostDeleted) {
		if err := t.removeKeys(ctx, keys); err != nil {
			return err
		}
	}
	return nil
}

// clear deletes all of an unfinished tree but its marker.
func (t treeLocation) clear(ctx context.Context, m marker) error {
	if err := t.removeLast(ctx, m); err != nil {
		return err
	}
	if err := t.removeReceipts(ctx, m); err != nil {
		return err
	}
	return t.removeMatching(ctx, "", treeObject.isFile)
}

func (t treeLocation) removeReceipts(ctx context.Context, m marker) error {
	if m.Job == "" {
		return nil
	}
	return t.removeMatching(ctx, receiptPrefix, func(treeObject) bool { return true })
}

// labelObject is where a tree's label is kept: .tproc-labels/NAME beside the tree, as on a file system without extended
// attributes. Inside the tree, readers would warn of it. A tree that is a whole bucket has no label.
func (t treeLocation) labelObject() (at location, ok bool) {
	name := strings.TrimSuffix(*t.key, "/")
	folder := folderOf(name)
	key := folder + store.LabelFolder + "/" + name[len(folder):]
	return location{t.client, scheme + *t.bucket + "/" + key, t.bucket, &key}, name != ""
}

// ExistingTree implements store.TreeStore. It lists the whole tree only if that has a label to check.
func (s *Store) ExistingTree(ctx context.Context, path string) (store.Existing, error) {
	at, err := s.locateTree(ctx, path)
	if err != nil {
		return store.Existing{}, failed("stat", path, err)
	}
	if taken, _, err := at.inspect(ctx); err != nil || !taken {
		return store.Existing{}, err
	}
	found := store.Existing{Found: true, Entry: store.Entry{Identity: strings.TrimSuffix(at.url, "/")}}
	object, ok := at.labelObject()
	if !ok {
		return found, nil
	}
	stamped, err := object.read(ctx, pageSize)
	if errors.Is(err, fs.ErrPermission) || err == nil && stamped == nil {
		return found, nil
	}
	if err != nil {
		return store.Existing{}, err
	}
	listing, err := at.listFiles(ctx)
	if err != nil {
		return store.Existing{}, err
	}
	found.Size = listing.Bytes
	found.Version = listing.Version()
	found.Label = listing.LabelIn(string(stamped))
	return found, nil
}
