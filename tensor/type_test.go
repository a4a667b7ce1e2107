package tensor

import (
	"math"
	"slices"
	"testing"
)

func TestParseTypeReadsNumPyNames(t *testing.T) {
	for name, want := range map[string]Type{
		"f2": Float16, "f4": Float32, "<f2": Float16, "<f4": Float32, "<f8": Float64, "|b1": Bool,
		"|i1": Int8, "<i2": Int16, "<i4": Int32, "<i8": Int64, "|u1": Uint8, "<u2": Uint16, "|u4": Uint32, "<u8": Uint64,
		"i8": Int8, "u8": Uint8, "i1": Int8, "i2": Int16, "u1": Uint8, "u2": Uint16, "F16": Float16,
		"f8": {}, "i4": {}, "U4": {}, ">f4": {}, "<U4": {}, "<f16": {}, "<": {}, "": {},
	} {
		if got, err := ParseType(name); got != want || (err != nil) != want.IsZero() {
			t.Errorf("%q gives %v, %v; want %v", name, got, err, want)
		}
	}
}

func TestLookupTypesDecodeAndCannotBeNamed(t *testing.T) {
	codes, scales := Float4E2M1.LookupTable(), Float8E8M0.LookupTable()
	if len(codes) != 16 || codes[1] != 0.5 || codes[15] != -6 || !math.Signbit(float64(codes[8])) {
		t.Errorf("E2M1 is %v", codes)
	}
	if scales[0] != 0x1p-127 || scales[127] != 1 || scales[254] != 0x1p127 || !math.IsNaN(float64(scales[255])) {
		t.Errorf("E8M0 is %v", scales)
	}
	for _, typ := range []Type{Float4E2M1, Float8E8M0} {
		if _, err := ParseType(typ.String()); err == nil || slices.Contains(Types(), typ) || typ.IsNumeric() {
			t.Errorf("%v could be the target of a cast", typ)
		}
	}
}
