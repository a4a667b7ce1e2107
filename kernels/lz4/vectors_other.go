//go:build purego || !amd64

package lz4

import "github.com/tproc/tproc/kernels/tier"

// This build has no assembly, so plain Go does all the work.

func writeMatchVectors(tier.Tier, *blockWriter, *search)                {}
func findEdgeVectors(tier.Tier, []uint32, []byte, int, int) (int, bool) { return 0, false }
func writeRunVectors(tier.Tier, *blockWriter, []uint32) bool            { return false }
