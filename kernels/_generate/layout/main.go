// Command layout generates the assembly of package layout: amd64 through avo, arm64 as text.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/mmcloughlin/avo/build"
)

// The field offsets of the struct pattern in package layout.
const (
	maxWindows     = 8
	patternIndex   = 0
	patternWindow  = 64
	patternOffsets = 128
	patternWindows = patternOffsets + 8*maxWindows
)

const (
	gatherSignature    = "(dst, src, pattern *byte, steps, to, from, rows, skipTo, skipFrom int)"
	transposeSignature = "(width int, dst, src *byte, dstRows, srcRows []int, cold bool)"
)

func gatherDoc(size int) string {
	return fmt.Sprintf("gather%d builds rows of %[1]d-byte vectors by a pattern. "+
		"The skips lead from a row's end to the next row.", size)
}

func transposeDoc(size int) string {
	return fmt.Sprintf("transpose%d is transposeWords with stores of %[1]d bytes and loads of %d. Cold is only a hint.",
		size, min(size, 16))
}

// widths lists the element widths that a transposing kernel takes.
func widths(size int) []int {
	if size == 8 {
		return []int{1, 2}
	}
	return []int{1, 2, 4, 8}
}

// zipAll transposes a square of registers. It interleaves the first half of the rows with the second half, and recurses
// on the low and the high results. It calls store with each transposed row, in order.
func zipAll[R any](rows []R, zip func(a, b R) (low, high R), store func(R)) {
	if len(rows) == 1 {
		store(rows[0])
		return
	}
	half := len(rows) / 2
	low, high := make([]R, half), make([]R, half)
	for i := range half {
		low[i], high[i] = zip(rows[i], rows[half+i])
	}
	zipAll(low, zip, store)
	zipAll(high, zip, store)
}

func main() {
	neonStem := flag.String("neon", "", "path of the arm64 files, without the extension")
	flag.Parse()
	if err := writeNEON(*neonStem); err != nil {
		log.Fatal(err)
	}
	build.ConstraintExpr("!purego")
	moveAheadAMD64()
	gatherAMD64(16)
	gatherAMD64(64)
	for size := 8; size <= 64; size *= 2 {
		transposeAMD64(size, false)
	}
	transposeAMD64(64, true)
	build.Generate()
}
