//go:build !purego

package ggml

import "github.com/tproc/tproc/kernels/tier"

func kernelSets(level tier.Tier) []kernelSet {
	if level == tier.NEON {
		return []kernelSet{kernelsNEON()}
	}
	return nil
}
