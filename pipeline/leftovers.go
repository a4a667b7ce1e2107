package pipeline

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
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

// checkSplit refuses a split that would leave files of an earlier run, which a glob would join to its pieces.
func (r *run) checkSplit(ctx context.Context, w *work, n naming, f *format.Format) error {
	d, keepsFormat := &r.destination, f == w.parts[0].format
	isInput := func(identity string) bool { return w.inputWith(identity) != "" }
	var leftover string
	var err error
	if d.has("index") {
		spell := func(index int) string {
			return d.pathFor(naming{input: n.input, tensor: n.tensor, index: index}, f, keepsFormat)
		}
		leftover, err = r.findNumbered(ctx, spell, n.count, isInput)
	} else {
		leftover, err = r.findOtherSplit(ctx, d.pathFor(naming{input: n.input, tensor: n.tensor}, f, keepsFormat), n.count, isInput)
	}
	if err != nil || leftover == "" {
		return err
	}
	return leftoverError(leftover, n.count)
}

func leftoverError(path string, count int) error {
	return invalidf("%s would be left over from an earlier run, since the count of files is now %d; remove the earlier ones, or write elsewhere", path, count)
}

// findOtherSplit gives the file whole, unless it is an input, or a piece of it from a split of another count; or else "".
func (r *run) findOtherSplit(ctx context.Context, whole string, count int, isInput func(identity string) bool) (string, error) {
	old, err := r.existing(ctx, whole)
	if err != nil || old.Found && !old.IsDir && !isInput(old.Identity) {
		return whole, err
	}
	return r.findPiece(ctx, whole, count)
}

// checkUnsplit refuses a file of an output folder that holds the pieces of an earlier run for the same input.
func (r *run) checkUnsplit(ctx context.Context, w *work, path string) error {
	piece, err := r.findPiece(ctx, path, 0)
	if errors.Is(err, fs.ErrPermission) {
		return nil // a folder may take files without showing them
	}
	if piece == "" {
		return err
	}
	old, err := r.existing(ctx, piece)
	if old.Label == "" || w.inputWith(old.Identity) != "" {
		return err
	}
	return leftoverError(piece, 1)
}

// findPiece gives a piece of the file whole from a split that does not have count pieces, or "".
func (r *run) findPiece(ctx context.Context, whole string, count int) (string, error) {
	folder, prefix := folderOf(whole), stemOf(whole)+"-"
	names, err := r.sortedNames(ctx, folder, "*-of-*")
	at, _ := slices.BinarySearch(names, prefix)
	for _, name := range names[at:] {
		if !strings.HasPrefix(name, prefix) {
			break
		}
		if of, other := parsePiece(name); of == nameOf(whole) && other != count {
			return folder + name, nil
		}
	}
	return "", err
}

// piecesMayChange reports that a survey cannot count the pieces of a split, as zero points take room only if some are not zero.
func (r *run) piecesMayChange(w *work, f *format.Format) bool {
	return w.surveying && r.Output.Split.Bytes > 0 && !f.SingleTensor &&
		slices.ContainsFunc(w.Tensors, func(t *lazy.Tensor) bool { return t.Quant != nil && t.Quant.ZeroPoint != nil })
}
