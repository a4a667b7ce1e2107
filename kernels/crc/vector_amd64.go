//go:build !purego

package crc

import (
	"golang.org/x/sys/cpu"

	"github.com/tproc/tproc/kernels/tier"
)

func canFold() bool { return tier.Active() == tier.AVX512 && cpu.X86.HasAVX512VPCLMULQDQ }
