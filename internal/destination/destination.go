// Package destination interprets a job's output path, and gives each output file its path and its format.
package destination

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/formats"
)

// Destination is a file, a folder, a template or a stream.
type Destination struct {
	// Path is the job's output path. It ends in a slash for a folder that is not a template.
	Path string
	// IsFolder is set if each output takes the name of its input.
	IsFolder bool
	// Folder holds every output of a folder or a template. It is empty or ends in a slash.
	Folder string
	// IsStream is set for standard output, a FIFO or a device, beside which no other file can be put.
	IsStream bool
	// Format is the one that the user named, or nil.
	Format *format.Format

	template []segment // nil unless the path has placeholders
}

// Find interprets the job's output path. A path without an extension that does not exist is a folder
// if the job reads many inputs, which readsMany is then asked.
func Find(ctx context.Context, env job.Env, readsMany func(context.Context) (bool, error)) (d *Destination, err error) {
	d = &Destination{Path: env.OutputPath()}
	if d.Format, err = env.Output.Format.Find(); err != nil {
		return nil, err
	}
	if d.Format != nil && !d.Format.Writable() {
		return nil, errs.Invalidf("%s can be read but not written; write %s", d.Format.Name, d.Format.WrittenAs.Name)
	}
	if d.Path == storage.Standard {
		d.IsStream = true
		return d, nil
	}
	output := env.Output
	namesTree := formats.TreeNamed(output.Path) != nil && (d.Format == nil || d.Format.IsTree())
	if namesTree { // a shell completes the name of a folder with a slash
		output.Path = storage.WithoutSlash(output.Path)
		d.Path = storage.WithoutSlash(d.Path)
	}
	if err := d.parse(output); err != nil || d.template != nil || namesTree {
		return d, err
	}
	d.IsFolder = storage.EndsInSlash(d.Path)
	if !d.IsFolder {
		if err := d.look(ctx, env.Stores, readsMany); err != nil {
			return nil, errs.InFile(d.Path, err)
		}
	}
	if d.IsFolder {
		d.Path = strings.TrimSuffix(d.Path, "/") + "/"
		d.Folder = d.Path
	}
	return d, nil
}

// look sets IsFolder and IsStream by what is at the path.
func (d *Destination) look(ctx context.Context, stores *storage.Stores, readsMany func(context.Context) (bool, error)) error {
	entry, found, err := stores.Stat(ctx, d.Path)
	switch {
	case err != nil:
	case found && entry.IsDir:
		var tree *format.Format
		tree, err = formats.TreeAt(ctx, stores, d.Path)
		d.IsFolder = tree == nil
	case found:
		d.IsStream = entry.Identity == ""
	case storage.Extension(d.Path) == "":
		d.IsFolder, err = readsMany(ctx)
	}
	return err
}

// HasName reports whether each tensor gets an output of its own.
func (d *Destination) HasName() bool { return d.Has(Name) }

// FormatFor picks the format of the outputs of an input that has a format.
func (d *Destination) FormatFor(input *format.Format) (*format.Format, error) {
	ending := d.Path
	if d.template != nil {
		ending = d.template[len(d.template)-1].text
	}
	named := formats.ByOutputExtension(ending)
	switch {
	case d.Format != nil && d.Format.Headerless && named != nil && named != d.Format && !d.IsFolder:
		return nil, errs.Invalidf("the output %s is named as %s, and its format is raw; end it in .bin, or set format: %[2]s", d.Path, named.Name)
	case d.Format != nil:
		return d.Format, nil
	case named != nil && !d.IsFolder:
		return named, nil
	case d.IsFolder || d.IsStream || storage.Extension(ending) == "":
		return cmp.Or(input.WrittenAs, input), nil
	}
	if read := formats.ByExtension(ending); read != nil {
		return nil, errs.Invalidf("the output %s is named as %s, which can be read but not written; end it in %s",
			d.Path, read.Name, read.WrittenAs.Extensions[0])
	}
	return nil, errs.Invalidf("the output %s has the extension of no format; end it with / for a folder, or give its format: %s", d.Path, formats.List())
}

// Naming is what decides the path of one output.
type Naming struct {
	Below  string // the input's path below its folder, or below the fixed start of its glob
	Tensor string // for {name}
	Index  int    // for {index}
	// Piece counts from 0 among the Pieces of a split. Pieces is 0 if there is no split.
	Piece, Pieces int
}

func (n Naming) below() string {
	if n.Below == storage.Standard {
		return "stdin"
	}
	return n.Below
}

// PathFor returns the path of an output in format f. If keepsFormat is set, the input has that format too, and
// an output in a folder keeps the input's extension.
func (d *Destination) PathFor(n Naming, f *format.Format, keepsFormat bool) string {
	path := d.Expand(n)
	if d.IsFolder {
		below := n.below()
		if !keepsFormat || filepath.Ext(below) == "" {
			below = strings.TrimSuffix(below, filepath.Ext(below)) + f.Extensions[0]
		}
		path += WithoutClimbing(below)
	}
	if n.Pieces > 0 && !d.Has(Index) {
		path = format.NumberedName{Whole: path, Number: n.Piece + 1, Count: n.Pieces}.String()
	}
	return path
}

// FolderFor returns the folder of an input's outputs, as far as that is known before the input is opened.
func (d *Destination) FolderFor(n Naming) string {
	path := d.Expand(n)
	if d.IsFolder {
		path += n.Below
	}
	return storage.Folder(path)
}

// WithoutClimbing escapes each ".." of a path, so that it stays below its folder. An object's key may have such parts.
func WithoutClimbing(path string) string {
	names := strings.Split(filepath.ToSlash(path), "/")
	for i, name := range names {
		if name == ".." {
			names[i] = "%2E."
		}
	}
	return strings.Join(names, "/")
}

// Stem is what {stem} stands for.
func (n Naming) Stem() string { return StemOf(n.below()) }
