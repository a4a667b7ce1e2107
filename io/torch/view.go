package torch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/pickle"
	"github.com/tproc/tproc/tensor"
)

// view is a tensor as the pickle describes it. Its offset and strides count elements.
type view struct {
	storage *storage
	dtype   *dtype
	offset  int64
	shape   tensor.Shape
	strides []int64
}

// unreadablef formats the error for a sound tensor that tproc cannot read.
func unreadablef(text string, arguments ...any) error {
	return fmt.Errorf(text+", which tproc does not read", arguments...)
}

var errArguments = errors.New("the pickle is damaged: it does not describe the tensor as torch.save does, or its rank is past the limit of 32")

// The functions by which PyTorch makes a tensor of a storage, or of another tensor.
const (
	rebuildPrefix = "torch._utils._rebuild_"
	rebuildPlain  = rebuildPrefix + "tensor"
	rebuildTyped  = rebuildPrefix + "tensor_v2"
	rebuildBytes  = rebuildPrefix + "tensor_v3"
	rebuildAs     = "torch._tensor._rebuild_from_type_v2"
	parameter     = "torch.nn.parameter.Parameter"
)

// isArray reports whether a value is a tensor or something like one, whether or not it can be read.
func isArray(value pickle.Value) bool {
	switch value := value.(type) {
	case *storage:
		return true
	case *pickle.Object:
		class := value.Class()
		return strings.HasPrefix(class, "torch.") && strings.Contains(class, "._rebuild_") || class == parameter || foreignArray(class) != ""
	}
	return false
}

// foreignArray describes what a function makes, if that is an array whose elements are in the pickle itself.
func foreignArray(function string) string {
	isNumPy := strings.HasPrefix(function, "numpy.")
	switch name := function[strings.LastIndexByte(function, '.')+1:]; {
	case isNumPy && slices.Contains([]string{"_reconstruct", "_frombuffer", "_mareconstruct", "ndarray"}, name):
		return "a NumPy array"
	case function == "torch.storage._load_from_bytes":
		return "a storage that was pickled without torch.save"
	}
	return ""
}

// viewOf reads a value for which isArray holds. It also gives the attributes that Python code has set on the tensor.
func viewOf(value pickle.Value) (v *view, attributes []pickle.Value, err error) {
	const mostWrappers = 4 // a pickle can wrap a tensor in itself
	for range mostWrappers {
		o, ok := value.(*pickle.Object)
		if _, isStorage := value.(*storage); isStorage {
			return nil, nil, unreadablef("it is a storage without a shape")
		}
		if !ok {
			break
		}
		if kind := foreignArray(o.Class()); kind != "" {
			return nil, nil, unreadablef("it is %s", kind)
		}
		if o.State != nil || len(o.Items)+len(o.Entries) > 0 {
			return nil, nil, unreadablef("it is a tensor that the pickle changes after making it")
		}
		switch o.Class() {
		case rebuildPlain, rebuildTyped, rebuildBytes:
			v, err = parseView(o)
			return v, attributes, err
		case parameter, rebuildPrefix + "parameter", rebuildPrefix + "parameter_with_state":
			value = o.Arg(0)
		case rebuildAs:
			if class, _ := o.Arg(1).(pickle.Global); class != "torch.Tensor" && class != parameter {
				return nil, nil, unreadablef("it is of the subclass %.100q", class)
			}
			args, _ := pickle.Items(o.Arg(2))
			value = &pickle.Object{Callable: o.Arg(0), Args: args}
		default:
			return nil, nil, unreadablef("it is %s", describeRebuilt(o.Class()))
		}
		if state := o.Arg(3); state != nil {
			attributes = append(attributes, state)
		}
	}
	return nil, nil, errArguments
}

func describeRebuilt(function string) string {
	switch strings.TrimPrefix(function, rebuildPrefix) {
	case "sparse_tensor", "sparse_csr_tensor":
		return "a sparse tensor"
	case "qtensor":
		return "a quantized tensor of torch.ao"
	case "meta_tensor_no_storage":
		return "a tensor without data, on the meta device"
	case "nested_tensor":
		return "a nested tensor"
	}
	return fmt.Sprintf("made by %.100q", function)
}

