package pipeline

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/io/sidecar"
)

// A run replaces the paths that the user named: the output itself, what a template spells, and the name of an input
// in a folder. The names of sidecars, of the pieces of a split, and of a model's or a dataset's files are tproc's
// choice, so there it replaces only what it wrote itself. The checks are made in the plan, and again under the lock.

// existingFile is a path that a run will write or remove, and what lies there now.
type existingFile struct {
	store.Existing
	path   string
	output *output // nil for a sidecar, and for a file that is removed
	// ownOnly is set if the file may be replaced only if tproc wrote it.
	ownOnly bool
}

// folderRules is what a unit's outputs demand of the other files in their folder.
type folderRules struct {
	// folderChecks refuse files that would be taken for a part of the outputs.
	folderChecks []func(context.Context) error
	// findObsolete, if set, lists the files of an earlier run that must go.
	findObsolete func(context.Context) ([]existingFile, error)
	// removals is set if the outputs make sense only together. It gives the paths to remove, in order, before any is published.
	removals func(obsolete []existingFile) []string
	// alsoLocks, if set, is a file of another kind of output, which must not be published beside this one.
	alsoLocks string
	dict      *datasetDict // set for a split of a saved dataset
}

func pathsOf(files []existingFile) []string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.path
	}
	return paths
}

// examine looks at the paths of some outputs. A sidecar is known by its content, when its name is chosen.
func (r *run) examine(ctx context.Context, outputs []*output) ([]existingFile, error) {
	var files []existingFile
	for _, o := range outputs {
		files = append(files, existingFile{path: o.path, output: o, ownOnly: o.nameIsChosen})
		if o.withSidecar {
			files = append(files, existingFile{path: o.sidecar.Path()})
		}
	}
	return files, r.lookAt(ctx, files)
}

