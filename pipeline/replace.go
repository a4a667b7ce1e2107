package pipeline

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/tproc/tproc/io/s3"
	"github.com/tproc/tproc/io/sidecar"
	"github.com/tproc/tproc/io/store"
)

// A run replaces the paths that the user named: the output itself, what a template spells, and the name of an input
// in a folder. The names of sidecars, of the pieces of a split, and of a model's or a dataset's files are tproc's
// choice, so there it replaces only what it wrote itself. The checks are made in the plan, and again under the lock.

// existingFile is a path that a run will write or remove, and what lies there now.
type existingFile struct {
	store.Existing
	path   string
	output *output // nil for a sidecar, and for a file that is removed
}

// folderRules is what a unit's outputs demand of the other files in their folder.
type folderRules struct {
	// folderChecks refuse files that would be taken for a part of the outputs.
	folderChecks []func(context.Context) error
	// findObsolete, if set, lists the files of an earlier run that must go.
	findObsolete func(context.Context) ([]existingFile, error)
	// removals is set if the outputs make sense only together. It gives the paths to remove, in order, before any is published.
	removals func(obsolete []existingFile) []string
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
		files = append(files, existingFile{path: o.path, output: o})
		if o.withSidecar {
			files = append(files, existingFile{path: o.sidecar.Path()})
		}
	}
	return files, r.lookAt(ctx, files)
}

// checkOldSidecar refuses plain data that would remove a sidecar which must stay.
func (r *run) checkOldSidecar(ctx context.Context, w *work, o *output) error {
	if !o.format.Lone || o.withSidecar || r.destination.isStream {
		return nil
	}
	path, err := sidecar.Beside(ctx, r.storeOf(o.path), o.target)
	if path == "" {
		return err
	}
	old, err := r.existing(ctx, path)
	if err != nil {
		return err
	}
	return r.checkLoss(w, existingFile{Existing: old, path: path})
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
		if err == nil && file.output != nil && (file.Found || r.NoClobber) {
			err = r.checkOldSidecar(ctx, w, file.output)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, check := range w.folderChecks {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	if w.findObsolete == nil {
		return nil, nil
	}
	return w.findObsolete(ctx)
}

// checkLoss refuses to replace or remove a file that the user may want.
func (r *run) checkLoss(w *work, file existingFile) (err error) {
	switch {
	case !file.Found || file.Special || file.IsDir:
		return nil
	case r.NoClobber:
		err = clobberError(file.path)
	case file.WriteProtected:
		err = invalidIn(file.path, store.ErrWriteProtected)
	case file.output != nil && file.output.nameIsChosen && !file.IsLink && file.Label == "":
		err = invalidf("%s would be replaced, and tproc did not write it or it was changed since; remove it, or write elsewhere", file.path)
	default:
		return nil
	}
	// Nobody should be told to remove an input.
	for _, in := range w.inputs {
		if file.Identity != "" && file.Identity == in.Entry().Identity {
			return inputError(file.path, in.Name())
		}
	}
	return err
}

func clobberError(path string) error {
	return invalidf("%s exists, and --no-clobber keeps it; remove it, or write elsewhere", path)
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
