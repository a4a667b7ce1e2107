package pipeline

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
)

var pieceName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(.*)-\d{5,}-of-(\d{5,})$`) })

// parsePiece gives "x.npy" and 3 for "x-00001-of-00003.npy", and a count of 0 for any other kind of name.
func parsePiece(name string) (whole string, count int) {
	extension := filepath.Ext(name)
	if found := pieceName().FindStringSubmatch(name[:len(name)-len(extension)]); found != nil {
		count, _ = strconv.Atoi(found[2])
		return found[1] + extension, count
	}
	return name, 0
}

// earlierSplits has the name of one piece of each split in a folder, by the whole's name and the count.
type earlierSplits map[string]map[int]string

// splitsIn lists a folder once, however many inputs are split into it.
func (r *run) splitsIn(ctx context.Context, folder string) (earlierSplits, error) {
	list, _ := r.splits.LoadOrStore(folder, sync.OnceValues(func() (earlierSplits, error) {
		names, err := r.list(ctx, folder, "*-of-*")
		splits := earlierSplits{}
		for _, name := range slices.Backward(names) {
			if whole, count := parsePiece(name); count > 0 {
				if splits[whole] == nil {
					splits[whole] = map[int]string{}
				}
				splits[whole][count] = name
			}
		}
		return splits, err
	}))
	return list.(func() (earlierSplits, error))()
}

// expectNoLeftovers has the unit refused if its count numbered files would leave some of an earlier run for a glob
// to join to them. The path next is the one that a further file would have.
func (r *run) expectNoLeftovers(w *work, f *format.Format, next string, count int) {
	if r.piecesMayChange(w, f) {
		return
	}
	w.folderChecks = append(w.folderChecks, func(ctx context.Context) error {
		leftover, err := r.findLeftover(ctx, next, count)
		if err != nil || leftover == "" {
			return err
		}
		return invalidf("%s would be left over from an earlier run, since this one makes %d files; remove the earlier ones, or write elsewhere", leftover, count)
	})
}

func (r *run) findLeftover(ctx context.Context, next string, count int) (leftover string, err error) {
	if r.destination.has("index") {
		if file, err := r.existing(ctx, next); !file.Found {
			return "", err
		}
		return next, nil
	}
	folder := folderOf(next)
	whole, _ := parsePiece(next[len(folder):])
	splits, err := r.splitsIn(ctx, folder)
	for other, name := range splits[whole] {
		if other != count {
			leftover = max(leftover, folder+name)
		}
	}
	return leftover, err
}

// piecesMayChange reports that a survey cannot count the pieces of a split, as zero points take room only if some are not zero.
func (r *run) piecesMayChange(w *work, f *format.Format) bool {
	return w.surveying && r.Output.Split.Bytes > 0 && !f.Lone &&
		slices.ContainsFunc(w.Tensors, func(t *stages.Tensor) bool { return t.Quant != nil && t.Quant.ZeroPoint != nil })
}
