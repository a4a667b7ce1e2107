// Package tier chooses which family of vector instructions the kernels use.
package tier

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Tier is a family of kernels. Every tier gives the same bits.
type Tier int

// The tiers.
const (
	Generic Tier = iota // plain Go
	AVX2                // with F16C, FMA and BMI2
	AVX512              // F, BW, DQ and VL, on top of AVX2
	NEON
)

// Variable is the environment variable that caps the tier.
const Variable = "TPROC_KERNELS"

var names = []string{"generic", "avx2", "avx512", "neon"}

func (t Tier) String() string { return names[t] }

var active, errVariable = choose(os.Getenv(Variable), Available())

// Active is the best tier that the processor has and that TPROC_KERNELS allows.
func Active() Tier { return active }

// Available lists the tiers that this build can run here, from Generic to the best.
func Available() []Tier { return append([]Tier{Generic}, vectorTiers()...) }

// Check reports a value of TPROC_KERNELS that names no tier. Active ignores such a value.
func Check() error { return errVariable }

// choose returns the best available tier that limit allows. A limit that names another architecture's tier allows only
// Generic.
func choose(limit string, available []Tier) (Tier, error) {
	best := available[len(available)-1]
	if limit == "" {
		return best, nil
	}
	wanted := Tier(slices.Index(names, strings.ToLower(limit)))
	switch {
	case wanted < 0:
		return best, fmt.Errorf("%s is %q; set it to one of %s, or unset it", Variable, limit, strings.Join(names, ", "))
	case slices.Contains(available, wanted):
		return wanted, nil
	case wanted == AVX512 && best == AVX2:
		return AVX2, nil
	}
	return Generic, nil
}