// oldSidecars looks at the sidecars that publishing an output removes.
func (r *run) oldSidecars(ctx context.Context, w *work, file existingFile) (old []existingFile, err error) {
	o := file.output
	if o == nil || !o.format.SingleTensor || r.destination.isStream {
		return nil, nil
	}
	paths, err := r.sidecarsOfLinks(ctx, o)
	if err != nil {
		return nil, err
	}
	// On S3 each look is a request. A sidecar without codes matters only if it is to be kept, or may be an input.
	readsSidecar := r.readsSidecar || w.parts[0].format.SingleTensor && w.parts[0].sidecar == ""
	if !o.withSidecar && (file.Found || r.NoClobber || readsSidecar) {
		path, err := sidecar.Beside(ctx, r.storeOf(o.path), o.target)
		if err != nil {
			return nil, err
		}
		if path != "" {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		old = append(old, existingFile{path: path})
	}
	return old, r.lookAt(ctx, old)
}

// lookAt fills in what lies at each path.
func (r *run) lookAt(ctx context.Context, files []existingFile) error {
	return forEach(ctx, len(files), max(1, r.openers()/r.units), func(i int) (err error) {
		file := &files[i]
		if file.path == standardStream {
			file.Found, file.Special, file.Identity = true, true, store.IdentityOf(r.Output.Writer)
			return nil
		}
		file.Existing, err = r.existing(ctx, file.path)
		return err
	})
}

// checkReplacing refuses outputs that would cost the user a file. It gives the files that they make obsolete, which the commit removes.
func (r *run) checkReplacing(ctx context.Context, w *work, files []existingFile, unit digest) (obsolete []existingFile, err error) {
	for _, file := range files {
		// Shards publish some files before the finish, and may run twice.
		if r.isSharded() && file.isMadeFrom(unit) {
			continue
		}
		err := r.checkLoss(w, file)
		if errors.Is(err, errNotOwn) {
			return nil, notOwnError(files)
		}
		if err == nil {
			err = r.checkNoDataset(ctx, w, file)
		}
		if err != nil {
			return nil, err
		}
		old, err := r.oldSidecars(ctx, w, file)
		if err != nil {
			return nil, err
		}
		obsolete = append(obsolete, old...)
	}
	for _, file := range obsolete {
		if err := r.checkLoss(w, file); err != nil {
			return nil, err
		}
	}
	others, err := w.checkFolder(ctx)
	return append(obsolete, others...), err
}

// checkFolder applies the rules, and gives the obsolete files.
func (f *folderRules) checkFolder(ctx context.Context) ([]existingFile, error) {
	for _, check := range f.folderChecks {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	if f.findObsolete == nil {
		return nil, nil
	}
	return f.findObsolete(ctx)
}

// checkLoss refuses to replace or remove a file that the user may want. The work may be nil.
func (r *run) checkLoss(w *work, file existingFile) (err error) {
	switch {
	case !file.Found || file.Special || file.IsDir:
		return nil
	case r.NoClobber:
		err = invalidf("%s exists, and --no-clobber keeps it; remove it, or write elsewhere", file.path)
	case file.WriteProtected:
		err = invalidIn(file.path, store.ErrWriteProtected)
	case file.isNotOwn():
		err = notOwnError([]existingFile{file})
	default:
		return nil
	}
	// If the file is an input, that error takes the place of the advice to remove it.
	if w != nil && w.inputWith(file.Identity) != "" {
		return inputError(file.path, w.inputWith(file.Identity))
	}
	return err
}

func (f existingFile) isNotOwn() bool {
	return f.ownOnly && f.Found && !f.Special && !f.IsDir && !f.IsLink && f.Label == ""
}

var errNotOwn = errors.New("tproc did not write it or it was changed since")

// notOwnError names all the files at once, since a copied folder has many.
func notOwnError(files []existingFile) error {
	paths := pathsOf(slices.DeleteFunc(slices.Clone(files), func(f existingFile) bool { return !f.isNotOwn() }))
	if len(paths) == 1 {
		return invalidf("%s would be replaced, and %w; remove it, or write elsewhere", paths[0], errNotOwn)
	}
	others := paths[1:]
	for i, path := range others {
		others[i] = strings.TrimPrefix(path, folderOf(paths[0]))
	}
	return invalidf("%s would be replaced, and %w, as with %s; remove them, or write elsewhere", paths[0], errNotOwn, someOf(others))
}

// inputWith names the file of a source that has an identity, or gives "".
func (s *source) inputWith(identity string) string {
	for _, in := range s.inputs {
		if identity != "" && identity == in.Entry().Identity {
			return in.Name()
		}
	}
	return ""
}

// checkAgain repeats the plan's checks just before some outputs of a task are published. Their work may have taken hours.
func (r *run) checkAgain(ctx context.Context, t *task, outputs []*output) (obsolete []existingFile, err error) {
	var files []existingFile
	if r.NoClobber || slices.ContainsFunc(outputs, func(o *output) bool { return o.nameIsChosen }) {
		if files, err = r.examine(ctx, outputs); err != nil {
			return nil, err
		}
	}
	return r.checkReplacing(ctx, t.work, files, t.digest)
}

// linkedFolder gives a symbolic link that lies between a folder and a path below it, or "" if there is none.
func (r *run) linkedFolder(folder, path string) string {
	if s3.IsURL(path) {
		return ""
	}
	for below := folderOf(path); len(below) > len(folder); below = folderAbove(below) {
		link := below[:len(below)-1]
		if name := filepath.Base(link); name != "." && name != ".." && r.realPath(below) != r.realPath(link) {
			return link
		}
	}
	return ""
}

// refuseLinkedFolder refuses to write through a link to a folder. Replacing the link would hide all that it leads to.
func (r *run) refuseLinkedFolder(path string) error {
	d := &r.destination
	if !d.isFolder && d.template == nil {
		return nil
	}
	if link := r.linkedFolder(d.folder, path); link != "" {
		return invalidf("%s would be written through the link %s, into a folder that is not the output; "+
			"remove the link, or name that folder as the output", path, link)
	}
	return nil
}
