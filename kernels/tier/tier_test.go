package tier

import "testing"

func TestCap(t *testing.T) {
	avx2, avx512, neon := []Tier{Generic, AVX2}, []Tier{Generic, AVX2, AVX512}, []Tier{Generic, NEON}
	for _, c := range []struct {
		limit     string
		available []Tier
		want      Tier
		refused   bool
	}{
		{"", avx512, AVX512, false},
		{"AVX2", avx512, AVX2, false},
		{"generic", neon, Generic, false},
		{"avx512", avx2, AVX2, false},
		{"avx2", neon, Generic, false},
		{"neon", avx512, Generic, false},
		{"sse", avx2, AVX2, true},
	} {
		got, err := choose(c.limit, c.available)
		if got != c.want || (err != nil) != c.refused {
			t.Errorf("cap %q on %v: got %v, %v; want %v", c.limit, c.available, got, err, c.want)
		}
	}
}
