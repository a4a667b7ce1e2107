// Package replace decides which existing files a run may replace or remove.
//
// A run replaces the paths that the user named: the output itself, what a template spells, and the name of an input
// in a folder. The names of sidecars, of the pieces of a split, and of a model's or a dataset's files are tproc's
// choice, so there it replaces only what it wrote itself. The checks are made in the plan, and again under the lock.
package replace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// Guard makes the checks for one run. Its methods may be called from many goroutines.
type Guard struct {
	job.Env
	destination *destination.Destination
	checks      []FileCheck
	inputs      int
	// readsSidecar is set if some input has the name of a sidecar.
	readsSidecar bool
	listings     sync.Map // see sortedNames
	trees        sync.Map // the paths of the outputs that Look has been told are trees
	writesTrees  atomic.Bool
	outerTrees   outerTrees
}

// FileCheck lets a kind of file set refuse that one of its files is replaced by an output of a source.
type FileCheck func(ctx context.Context, g *Guard, s *inputs.Source, file File) error

// NewGuard returns the Guard of a run that has some inputs.
func NewGuard(env job.Env, to *destination.Destination, all []*inputs.Input, checks []FileCheck) *Guard {
	hasSidecar := func(in *inputs.Input) bool { return slices.ContainsFunc(in.Matches, inputs.Match.IsNamedAsSidecar) }
	return &Guard{Env: env, destination: to, checks: checks, inputs: len(all), readsSidecar: slices.ContainsFunc(all, hasSidecar)}
}

// File is a path that a run will write or remove, and what lies there now.
type File struct {
	store.Existing
	Path string
	// OwnOnly is set if the file may be replaced only if tproc wrote it.
	OwnOnly bool
	// IsTree is set for an output that is a folder of files.
	IsTree bool
	// Single is set for an output in a single-tensor format.
	Single *SingleTensor
}

// Paths returns those of some files.
func Paths(files []File) []string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.Path
	}
	return paths
}

// Rules is what the outputs of one input demand of the other files in their folder.
type Rules struct {
	// Checks refuse files that would be mistaken for some of the outputs.
	Checks []func(context.Context) error
	// FindObsolete, if set, lists the files of an earlier run that must go.
	FindObsolete func(context.Context) ([]File, error)
	// Removals is set if the outputs make sense only together.
	// It returns the paths to remove, in order, before any output is published.
	Removals func(obsolete []File) []string
}

