package tensor

import "testing"

func FuzzParseType(f *testing.F) {
	for _, seed := range []string{"float32", " BF16 ", "torch.float8_e4m3fn", "np.uint8", "<i8", "|u1", "<U4", "f8"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		parsed, err := ParseType(name)
		if err != nil {
			return
		}
		if !parsed.IsNumeric() {
			t.Fatalf("%q gave %v, which is not numeric", name, parsed)
		}
		again, err := ParseType(parsed.String())
		if err != nil || again != parsed {
			t.Fatalf("%v reads back as %v, %v", parsed, again, err)
		}
	})
}
