//go:build !purego

package ggml

import "github.com/tproc/tproc/kernels/tier"

// kernelSets lists what a tier may run, narrowest first.
func kernelSets(level tier.Tier) []kernelSet {
	switch level {
	case tier.AVX2:
		return []kernelSet{kernelsAVX2()}
	case tier.AVX512:
		return []kernelSet{kernelsAVX2(), kernelsAVX512()}
	}
	return nil
}
