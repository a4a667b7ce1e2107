// Package tensor describes tensors: element types, shapes, ranges and strided views.
package tensor

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
)

// Kind is a family of element types.
type Kind uint8

// The kinds. Opaque elements can be moved but not computed on. Lookup elements are small floats
// that can be decoded through a table of their values, but that nothing can be converted to.
const (
	KindNone Kind = iota
	KindBool
	KindInt
	KindUint
	KindFloat
	KindOpaque
	KindLookup
)

// Type is an element type. Types compare with ==, and the zero Type means "not given".
type Type struct {
	name     string
	size     int32
	values   int32
	bits     uint8
	kind     Kind
	packable bool
}

// The numeric types. In memory, Int4 and Uint4 take a byte each, as int8 and uint8 do.
// Bit is only a target of quantization, whose result is Uint8.
var (
	Bool       = define("bool", KindBool, 8, 0, 1, "bool_", "boolean", "<b1", "|b1")
	Int8       = define("int8", KindInt, 8, math.MinInt8, math.MaxInt8, "i8", "i1", "<i1", "|i1")
	Int16      = define("int16", KindInt, 16, math.MinInt16, math.MaxInt16, "i16", "i2", "short", "<i2")
	Int32      = define("int32", KindInt, 32, math.MinInt32, math.MaxInt32, "i32", "<i4")
	Int64      = define("int64", KindInt, 64, math.MinInt64, math.MaxInt64, "i64", "long", "<i8")
	Uint8      = define("uint8", KindUint, 8, 0, math.MaxUint8, "u8", "u1", "ubyte", "<u1", "|u1")
	Uint16     = define("uint16", KindUint, 16, 0, math.MaxUint16, "u16", "u2", "ushort", "<u2")
	Uint32     = define("uint32", KindUint, 32, 0, math.MaxUint32, "u32", "<u4")
	Uint64     = define("uint64", KindUint, 64, 0, math.MaxUint64, "u64", "<u8")
	Float16    = define("float16", KindFloat, 16, -65504, 65504, "f16", "fp16", "half", "f2", "<f2")
	BFloat16   = define("bfloat16", KindFloat, 16, -0x1.fep127, 0x1.fep127, "bf16")
	Float32    = define("float32", KindFloat, 32, -math.MaxFloat32, math.MaxFloat32, "f32", "fp32", "single", "f4", "<f4")
	Float64    = define("float64", KindFloat, 64, -math.MaxFloat64, math.MaxFloat64, "f64", "fp64", "double", "<f8")
	Float8E4M3 = define("float8_e4m3fn", KindFloat, 8, -448, 448, "fp8", "e4m3", "e4m3fn", "fp8_e4m3", "f8_e4m3")
	Float8E5M2 = define("float8_e5m2", KindFloat, 8, -57344, 57344, "e5m2", "fp8_e5m2", "f8_e5m2")
	Int4       = defineNibble("int4", KindInt, -8, 7)
	Uint4      = defineNibble("uint4", KindUint, 0, 15)
	Bit        = define("bit", KindBool, 1, 0, 1, "binary")
)

// The lookup types, as the OCP Microscaling specification defines them. Each takes a byte in memory.
// Since no stage can produce them, Types and ParseType leave them out.
var (
	// Float4E2M1 is the 4-bit float that MXFP4 uses for codes.
	Float4E2M1 = defineLookup("float4_e2m1fn", Uint4, -6, 6, decodeE2M1)
	// Float8E8M0 is a power of two, which MXFP4 uses for scales.
	Float8E8M0 = defineLookup("float8_e8m0fnu", Uint8, 0x1p-127, 0x1p127, decodeE8M0)
)

func decodeE2M1(pattern int) float32 {
	magnitude := [8]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6}[pattern&7]
	if pattern&8 != 0 {
		return -magnitude
	}
	return magnitude
}

func decodeE8M0(pattern int) float32 {
	if pattern == 255 {
		return float32(math.NaN())
	}
	return float32(math.Ldexp(1, pattern-127))
}

// tableRow is what is known of a type beyond the few fields that Type carries.
type tableRow struct {
	Type
	low, high float64
	aliases   []string

	// For lookup types:
	patterns Type
	lookup   func() []float32
}

var table []tableRow

func define(name string, kind Kind, bits uint8, low, high float64, aliases ...string) Type {
	t := Type{name: name, kind: kind, bits: bits, size: int32(max(1, bits/8)), values: 1}
	table = append(table, tableRow{Type: t, low: low, high: high, aliases: aliases})
	return t
}

func defineNibble(name string, kind Kind, low, high float64) Type {
	t := Type{name: name, kind: kind, bits: 4, size: 1, values: 1, packable: true}
	table = append(table, tableRow{Type: t, low: low, high: high})
	return t
}

