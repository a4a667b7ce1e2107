package replace

import (
	"context"
	"slices"

	"github.com/tproc/tproc/internal/label"
)

// AreMadeFrom reports whether the labels of some files all show that they are the outputs that have a digest.
func AreMadeFrom(digest label.Digest, files []File) bool {
	return !digest.IsZero() && !slices.ContainsFunc(files, func(file File) bool { return !file.isMadeFrom(digest) })
}

func (f File) isMadeFrom(digest label.Digest) bool {
	return label.Parse(f.Label).Made == label.Made(digest, f.Path)
}

// UpToDate is AreMadeFrom for paths that have not been looked at yet.
func (g *Guard) UpToDate(ctx context.Context, digest label.Digest, paths []string) (bool, error) {
	files, err := g.LookAt(ctx, paths)
	return err == nil && AreMadeFrom(digest, files), err
}
