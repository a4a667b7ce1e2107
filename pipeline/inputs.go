package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/io/sidecar"
)

// match is one input file.
type match struct {
	path    string
	below   string        // the part of path that a folder of outputs keeps
	model   string        // for a model folder, the path of its index or of its one file of weights
	dataset *savedDataset // set if the file is one of its tables
	refusal error         // set for a file that cannot be read, and so fails when it is opened
}

func (m match) isSidecar() bool { return sidecar.IsSidecar(m.path) }

// unit is the files that are read as one, and whose outputs succeed or fail together.
type unit struct {
	index   int
	matches []match
	join    Join          // how the files become one
	dataset *savedDataset // set if they are its tables
}

func (u *unit) name() string {
	name := displayed(u.origin().path)
	if len(u.matches) > 1 && u.dataset == nil {
		name = fmt.Sprintf("%s and %d more", name, len(u.matches)-1)
	}
	return name
}

// origin is the input that the unit and its outputs are named after.
func (u *unit) origin() match {
	if u.dataset != nil {
		return u.dataset.match
	}
	return u.matches[0]
}

func (r *run) findUnits(ctx context.Context) ([]*unit, error) {
	var matches []match
	for _, path := range r.inputPaths() {
		found, err := r.expand(ctx, path)
		if err != nil {
			return nil, err
		}
		matches = append(matches, found...)
	}
	matches = r.withoutLaterParts(ctx, withoutSidecarsOfOthers(matches))
	if r.needsTensors && (len(matches) > 1 || r.Input.Join != "") && !r.taken.Empty() {
		// Such a file is named after its tensor, and has nothing to write if that is not taken.
		matches = slices.DeleteFunc(matches, func(m match) bool { return isLoneFile(m.path) && !r.taken.Match(stemOf(m.path)) })
		if len(matches) == 0 {
			return nil, &Error{Invalid: true, Err: r.taken.Unused("tensors")}
		}
	}
	if r.Input.Join != "" {
		if i := slices.IndexFunc(matches, func(m match) bool { return m.dataset != nil && len(m.dataset.tables) > 1 }); i >= 0 && r.Input.Join == Stack {
			return nil, invalidIn(matches[i].dataset.path, errors.New("a saved dataset is one table, which join: stack would cut into its files; leave join out, or name the files with a glob"))
		}
		return []*unit{{matches: matches, join: r.Input.Join}}, nil
	}
	var units []*unit
	for len(matches) > 0 {
		u := &unit{index: len(units), matches: matches[:1], dataset: matches[0].dataset}
		if u.dataset != nil {
			u.matches, u.join = matches[:len(u.dataset.tables)], Concat
		}
		units, matches = append(units, u), matches[len(u.matches):]
	}
	return units, nil
}

func (p *Pipeline) inputPaths() []string {
	if len(p.Input.Paths) == 0 {
		return []string{standardStream}
	}
	return p.Input.Paths
}

// expand lists the files of one entry of Input.Paths. A file that exists is never taken for a pattern.
func (r *run) expand(ctx context.Context, given string) ([]match, error) {
	path := joinPath(r.Input.Dir, given)
	single := []match{{path: path, below: path[len(folderOf(path)):]}}
	if path == standardStream {
		return single, nil
	}
	entry, err := r.storeOf(path).Stat(ctx, path)
	switch {
	case err == nil && !entry.IsDir && strings.HasSuffix(path, hf.IndexSuffix):
		return []match{r.modelMatch(path, path)}, nil
	case err == nil && entry.IsDir:
		if found, err := r.findModel(ctx, path); found != nil || err != nil {
			return found, err
		}
		return r.expandFolder(ctx, path)
	case errors.Is(err, fs.ErrNotExist) && store.IsPattern(given):
		matches, err := r.glob(ctx, path, joinPath(store.EscapePattern(r.Input.Dir), given))
		if err == nil && len(matches) == 0 {
			err = &Error{File: path, Err: errors.New("no file matches")}
		}
		return r.withModels(matches), err
	case err != nil && !r.KeepGoing:
		return nil, inFile(path, err)
	}
	single[0].refusal = err
	return single, nil
}

// glob lists the files that match a pattern, less sidecars and the outputs of an earlier run.
func (r *run) glob(ctx context.Context, given, pattern string) ([]match, error) {
	paths, err := r.storeOf(pattern).Glob(ctx, pattern)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, inFile(given, err)
	}
	base, _ := store.SplitPattern(pattern)
	if folder := r.destination.folder; folder != "" && inside(r.placeOf(folder), r.placeOf(base)) {
		outputs := r.placeOf(folder)
		paths = slices.DeleteFunc(paths, func(path string) bool { return inside(r.placeOf(path), outputs) })
	}
	matches := make([]match, len(paths))
	for i, path := range paths {
		matches[i] = match{path: path, below: strings.TrimPrefix(path, base)}
	}
	// A file that only has a sidecar's name is somebody's data.
	kept := matches[:0]
	for _, m := range withoutSidecarsOfOthers(matches) {
		recorded := false
		if sidecar.IsSidecar(m.path) {
			if recorded, err = sidecar.IsRecorded(ctx, r.storeOf(m.path), m.path); err != nil {
				return nil, inFile(m.path, err)
			}
		}
		if !recorded {
			kept = append(kept, m)
		}
	}
	return kept, nil
}

// withoutSidecarsOfOthers leaves out the sidecars that are read with their codes. A shell's glob lists them too.
func withoutSidecarsOfOthers(matches []match) []match {
	if !slices.ContainsFunc(matches, match.isSidecar) {
		return matches
	}
	attached := map[string]bool{}
	for _, m := range matches {
		if isLoneFile(m.path) {
			attached[sidecar.Path(m.path)], attached[sidecar.Long(m.path).Path()] = true, true
		}
	}
	return slices.DeleteFunc(matches, func(m match) bool { return attached[m.path] })
}

// withModels makes each index stand for its model.
func (r *run) withModels(matches []match) []match {
	for i, m := range matches {
		if strings.HasSuffix(m.path, hf.IndexSuffix) {
			matches[i] = r.modelMatch(m.path, m.path)
		}
	}
	return matches
}

// withoutLaterParts leaves one match for a split GGUF model, since any of its parts opens all.
// A file is a part only if its header says so.
func (r *run) withoutLaterParts(ctx context.Context, matches []match) []match {
	covered := map[string]bool{}
	kept := matches[:0]
	for _, m := range matches {
		if covered[m.path] {
			continue
		}
		if whole, named := gguf.WholeName(m.below); named {
			parts, err := r.partsOf(ctx, m.path)
			m.refusal = cmp.Or(m.refusal, err)
			for _, path := range parts {
				covered[path], m.below = true, whole
			}
		}
		kept = append(kept, m)
	}
	return kept
}

// partsOf lists the parts of the split model that a GGUF file belongs to. It gives nil for a whole file.
func (r *run) partsOf(ctx context.Context, path string) ([]string, error) {
	in, err := r.storeOf(path).Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }() // it was only read
	if err := format.RefuseLFSPointer(in); err != nil {
		return nil, err
	}
	head, err := readHead(in)
	if err != nil || !gguf.Format.Sniff(head) {
		return nil, err
	}
	file, err := gguf.Format.Read(ctx, in, r.readOptions())
	if err != nil {
		return nil, err
	}
	return gguf.SplitPaths(path, file)
}
