// Package outputs decides which files a dataset becomes once its stages have run, and lays each of them out.
// It writes nothing: a File has a format's Layout and the Filler that computes its tensors, and package execute runs those.
package outputs

import (
	"context"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/io/format"
)

// Group is all the outputs of one input.
type Group struct {
	*inputs.Dataset
	Session *engine.Session
	// DryRun is set if Session only forecasts, so that the files are laid out without a look at the data.
	DryRun bool

	// Files are in the order in which they are to be published.
	Files []*File
	replace.Rules
	// Closing is set if the input is one of several whose outputs make up one set.
	Closing *Closing
	// AlsoLocks, if set, is the path of another kind of output that must not be published beside these.
	AlsoLocks string
}

// Paths lists the files that the group makes, sidecars too.
func (g *Group) Paths() (paths []string) {
	for _, f := range g.Files {
		paths = append(paths, f.Paths()...)
	}
	return paths
}

// File is one output.
type File struct {
	Path   string
	Format *format.Format
	Header *format.File
	Layout *format.Layout
	Filler *Filler
	// SingleTensor is filled in for a format that is so.
	replace.SingleTensor
	Ownership
	// Later, if set, lays the file out when it is needed, to save memory. Until then only Path, Format and Ownership are set.
	Later func(ctx context.Context, session *engine.Session) (*File, error)
}

// Ownership says what an output may replace, and what later runs learn from it.
type Ownership struct {
	// NameIsChosen is set if tproc, and not the user, chose the file's name.
	NameIsChosen bool
	label.Membership
	// AccessOf, if set, names the file whose mode and group the output gets if it replaces none.
	AccessOf string
}

// Paths lists the file and its sidecar.
func (f *File) Paths() []string {
	if f.HasSidecar {
		return []string{f.Path, f.Sidecar.Path()}
	}
	return []string{f.Path}
}

// LaidOut returns the file with its layout, which it may have put off.
func (f *File) LaidOut(ctx context.Context, session *engine.Session) (*File, error) {
	if f.Later == nil {
		return f, nil
	}
	whole, err := f.Later(ctx, session)
	if err == nil {
		whole.Ownership = f.Ownership
	}
	return whole, err
}

// Targets lists the paths of some files for a replace.Guard.
// A sidecar is not OwnOnly, since sidecar.Choose has told by its content whose it is.
func Targets(files []*File) (targets []replace.File) {
	for _, f := range files {
		target := replace.File{Path: f.Path, OwnOnly: f.NameIsChosen || f.Format.IsTree(), IsTree: f.Format.IsTree()}
		if f.Format.SingleTensor {
			target.Single = &f.SingleTensor
		}
		targets = append(targets, target)
		if f.HasSidecar {
			targets = append(targets, replace.File{Path: f.Sidecar.Path()})
		}
	}
	return targets
}

// Closing is a small file that makes one set of the outputs of several inputs, as dataset_dict.json does of splits.
// The first of those inputs to be replaced removes it, and the run writes it when all are done.
// The outputs of two runs then never load as one set.
type Closing struct {
	Path   string
	Text   []byte
	Inputs int  // how many there are
	First  bool // this input is the first of them
}

// Label is the same in every run that writes the same text.
func (c *Closing) Label() string { return label.Label{Made: label.Hash(c.Text).String()}.String() }

// Check looks at the file's path, and refuses to replace somebody else's file. The source may be nil.
func (c *Closing) Check(ctx context.Context, guard *replace.Guard, s *inputs.Source) (replace.File, error) {
	old, err := guard.Stores.Existing(ctx, c.Path)
	file := replace.File{Existing: old, Path: c.Path, OwnOnly: true}
	if err != nil || guard.InCluster() && old.Label == c.Label() {
		return file, err
	}
	return file, guard.CheckLoss(s, file)
}
