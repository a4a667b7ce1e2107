package kernels

import (
	"testing"
)

func mustQuantizer(t testing.TB, spec QuantSpec) *Quantizer {
	t.Helper()
	q, err := NewQuantizer(spec)
	if err != nil {
		t.Fatal(err)
	}
	return q
}
