//go:build exhaustive

package decimal

import (
	"bytes"
	"math"
	"strconv"
	"testing"

	"github.com/tproc/tproc/tensor"
)

// TestEveryFloat32 reads each positive float32 back through float64, as a parser that is up to three steps off would.
// It also counts the texts that have more digits than those of strconv.
func TestEveryFloat32(t *testing.T) {
	printer, _ := For(tensor.Float32)
	room := make([]byte, printer.Width+Slack)
	element := make([]float32, 1)
	var shortest []byte
	longer := 0
	for pattern := uint32(1); pattern <= 0x7f7fffff; pattern++ {
		v := math.Float32frombits(pattern)
		element[0] = v
		n := printer.Print(room, tensor.AsBytes(element), Position{Columns: 1})
		text := room[:n-1]
		parsed, err := strconv.ParseFloat(string(text), 64)
		low, high := math.Float64frombits(math.Float64bits(parsed)-3), math.Float64frombits(math.Float64bits(parsed)+3)
		if err != nil || float32(low) != v || float32(high) != v || n > printer.Width {
			t.Fatalf("%#x: %s does not read back", pattern, text)
		}
		if bytes.HasSuffix(text, []byte(".0")) {
			continue
		}
		notation := byte('f')
		if bytes.ContainsRune(text, 'e') {
			notation = 'e'
		}
		shortest = strconv.AppendFloat(shortest[:0], float64(v), notation, -1, 32)
		if len(text) > len(shortest) {
			longer++
		}
	}
	if longer > 6 {
		t.Errorf("%d texts are longer than the shortest, and the manual says six", longer)
	}
}
