package torch

import (
	"errors"
	"fmt"

	"github.com/tproc/tproc/io/pickle"
	"github.com/tproc/tproc/tensor"
)

// storage is the pickle's reference to one.
type storage struct {
	key   string
	dtype *dtype
	bytes int64
	// The reference is to the bytes [start, end). Only the oldest files refer to less than all.
	start, end int64
}

// Class implements pickle.Value.
func (*storage) Class() string { return "storage" }

var errStorageID = errors.New("the pickle refers to data outside itself in a way that torch.save does not")

// parseID reads a persistent id: ("storage", class, key, device, count), and in the legacy form perhaps a range too.
func parseID(id pickle.Value) (pickle.Value, error) {
	items, _ := pickle.Items(id)
	if len(items) > 1 && items[0] == pickle.String("module") {
		return items[1], nil // the legacy form saves the source of each class of modules
	}
	if len(items) < 5 || items[0] != pickle.String("storage") {
		return nil, errStorageID
	}
	class, _ := items[1].(pickle.Global)
	key, hasKey := items[2].(pickle.String)
	count, hasCount := items[4].(pickle.Int)
	if !hasKey || !hasCount {
		return nil, errStorageID
	}
	s := &storage{key: string(key), dtype: dtypeOfStorage(class)}
	if s.dtype == nil {
		return nil, fmt.Errorf("it has a storage of class %.60q, which tproc does not know", class)
	}
	var err error
	if s.bytes, err = (tensor.Shape{int64(count)}).Bytes(s.dtype.Type); err != nil {
		return nil, fmt.Errorf("storage %.60q: %w", key, err)
	}
	s.end = s.bytes
	if len(items) > 5 && items[5] != (pickle.None{}) {
		return s, s.narrow(items[5], int64(count))
	}
	return s, nil
}

// narrow applies a range of elements: (key, offset, count).
func (s *storage) narrow(value pickle.Value, count int64) error {
	items, _ := pickle.Items(value)
	if len(items) != 3 {
		return errStorageID
	}
	numbers, ok := naturals(&pickle.Tuple{Items: items[1:]})
	if !ok || numbers[0] > count || numbers[1] > count-numbers[0] {
		return errStorageID
	}
	s.start = numbers[0] * int64(s.dtype.Size())
	s.end = s.start + numbers[1]*int64(s.dtype.Size())
	return nil
}

// naturals reads a tuple, a list or a torch.Size of up to tensor.MaxRank ints, none of them negative.
func naturals(value pickle.Value) (numbers tensor.Shape, ok bool) {
	if size, isObject := value.(*pickle.Object); isObject && size.Class() == "torch.Size" {
		value = size.Arg(0)
	}
	items, ok := pickle.Items(value)
	if !ok || len(items) > tensor.MaxRank {
		return nil, false
	}
	numbers = make(tensor.Shape, len(items))
	for i, item := range items {
		number, isInt := item.(pickle.Int)
		if !isInt || number < 0 {
			return nil, false
		}
		numbers[i] = int64(number)
	}
	return numbers, true
}