func defineLookup(name string, patterns Type, low, high float64, decode func(pattern int) float32) Type {
	t := patterns
	t.name = name
	t.kind = KindLookup
	lookup := sync.OnceValue(func() []float32 {
		values := make([]float32, 1<<t.bits)
		for pattern := range values {
			values[pattern] = decode(pattern)
		}
		return values
	})
	table = append(table, tableRow{Type: t, low: low, high: high, patterns: patterns, lookup: lookup})
	return t
}

// Opaque is a fixed-width element that tproc only moves. Where NumPy has the type,
// name is its little-endian descr, such as "<c8" or "|S5"; else the format's own name for it.
func Opaque(name string, size int) Type { return Blocks(name, 1, size) }

// Blocks is an opaque type that stores a run of values along the last axis in size bytes,
// such as GGUF's q4_k. Shapes count the values.
func Blocks(name string, values, size int) Type {
	return Type{name: name, kind: KindOpaque, size: int32(size), values: int32(values)}
}

// Types lists the types that users can name, Bit included.
func Types() []Type {
	types := make([]Type, 0, len(table))
	for _, row := range table {
		if row.kind != KindLookup {
			types = append(types, row.Type)
		}
	}
	return types
}

// ErrAmbiguousType matches ParseType's error for a name that means one type in NumPy and another elsewhere.
var ErrAmbiguousType = errors.New("ambiguous")

// ambiguousNames gives the types that each such name may mean.
var ambiguousNames = map[string]string{
	"f8": "float64, float8_e4m3fn or float8_e5m2",
	"i4": "int32 or int4",
	"u4": "uint32 or uint4",
}

// ParseType finds a type by its name or an alias, in any letter case, or by a NumPy descr that starts with < or |.
// A descr counts bytes, so "<i8" is Int64, whereas "i8" is Int8.
func ParseType(name string) (Type, error) {
	want := strings.ToLower(strings.TrimSpace(name))
	want = strings.TrimPrefix(strings.TrimPrefix(want, "torch."), "np.")
	if choices, ambiguous := ambiguousNames[want]; ambiguous {
		return Type{}, fmt.Errorf("the type %q is %w: NumPy counts bytes, and others bits; write %s", want, ErrAmbiguousType, choices)
	}
	if strings.IndexAny(want, "<|") == 0 {
		want = "<" + strings.TrimSpace(name)[1:] // case matters in a descr: <U4 is text, and <u4 is uint32
	}
	for i := range table {
		if row := &table[i]; row.IsNumeric() && (row.name == want || slices.Contains(row.aliases, want)) {
			return row.Type, nil
		}
	}
	var names []string
	for _, t := range Types() {
		names = append(names, t.name)
	}
	return Type{}, fmt.Errorf("unknown type %q; the types are %s", name, strings.Join(names, ", "))
}

func (t Type) row() tableRow {
	for i := range table {
		if table[i].Type == t {
			return table[i]
		}
	}
	return tableRow{Type: t}
}

func (t Type) String() string { return t.name }

// Names gives the type's name, then its aliases.
func (t Type) Names() []string { return append([]string{t.name}, t.row().aliases...) }

// Kind gives the type's family.
func (t Type) Kind() Kind { return t.kind }

// Size is the number of bytes that one element, or one block of a block type, takes in memory.
func (t Type) Size() int { return int(t.size) }

// Bits is the width of a numeric type's values.
func (t Type) Bits() int { return int(t.bits) }

// BlockValues is how many values Size bytes hold: 1, except for types made by Blocks.
func (t Type) BlockValues() int { return int(t.values) }

// Range gives the least and greatest finite values of a numeric type, rounded to float64.
func (t Type) Range() (low, high float64) {
	row := t.row()
	return row.low, row.high
}

// IsZero reports whether no type is given.
func (t Type) IsZero() bool { return t.kind == KindNone }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t.kind == KindFloat }

// IsInteger reports whether t is a signed or unsigned integer type.
func (t Type) IsInteger() bool { return t.kind == KindInt || t.kind == KindUint }

// IsNumeric reports whether tproc can compute on t.
func (t Type) IsNumeric() bool { return t.kind == KindBool || t.IsInteger() || t.IsFloat() }

// Packable reports whether files can store two elements of t in one byte.
func (t Type) Packable() bool { return t.packable }

// Patterns gives the unsigned integer type that holds the bit patterns of a lookup type. For any other type it gives t.
func (t Type) Patterns() Type {
	if t.kind != KindLookup {
		return t
	}
	return t.row().patterns
}

// LookupTable gives the value of each bit pattern of a lookup type, and nil for any other type. Do not modify it.
func (t Type) LookupTable() []float32 {
	if t.kind != KindLookup {
		return nil
	}
	return t.row().lookup()
}

// Container is the type under which files store unpacked elements of t: Int8 for Int4, Uint8 for Uint4, and otherwise t.
func (t Type) Container() Type {
	switch t {
	case Int4:
		return Int8
	case Uint4:
		return Uint8
	}
	return t
}

// MarshalText gives the type's name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.name), nil }

// UnmarshalText reads a name as ParseType does.
func (t *Type) UnmarshalText(text []byte) (err error) {
	*t, err = ParseType(string(text))
	return err
}
