package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/model"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/io/sidecar"
	"github.com/tproc/tproc/io/store"
)

// match is one input file.
type match struct {
	path     string
	below    string // the part of path that a folder of outputs keeps
	model    string // for a model folder, the path of its index or of its one file of weights
	inFolder bool   // the user named a folder that holds it
}

// unit is the files that are read as one, and whose outputs succeed or fail together.
type unit struct {
	index   int
	matches []match
}

func (u *unit) name() string {
	name := u.matches[0].path
	if name == standardStream {
		name = "standard input"
	}
	if len(u.matches) > 1 {
		name = fmt.Sprintf("%s and %d more", name, len(u.matches)-1)
	}
	return name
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
	if r.Input.Join != "" {
		return []*unit{{matches: matches}}, nil
	}
	matches = withoutLaterParts(matches)
	units := make([]*unit, len(matches))
	for i := range matches {
		units[i] = &unit{i, matches[i : i+1]}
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
	case err == nil && !entry.IsDir && strings.HasSuffix(path, model.IndexSuffix):
		return []match{r.modelMatch(path, path)}, nil
	case err == nil && entry.IsDir:
		if found, err := r.findModel(ctx, path); found != nil || err != nil {
			return found, err
		}
		return r.glob(ctx, path, joinPath(store.EscapePattern(path), "**/*"), func(path string) bool {
			return r.belongsInFolder(path) || r.inputFormat == nil && r.isDescribedRaw(ctx, path)
		})
	case err != nil && store.IsPattern(given):
		return r.glob(ctx, path, joinPath(store.EscapePattern(r.Input.Dir), given), nil)
	case err != nil && !r.KeepGoing:
		return nil, inFile(path, err)
	}
	return single, nil
}

// belongsInFolder picks the tensor files among those of a folder.
func (r *run) belongsInFolder(path string) bool {
	f := formatByExtension(path)
	if r.inputFormat == nil {
		return f != nil && (f != &raw.Format || !r.Input.Type.IsZero())
	}
	return f == r.inputFormat || f != nil && strings.HasPrefix(r.inputFormat.Name, f.Name)
}

func (r *run) glob(ctx context.Context, given, pattern string, wanted func(string) bool) ([]match, error) {
	paths, err := r.storeOf(pattern).Glob(ctx, pattern)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, inFile(given, err)
	}
	base, _ := store.SplitPattern(pattern)
	outputs := ""
	if folder := r.destination.folder; folder != "" && inside(r.placeOf(folder), r.placeOf(base)) {
		outputs = r.placeOf(folder)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return sidecar.IsSidecar(path) || wanted != nil && !wanted(path) || outputs != "" && inside(r.placeOf(path), outputs)
	})
	switch {
	case len(paths) == 0 && wanted != nil:
		return nil, &Error{File: given, Err: errors.New("the folder holds no file with the extension of a tensor format; name the files with a glob")}
	case len(paths) == 0:
		return nil, &Error{File: given, Err: errors.New("no file matches")}
	}
	matches := make([]match, len(paths))
	for i, path := range paths {
		matches[i] = match{path: path, below: strings.TrimPrefix(path, base), inFolder: wanted != nil}
		if strings.HasSuffix(path, model.IndexSuffix) {
			matches[i] = r.modelMatch(path, path)
		}
	}
	return matches, nil
}

// withoutLaterParts leaves one match for a split GGUF model, since any of its parts opens all.
func withoutLaterParts(matches []match) []match {
	seen := map[string]bool{}
	return slices.DeleteFunc(matches, func(m match) bool {
		model, isPart := splitModelName(m.path)
		repeated := isPart && seen[model]
		if isPart {
			seen[model] = true
		}
		return repeated
	})
}

// splitModelName turns model-00001-of-00003.gguf into model.gguf.
func splitModelName(path string) (string, bool) {
	at := len(path) - len("-00001-of-00003.gguf")
	if at <= 0 || !strings.HasSuffix(path, ".gguf") {
		return path, false
	}
	var number, parts int
	if _, err := fmt.Sscanf(path[at:], "-%5d-of-%5d.gguf", &number, &parts); err != nil {
		return path, false
	}
	return path[:at] + ".gguf", true
}
