package job

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// Shares lists percentages that add up to 100, as in "90%, 10%". It is text so that it holds decimals exactly,
// and so that a Split can be compared.
type Shares string

// Shares are counted in parts, of which each percent has a million.
const (
	shareDecimals = 6
	percent       = 1_000_000
	allParts      = 100 * percent
)

// totals gives the sum of the parts up to and including each share.
func (s Shares) totals() (totals []uint64, err error) {
	total := uint64(0)
	for share := range strings.SplitSeq(string(s), ",") {
		share = strings.TrimSpace(share)
		number, hasSign := strings.CutSuffix(share, "%")
		whole, decimals, _ := strings.Cut(strings.TrimSpace(number), ".")
		parts, err := strconv.ParseUint(whole+decimals+strings.Repeat("0", max(0, shareDecimals-len(decimals))), 10, 64)
		if !hasSign || err != nil || len(decimals) > shareDecimals || parts == 0 || parts > allParts {
			return nil, fmt.Errorf("a share is a percentage above 0 with up to %d decimals, as in [90%%, 10%%], not %.40q", shareDecimals, share)
		}
		total += parts
		totals = append(totals, total)
	}
	switch {
	case total < allParts:
		return nil, fmt.Errorf("the shares add up to %s, and must add up to 100%%; give the other %s a share", inPercent(total), inPercent(allParts-total))
	case total > allParts:
		return nil, fmt.Errorf("the shares add up to %s, and must add up to 100%%", inPercent(total))
	}
	return totals, nil
}

func inPercent(parts uint64) string {
	return strconv.FormatFloat(float64(parts)/percent, 'f', -1, 64) + "%"
}

// Check refuses shares that are not percentages, or do not add up to 100.
func (s Shares) Check() error {
	_, err := s.totals()
	return err
}

// Ends gives the row after each share of some rows. It rounds each down, so the last share ends with the last row.
func (s Shares) Ends(rows int64) ([]int64, error) {
	totals, err := s.totals()
	ends := make([]int64, len(totals))
	for i, total := range totals {
		high, low := bits.Mul64(uint64(rows), total)
		end, _ := bits.Div64(high, low, allParts)
		ends[i] = int64(end)
	}
	return ends, err
}
