package inputs

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// mostComparedScales bounds the scales that a join reads from each file while it is planned.
const mostComparedScales = 1 << 17

var errOtherScales = errors.New("the scales differ")

// markSameScales lets the tensors of some files keep one set of parameters when they are concatenated, if they all have the
// same one. Only tables list theirs in a header, so those of other formats are read.
func (o *Opener) markSameScales(files []File, tensors []*lazy.Tensor) error {
	piped := slices.ContainsFunc(files, func(f File) bool { return f.piped })
	if len(tensors) < 2 || piped || slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return !hasScalesForAllRows(t) }) {
		return nil
	}
	if !slices.ContainsFunc(tensors, func(t *lazy.Tensor) bool { return t.Quant.Listed.Scales == "" }) {
		return nil
	}
	read := func(i int) (format.ListedParameters, error) {
		digests, err := o.digestParameters(tensors[i])
		return digests, errs.InFile(storage.Display(files[i].Path), err)
	}
	want, err := read(0)
	if err != nil {
		return err
	}
	err = parallel.ForEach(context.Background(), len(tensors)-1, o.FilesAtOnce(), func(i int) error {
		got, err := read(i + 1)
		if err == nil && got != want {
			return errOtherScales
		}
		return err
	})
	if errors.Is(err, errOtherScales) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, t := range tensors {
		t.Quant.Listed, t.Quant.SpansRows = want, true
	}
	return nil
}

func hasScalesForAllRows(t *lazy.Tensor) bool {
	q := t.Quant
	if q == nil || q.Scheme != "" || len(q.Block) == 0 || t.ScaleCount() > mostComparedScales {
		return false
	}
	return q.Block[0] >= t.Shape()[0] && (t.Column == nil || q.SpansRows)
}

// digestParameters gives hashes of a tensor's scales and zero points, which stand in for their text.
func (o *Opener) digestParameters(t *lazy.Tensor) (digests format.ListedParameters, err error) {
	digest := func(a engine.Array) (string, error) {
		// Reads of the files end with the context in which they were opened.
		data, err := o.ReadSmall(context.Background(), engine.Convert(a, tensor.Float32))
		sum := sha256.Sum256(data)
		return string(sum[:]), err
	}
	if digests.Scales, err = digest(t.Quant.Scale); err != nil {
		return digests, err
	}
	zeroPoint := t.Quant.ZeroPoint
	if zeroPoint == nil {
		zeroPoint = engine.FromBytes(tensor.Uint8, t.Quant.Scale.Shape(), []byte{0})
	}
	digests.ZeroPoints, err = digest(zeroPoint)
	return digests, err
}