// CheckFolder applies the rules, and returns the obsolete files.
func (r *Rules) CheckFolder(ctx context.Context) ([]File, error) {
	for _, check := range r.Checks {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	if r.FindObsolete == nil {
		return nil, nil
	}
	return r.FindObsolete(ctx)
}

// Look fills in what lies at the path of each file.
func (g *Guard) Look(ctx context.Context, files []File) error {
	return parallel.ForEach(ctx, len(files), max(1, g.FilesAtOnce()/g.inputs), func(i int) (err error) {
		file := &files[i]
		if file.Path == storage.Standard {
			file.Existing = store.Existing{Found: true, Special: true, Entry: store.Entry{Identity: store.IdentityOf(g.Output.Writer)}}
			return nil
		}
		if file.IsTree {
			return g.lookAtTree(ctx, file)
		}
		file.Existing, err = g.Stores.Existing(ctx, file.Path)
		return err
	})
}

// LookAt returns what lies at each of some paths.
func (g *Guard) LookAt(ctx context.Context, paths []string) ([]File, error) {
	files := make([]File, len(paths))
	for i, path := range paths {
		_, isTree := g.trees.Load(path)
		files[i] = File{Path: path, IsTree: isTree}
	}
	return files, g.Look(ctx, files)
}

// Check refuses to write files, which Look has filled in, if that would cost the user something.
// They are outputs of s that have a digest. It returns the files that they make obsolete, which the commit removes.
func (g *Guard) Check(ctx context.Context, s *inputs.Source, rules *Rules, files []File, digest label.Digest) (obsolete []File, err error) {
	for _, file := range files {
		// Shards publish some files before the finish, and may run twice.
		if g.InCluster() && file.isMadeFrom(digest) {
			continue
		}
		// A resumed run keeps the trees that it has published.
		if g.Resume && file.IsTree && AreMadeFrom(digest, []File{file}) {
			continue
		}
		err := g.checkFile(ctx, s, file)
		if errors.Is(err, ErrNotOwn) {
			return nil, notOwnError(files)
		}
		if err != nil {
			return nil, err
		}
		sidecars, err := g.oldSidecars(ctx, s, file)
		if err != nil {
			return nil, err
		}
		obsolete = append(obsolete, sidecars...)
	}
	for _, file := range obsolete {
		if err := g.CheckLoss(s, file); err != nil {
			return nil, err
		}
	}
	others, err := rules.CheckFolder(ctx)
	return append(obsolete, others...), err
}

func (g *Guard) checkFile(ctx context.Context, s *inputs.Source, file File) error {
	if err := cmp.Or(g.checkApart(s, file), g.outerTrees.check(ctx, g.Stores, file), g.CheckLoss(s, file)); err != nil {
		return err
	}
	if file.IsTree {
		return g.checkTree(file)
	}
	for _, check := range g.checks {
		if err := check(ctx, g, s, file); err != nil {
			return err
		}
	}
	return nil
}

// CheckLoss refuses to replace or remove a file that the user may want to keep. The source may be nil.
func (g *Guard) CheckLoss(s *inputs.Source, file File) (err error) {
	switch {
	case !file.Found || file.Special || file.IsDir:
		return nil
	case g.NoClobber:
		err = errs.Invalidf("%s exists, and --no-clobber keeps it; remove it, or write elsewhere", file.Path)
	case file.WriteProtected:
		err = errs.InvalidIn(file.Path, store.ErrWriteProtected)
	case file.isNotOwn():
		err = notOwnError([]File{file})
	default:
		return nil
	}
	// The user must not be advised to remove an input.
	if s != nil && s.PathWith(file.Identity) != "" {
		return InputError(file.Path, s.PathWith(file.Identity))
	}
	return err
}

// InputError refuses an output that is the same file as an input.
func InputError(output, input string) error {
	return errs.Invalidf("the output %s is also the input %s, and an input is never changed; write elsewhere", output, input)
}

func (f File) isNotOwn() bool {
	return f.OwnOnly && f.Found && !f.Special && !f.IsDir && !f.IsLink && f.Label == ""
}

// ErrNotOwn is the reason for keeping a file that has no label.
var ErrNotOwn = errors.New("tproc did not write it or it was changed since")

// notOwnError names all such files at once, since a copied folder has many.
func notOwnError(files []File) error {
	paths := Paths(slices.DeleteFunc(slices.Clone(files), func(f File) bool { return !f.isNotOwn() }))
	first, others := paths[0], paths[1:]
	if len(others) == 0 {
		return errs.Invalidf("%s would be replaced, and %w; remove it, or write elsewhere", first, ErrNotOwn)
	}
	for i, path := range others {
		others[i] = strings.TrimPrefix(path, storage.Folder(first))
	}
	return errs.Invalidf("%s would be replaced, and %w, as with %s; remove them, or write elsewhere", first, ErrNotOwn, errs.SomeOf(others))
}

// RefuseLinkedFolder refuses to write through a link to a folder. Replacing the link instead would hide all that it leads to.
func (g *Guard) RefuseLinkedFolder(path string) error {
	if !g.destination.IsFolder && !g.destination.IsTemplate() {
		return nil
	}
	if link := g.Stores.LinkedFolder(g.destination.Folder, path); link != "" {
		return errs.Invalidf("%s would be written through the link %s, into a folder that is not the output; "+
			"remove the link, or name that folder as the output", path, link)
	}
	return nil
}