// parseView reads the arguments (storage, offset, size, stride, requires_grad, hooks, [dtype,] metadata).
func parseView(o *pickle.Object) (_ *view, err error) {
	s, hasStorage := o.Arg(0).(*storage)
	offset, hasOffset := o.Arg(1).(pickle.Int)
	shape, hasShape := naturals(o.Arg(2))
	strides, hasStrides := naturals(o.Arg(3))
	if !hasStorage && isArray(o.Arg(0)) {
		return nil, unreadablef("it is a tensor that was pickled without torch.save")
	}
	if !hasStorage || !hasOffset || !hasShape || !hasStrides || offset < 0 || len(shape) != len(strides) || s.dtype.words == 0 {
		return nil, errArguments
	}
	v := &view{storage: s, dtype: s.dtype, offset: int64(offset), shape: shape, strides: strides}
	metadata := o.Arg(6)
	if o.Class() == rebuildBytes {
		if v.dtype, err = dtypeNamed(o.Arg(6)); err != nil {
			return nil, err
		}
		metadata = o.Arg(7)
	}
	// PyTorch lists only the bits that are set.
	if flags, ok := metadata.(*pickle.Dict); ok && len(flags.Entries) > 0 {
		name, _ := flags.Entries[0].Key.(pickle.String)
		return nil, fmt.Errorf("its %.20q bit is set, so its values are not those stored; call resolve_conj().resolve_neg() before saving it", name)
	}
	return v, v.checkBounds()
}

func (v *view) checkBounds() error {
	bytes, err := v.shape.Bytes(v.dtype.Type)
	if err != nil || bytes == 0 {
		return err
	}
	errOutside := errors.New("the file is damaged: the tensor reaches past the end of its storage")
	room := (v.storage.end-v.storage.start)/int64(v.dtype.Size()) - 1 - v.offset // the elements after the first
	if room < 0 {
		return errOutside
	}
	for axis, stride := range v.strides {
		steps := v.shape[axis] - 1
		if steps > 0 && stride > room/steps {
			return errOutside
		}
		room -= steps * stride
	}
	return nil
}

// fillsStorage reports whether the view has each element of its storage once.
func (v *view) fillsStorage() bool {
	axes := make([]int, len(v.shape))
	for axis := range axes {
		axes[axis] = axis
	}
	slices.SortFunc(axes, func(a, b int) int { return cmp.Compare(v.strides[a], v.strides[b]) })
	count := int64(1)
	for _, axis := range axes {
		if v.shape[axis] > 1 && v.strides[axis] != count {
			return false
		}
		count *= v.shape[axis]
	}
	return count*int64(v.dtype.Size()) == v.storage.bytes
}

// in gives the tensor, whose storage has some bytes.
func (v *view) in(storage format.Data) (*format.Tensor, error) {
	t := &format.Tensor{Type: v.dtype.Type, Shape: v.shape, Data: storage}
	// Checking a large storage for each of its many views would take quadratic time.
	if !v.fillsStorage() {
		t.Data.Check = nil
	}
	size := v.dtype.Size()
	if storage.Swap > 0 && size != v.storage.dtype.Size() {
		return nil, unreadablef("it is big-endian %s in an untyped storage", v.dtype.name)
	}
	if v.shape.Count() == 0 {
		return t, nil
	}
	t.Data.Offset += v.storage.start + v.offset*int64(size)
	inCOrder := v.shape.Strides(size)
	strides := slices.Clone(inCOrder)
	for axis, stride := range v.strides {
		// PyTorch allows any stride along an axis of one element.
		if v.shape[axis] > 1 {
			strides[axis] = stride * int64(size)
		}
	}
	if !slices.Equal(strides, inCOrder) {
		t.Data.Strides = strides
	}
	return t, nil
}
