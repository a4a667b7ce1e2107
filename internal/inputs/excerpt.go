package inputs

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

// An excerpt is a dataset that holds only what a few tensors of another are made from. See Source.Placeholders.

// LoadExcerpt gives the real tensors that the placeholders d.Tensors[from:to] are made from, as they were before any stage.
func (o *Opener) LoadExcerpt(d *Dataset, from, to int) (excerpt *Dataset, err error) {
	excerpt = &Dataset{Source: d.Source, File: d.Excerpt(), Decisions: d.Decisions, wanted: d.Tensors[from:to]}
	var sources []*format.Tensor
	seen := map[*format.Tensor]bool{}
	for _, t := range excerpt.wanted {
		for _, source := range t.Sources {
			if !seen[source] {
				seen[source] = true
				sources = append(sources, source)
			}
		}
	}
	excerpt.LacksTensors = len(sources) < d.loadedTensors
	files := narrow(d.Files, sources)
	if excerpt.Tensors, err = o.loadFile(excerpt, files[0]); err == nil && d.Join == job.Mean {
		err = o.average(excerpt, files)
	}
	return excerpt, err
}

// narrow leaves the first file with some of its tensors, and the others with those of the same names.
func narrow(files []File, tensors []*format.Tensor) []File {
	isKept := make(map[string]bool, len(tensors))
	for _, t := range tensors {
		isKept[t.Name] = true
	}
	narrowed := slices.Clone(files)
	narrowed[0].File = &format.File{Tensors: tensors}
	for i := 1; i < len(files); i++ {
		kept := slices.DeleteFunc(slices.Clone(files[i].Tensors), func(t *format.Tensor) bool { return !isKept[t.Name] })
		narrowed[i].File = &format.File{Tensors: kept}
	}
	return narrowed
}

// HoldsPlaceholders reports whether the tensors have no data.
func (d *Dataset) HoldsPlaceholders() bool { return d.Placeholders && !d.IsExcerpt() }

// KeepWanted leaves an excerpt whose stages have run with the tensors that it was loaded for.
// A stage that makes several tensors of one may have given it more. Any other dataset stays as it is.
func (d *Dataset) KeepWanted() error {
	if !d.IsExcerpt() {
		return nil
	}
	byName := make(map[string]*lazy.Tensor, len(d.Tensors))
	for _, t := range d.Tensors {
		byName[t.Name] = t
	}
	d.Tensors = make([]*lazy.Tensor, len(d.wanted))
	for i, wanted := range d.wanted {
		if d.Tensors[i] = byName[wanted.Name]; d.Tensors[i] == nil {
			return fmt.Errorf("a stage made tensor %q when it saw the whole model, and not when it saw one weights file", wanted.Name)
		}
	}
	return nil
}
