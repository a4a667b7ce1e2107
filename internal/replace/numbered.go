package replace

import (
	"context"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/storage"
)

// This file finds the files that an earlier run left through a template with {index}.

// Numbered describes a run for CheckNumbered.
type Numbered struct {
	// Outputs yields each input, as its Match.Below, with the paths of its outputs.
	Outputs iter.Seq2[string, []string]
	// IsInput reports whether the file that has an identity is read by the run.
	IsInput func(identity string) bool
}

// CheckNumbered refuses a run that numbers its inputs with {index}, if files of an earlier run would remain among its own.
func (g *Guard) CheckNumbered(ctx context.Context, run Numbered) error {
	d := g.destination
	if !d.Has(destination.Index) || d.Has(destination.Name) || g.Splits() {
		return nil
	}
	if d.Has(destination.Stem) {
		return g.checkRenumbered(ctx, run)
	}
	pathFor := func(index int) string { return d.Expand(destination.Naming{Index: index}) }
	leftover, err := g.findNumbered(ctx, pathFor, g.inputs, run.IsInput)
	if err != nil || leftover == "" {
		return err
	}
	return leftoverError(leftover, g.inputs)
}

// findNumbered returns a file whose path is pathFor an index of count or more, and that is no input, or else "".
// If such a path ends in a slash, any file in that folder counts.
func (g *Guard) findNumbered(ctx context.Context, pathFor func(index int) string, count int, isInput func(identity string) bool) (string, error) {
	first := pathFor(0)
	start := commonPrefix(first, pathFor(math.MaxInt))
	folder := storage.Folder(start)
	depth := strings.Count(first[len(folder):], "/")
	names, err := g.sortedNames(ctx, folder, "*[0-9]*"+strings.Repeat("/*", depth))
	if err != nil {
		return "", err
	}
	prefix := start[len(folder):]
	for _, name := range withPrefix(names, prefix) {
		rest := name[len(prefix):]
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
		index, err := strconv.Atoi(digits)
		if err != nil || index < count {
			continue
		}
		path, spelled := folder+name, pathFor(index)
		if path != spelled && (!storage.EndsInSlash(spelled) || !strings.HasPrefix(path, spelled)) {
			continue
		}
		if file, err := g.earlierOutput(ctx, path); err != nil || !isInput(file.Identity) {
			return path, err
		}
	}
	return "", nil
}

func commonPrefix(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// checkRenumbered refuses a template with {index} and {stem} if an earlier run gave one of the inputs another index.
func (g *Guard) checkRenumbered(ctx context.Context, run Numbered) error {
	d := g.destination
	expression, glob := d.Pattern()
	if expression == nil || d.IsFolder {
		return nil
	}
	names, err := g.sortedNames(ctx, d.Folder, glob)
	stems, outputs := map[string]bool{}, map[string]bool{}
	for below, paths := range run.Outputs {
		stems[destination.Naming{Below: below}.Stem()] = true
		for _, path := range paths {
			outputs[path] = true
		}
	}
	for _, name := range names {
		found := expression.FindStringSubmatch(name)
		if found != nil && stems[found[expression.SubexpIndex("stem")]] && !outputs[d.Folder+name] {
			return errs.Invalidf("%s would be left over from an earlier run, which gave that input another index; "+
				"remove the earlier files, or write elsewhere", d.Folder+name)
		}
	}
	return err
}
