package tensor

import "testing"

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
