// Package analysis looks at tensor files: what they hold, how their values are spread, and how two differ.
// It streams, within the memory budget of the pipeline whose inputs it reads.
package analysis

import (
	"context"
	"errors"
	"sync"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/tensor"
)

// A file or tensor above these sizes in bytes keeps all threads busy by itself, so it is read alone.
// Reading several at once would need more decompressors, and would read a pipe out of order.
const (
	largeFile   = 16 << 20
	largeTensor = 1 << 20
)

// turns lets small reads run concurrently, and makes a large one run alone.
type turns struct{ lock sync.RWMutex }

func (t *turns) take(large bool) (release func()) {
	if large {
		t.lock.Lock()
		return t.lock.Unlock
	}
	t.lock.RLock()
	return t.lock.RUnlock
}

// eachFile calls look on every input, concurrently. It returns the results of the inputs that could be read and the
// errors of the others, both in input order.
func eachFile[T any](
	ctx context.Context, c *catalog.Catalog, look func(*catalog.Contents) (T, error),
) (results []T, failures []error, err error) {
	all := make([]T, c.Len())
	fileErrors := make([]error, c.Len())
	err = c.ForEach(ctx, c.Len(), func(i int) error {
		file, err := c.Open(ctx, i)
		if err == nil {
			defer file.Close()
			if all[i], err = look(file); err == nil {
				err = file.Verify()
			}
			err = file.Locate(err)
		}
		fileErrors[i] = err
		if errors.Is(err, ErrTooMany) {
			return ErrTooMany
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, nil, err
	}
	results = all[:0]
	for i, failure := range fileErrors {
		if failure == nil {
			results = append(results, all[i])
		} else {
			failures = append(failures, failure)
		}
	}
	if failures == nil {
		err = c.Unused()
	}
	return results, failures, err
}

// inTensor adds the tensor's name to an error, unless the file's format does not name its tensors.
func inTensor(file *catalog.Contents, t *lazy.Tensor, err error) error {
	if err == nil || file.Nameless {
		return err
	}
	return &errs.Error{Tensor: t.Name, Err: err}
}

func isLarge(t *lazy.Tensor) bool { return engine.Bytes(t.Data) > largeTensor }

// exactType is the narrowest of float32, float64, int64 and uint64 that holds every value of a numeric type.
func exactType(t tensor.Type) tensor.Type {
	switch {
	case t.Size() == 8:
		return t
	case t.Size() == 4 && t.IsInteger():
		return tensor.Float64
	}
	return tensor.Float32
}
