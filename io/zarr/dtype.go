package zarr

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/tensor"
)

// mlTypes are those that NumPy lacks. Both versions call them by their names in ml_dtypes, as tproc does.
var mlTypes = []tensor.Type{tensor.BFloat16, tensor.Float8E4M3, tensor.Float8E5M2}

// numPyTypes pairs the names in version 3 of the types that tproc only copies with the start of their NumPy type strings.
var numPyTypes = []struct {
	name, start string
	width       int64 // of a character, if the type has a length
}{
	{"complex64", "<c8", 0}, {"complex128", "<c16", 0},
	{"numpy.datetime64", "<M8", 0}, {"numpy.timedelta64", "<m8", 0},
	{"fixed_length_utf32", "<U", 4}, {"null_terminated_bytes", "|S", 1}, {"raw_bytes", "|V", 1},
}

type typeConfiguration struct {
	Length int64  `json:"length_bytes,omitempty"`
	Unit   string `json:"unit,omitempty"`
	Scale  int64  `json:"scale_factor,omitempty"`
}

const noUnit = "generic"

// parseType2 also gives the array's swap.
func parseType2(text json.RawMessage) (t tensor.Type, swap int, err error) {
	var name string
	if json.Unmarshal(text, &name) != nil {
		return t, 0, unsupported("dtype", fmt.Sprintf("%.60s", text))
	}
	if i := slices.IndexFunc(mlTypes, func(t tensor.Type) bool { return t.String() == name }); i >= 0 {
		return mlTypes[i], 0, nil
	}
	if name == "|O" {
		return t, 0, unsupported("dtype", "object")
	}
	return npy.ParseTypeString(name)
}

// parseType3 also gives the swap that the array has if it is big-endian.
func parseType3(e extension) (t tensor.Type, swap int, err error) {
	for _, t := range tensor.Types() {
		if t.String() == e.Name && t.Bits() >= 8 {
			return t, t.Size(), nil
		}
	}
	var c typeConfiguration
	if err := e.configure(&c); err != nil {
		return t, 0, err
	}
	for _, row := range numPyTypes {
		if row.name != e.Name {
			continue
		}
		code := row.start[1:]
		switch {
		case row.width > 0 && c.Length%row.width != 0:
			return t, 0, fmt.Errorf("its length_bytes is %d, and a character of %s has %d", c.Length, e.Name, row.width)
		case row.width > 0:
			code += strconv.FormatInt(c.Length/row.width, 10)
		case c.Unit != "" && c.Unit != noUnit && c.Scale > 1:
			code += fmt.Sprintf("[%d%s]", c.Scale, c.Unit)
		case c.Unit != "" && c.Unit != noUnit:
			code += "[" + c.Unit + "]"
		}
		return npy.ParseTypeString(">" + code)
	}
	digits, isRaw := strings.CutPrefix(e.Name, "r")
	if bits, err := strconv.ParseUint(digits, 10, 32); isRaw && err == nil && bits%8 == 0 {
		t, _, err := npy.ParseTypeString(fmt.Sprintf("|V%d", bits/8))
		return t, 0, err
	}
	return t, 0, unsupported("data type", e.Name)
}

// typeText gives the metadata of a little-endian type.
func typeText(t tensor.Type, version int) (json.RawMessage, error) {
	if version == 3 && t.IsNumeric() || slices.Contains(mlTypes, t) {
		return pyjson.Encode(t.String()), nil
	}
	descr, err := npy.TypeString(t)
	if err != nil || version == 2 {
		return pyjson.Encode(descr), err
	}
	for _, row := range numPyTypes {
		rest, found := strings.CutPrefix(descr, row.start)
		switch {
		case !found:
			continue
		case row.width > 0:
			return newExtension(row.name, typeConfiguration{Length: int64(t.Size())}).text(), nil
		case isComplex(t):
			return pyjson.Encode(row.name), nil
		}
		rest = strings.Trim(rest, "[]")
		unit := strings.TrimLeft(rest, "0123456789")
		scale, _ := strconv.ParseInt(strings.TrimSuffix(rest, unit), 10, 64) // most units have none
		return newExtension(row.name, typeConfiguration{Unit: cmp.Or(unit, noUnit), Scale: max(scale, 1)}).text(), nil
	}
	return nil, fmt.Errorf("Zarr has no type for %v; keep the input's format, or leave the tensor out", t) //nolint:staticcheck // a name
}

// kindOf gives NumPy's letter for a type that tproc only copies.
func kindOf(t tensor.Type) byte {
	if t.IsNumeric() || len(t.String()) < 2 {
		return 0
	}
	return t.String()[1]
}

func isComplex(t tensor.Type) bool { return kindOf(t) == 'c' && (t.Size() == 8 || t.Size() == 16) }

// partOf gives the type of the real and imaginary parts of a complex type.
func partOf(t tensor.Type) tensor.Type {
	if t.Size() == 2*tensor.Float64.Size() {
		return tensor.Float64
	}
	return tensor.Float32
}

func isTime(t tensor.Type) bool { return kindOf(t) == 'M' || kindOf(t) == 'm' }
