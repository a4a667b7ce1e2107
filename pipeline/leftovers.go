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
func (r *run) splitsIn(ctx context.Context, folder string) earlierSplits {
	list, _ := r.splits.LoadOrStore(folder, sync.OnceValue(func() earlierSplits {
		names, _ := r.list(ctx, folder, "*-of-*") // a folder may take files without showing them
		splits := earlierSplits{}
		for _, name := range slices.Backward(names) {
			if whole, count := parsePiece(name); count > 0 {
				if splits[whole] == nil {
					splits[whole] = map[int]string{}
				}
				splits[whole][count] = name
			}
		}
		return splits
	}))
	return list.(func() earlierSplits)()
}

// refuseLeftovers refuses a split into count pieces that would leave some of an earlier one for a glob to join to them.
// The path is the one that a further piece would have.
func (r *run) refuseLeftovers(ctx context.Context, next string, count int) error {
	leftover := ""
	if r.destination.has("index") {
		if _, err := r.statOutput(ctx, next); err == nil {
			leftover = next
		}
	} else {
		folder := folderOf(next)
		whole, _ := parsePiece(next[len(folder):])
		for other, name := range r.splitsIn(ctx, folder)[whole] {
			if other != count {
				leftover = max(leftover, folder+name)
			}
		}
	}
	if leftover == "" {
		return nil
	}
	return invalidf("%s would be left over from an earlier split, since this one makes %d files; remove the earlier pieces, or write elsewhere", leftover, count)
}

// piecesMayChange reports that a survey cannot count the pieces of a split, as zero points take room only if some are not zero.
func (r *run) piecesMayChange(w *work, f *format.Format) bool {
	return w.surveying && r.Output.Split.Bytes > 0 && !f.Lone &&
		slices.ContainsFunc(w.Tensors, func(t *stages.Tensor) bool { return t.Quant != nil && t.Quant.ZeroPoint != nil })
}
