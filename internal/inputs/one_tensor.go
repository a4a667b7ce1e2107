package inputs

import (
	"context"

	"github.com/tproc/tproc/io/formats"
)

// holdsOneTensor reports whether a file has one tensor without a name. Its extension tells, except that a .bin file
// which nothing describes as raw may be one of torch.save.
func (f *Finder) holdsOneTensor(ctx context.Context, path string) bool {
	switch {
	case !formats.IsHeaderless(path):
		return formats.IsSingleTensor(path)
	case f.Format != nil:
		return f.Format.SingleTensor
	}
	return f.isDescribedRaw(ctx, path)
}
