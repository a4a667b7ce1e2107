//go:build !purego

package tier

import "golang.org/x/sys/cpu"

func vectorTiers() []Tier {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasF16C || !x.HasFMA || !x.HasBMI2:
		return nil
	case x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL:
		return []Tier{AVX2, AVX512}
	}
	return []Tier{AVX2}
}
