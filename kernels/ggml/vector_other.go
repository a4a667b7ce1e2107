//go:build purego || !(amd64 || arm64)

package ggml

import "github.com/tproc/tproc/kernels/tier"

func kernelSets(tier.Tier) []kernelSet { return nil }
