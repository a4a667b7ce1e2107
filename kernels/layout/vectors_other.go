//go:build purego || !(amd64 || arm64)

package layout

import "github.com/tproc/tproc/kernels/tier"

func vectorsOf(tier.Tier) vectors { return plainGo }

func gatherVectors(int, *byte, *byte, *pattern, axis, axis) {
	panic("layout: this build has no vector kernels")
}

func transposeVectors(int, int, *byte, *byte, []int, []int, bool, bool) {
	panic("layout: this build has no vector kernels")
}
