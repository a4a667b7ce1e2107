package budget

import "testing"

func TestLendingKeepsTheSumOfTheShares(t *testing.T) {
	const leastMemory = 64 << 20
	for _, threads := range []int{1, 2, 64} {
		whole := New(leastMemory, threads, false).Engine
		for bytes := int64(0); bytes < leastMemory; bytes += 1 << 20 {
			left, ok := lend(whole, bytes)
			if ok && (left.Bytes()+bytes != whole.Bytes() || left.Threads < 1 || left.Slabs <= 0) || !ok && bytes < 16<<20 {
				t.Errorf("%d threads, lending %d: %+v, %v", threads, bytes, left, ok)
			}
		}
	}
}
