//go:build purego || !amd64

package shuffle

import "github.com/tproc/tproc/kernels/tier"

// This build has no kernels of its own. On arm64, package layout moves the bytes with NEON.

func splitVectors(tier.Tier, []byte, []byte, int) int                  { return 0 }
func joinVectors(tier.Tier, []byte, []byte, int) int                   { return 0 }
func transposeBitVectors(tier.Tier, []byte, []byte, int, int, int) int { return 0 }
