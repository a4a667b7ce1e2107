package inputs

import (
	"context"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/formats"
	"github.com/tproc/tproc/io/sidecar"
)

// This file finds the sidecars that hold the quantization parameters of single-tensor files.

// withoutAttachedSidecars leaves out the sidecars that will be read with their codes. A shell's glob lists them too.
func withoutAttachedSidecars(matches []Match) []Match {
	if !slices.ContainsFunc(matches, Match.IsNamedAsSidecar) {
		return matches
	}
	attached := map[string]bool{}
	for _, m := range matches {
		if formats.IsSingleTensor(m.Path) {
			attached[sidecar.Path(m.Path)] = true
			attached[sidecar.Long(m.Path).Path()] = true
		}
	}
	return slices.DeleteFunc(matches, func(m Match) bool { return attached[m.Path] })
}

// IsNamedAsSidecar reports whether the path ends as those of sidecars do.
func (m Match) IsNamedAsSidecar() bool { return sidecar.IsSidecar(m.Path) }

// withoutSidecars leaves out all sidecars, also those whose codes are not among the matches.
// A file that only has the name of a sidecar is somebody's data, and stays.
func (f *Finder) withoutSidecars(ctx context.Context, matches []Match) ([]Match, error) {
	matches = withoutAttachedSidecars(matches) // spares opening most of them
	kept := matches[:0]
	for _, m := range matches {
		if m.IsNamedAsSidecar() {
			recorded, err := sidecar.IsRecorded(ctx, f.Stores.Of(m.Path), m.Path)
			if err != nil {
				return nil, errs.InFile(m.Path, err)
			}
			if recorded {
				continue
			}
		}
		kept = append(kept, m)
	}
	return kept, nil
}

// attachSidecar gives a file's tensor the parameters in its sidecar, if it has one.
// It looks beside a symbolic link and then beside its target, since a hub's cache links both files.
func (o *Opener) attachSidecar(ctx context.Context, s *Source, file *File, options format.ReadOptions) error {
	options.Take = nil
	options.Exclude = nil
	for _, codes := range o.Stores.LinkChain(file.Path) {
		opened, err := sidecar.Attach(ctx, o.Stores.Of(codes), codes, file.File, options)
		s.add(opened...)
		if err != nil {
			return err
		}
		if len(opened) > 0 {
			file.HasLongSidecar = opened[0].Name() == sidecar.Long(file.Path).Path()
			return nil
		}
	}
	file.MissingSidecar = sidecar.Path(file.Path)
	return nil
}

// describeRaw fills in the type and shape of a headerless file from the sidecar that attachSidecar would find.
func (o *Opener) describeRaw(ctx context.Context, path string, options format.ReadOptions) (_ format.ReadOptions, err error) {
	for _, codes := range o.Stores.LinkChain(path) {
		if options, err = sidecar.RawOptions(ctx, o.Stores.Of(codes), codes, options); err != nil {
			break
		}
	}
	return options, err
}

// isDescribedRaw reports whether a path has the extension of a headerless file, and the user or a sidecar gives its type.
func (o *Opener) isDescribedRaw(ctx context.Context, path string) bool {
	if !formats.IsHeaderless(path) {
		return false
	}
	if !o.Input.Type.IsZero() {
		return true
	}
	options, err := o.describeRaw(ctx, path, o.ReadOptions())
	return err != nil || !options.Type.IsZero() // an error shows again when the file is read
}
