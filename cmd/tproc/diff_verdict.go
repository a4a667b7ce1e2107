package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/analysis"
)

// closingLines gives what diff prints below its table: the overall SNR if it tells something new, and the verdict.
func closingLines(differences *analysis.Differences, minSNR *float64) string {
	if minSNR != nil {
		return snrLine(differences, minSNR) + snrVerdict(differences, *minSNR) + "\n"
	}
	isNews := len(differences.Tensors) > 1 && anyValueDiffers(differences)
	if !isNews {
		return verdict(differences) + "\n"
	}
	return snrLine(differences, nil) + verdict(differences) + "\n"
}

func verdict(differences *analysis.Differences) string {
	all := countAll(differences)
	switch failing := differences.Failing(); {
	case failing > 0:
		return fmt.Sprintf("different: %d of %s", failing, all)
	case anyValueDiffers(differences):
		return "within tolerance: " + all
	}
	return "equal: " + all
}

// snrVerdict is the verdict under --min-snr.
func snrVerdict(differences *analysis.Differences, minSNR float64) string {
	var faults []string
	if differences.Failing() > 0 {
		faults = append(faults, verdict(differences))
	}
	if slices.ContainsFunc(differences.Tensors, func(c *analysis.Comparison) bool { return c.Fails && !c.InSNR }) {
		faults = append(faults, "what the SNR leaves out must be equal")
	}
	if !differences.LowSNR && slices.ContainsFunc(differences.Tensors, func(c *analysis.Comparison) bool { return c.Fails && c.IsLost() }) {
		faults = append(faults, "no tensor may have an SNR of 0 dB or less")
	}
	switch {
	case !differences.LowSNR:
	case math.IsNaN(float64(*differences.SNR)):
		faults = append(faults, "no SNR: the squares of the values do not fit float64")
	default:
		faults = append(faults, fmt.Sprintf("too noisy: the SNR is below %v dB", minSNR))
	}
	if faults != nil {
		return strings.Join(faults, "; ")
	}
	return fmt.Sprintf("within tolerance: the SNR is at least %v dB", minSNR)
}

// snrLine is empty if there is no overall SNR.
func snrLine(differences *analysis.Differences, minSNR *float64) string {
	if differences.SNR == nil {
		return ""
	}
	measured := 0
	for _, c := range differences.Tensors {
		if c.InSNR {
			measured++
		}
	}
	over := countAll(differences)
	if measured < len(differences.Tensors) {
		over = fmt.Sprintf("%d of %s", measured, over)
	}
	shown := decibels(*differences.SNR)
	// Rounding must not put the figure on the other side of the limit, as 29.96 would beside a limit of 30.
	rounded, _ := strconv.ParseFloat(shown, 64)
	if minSNR != nil && (rounded >= *minSNR) == differences.LowSNR {
		shown = strconv.FormatFloat(float64(*differences.SNR), 'f', -1, 64)
	}
	return fmt.Sprintf("overall SNR: %s dB in %s\n", shown, over)
}

func anyValueDiffers(differences *analysis.Differences) bool {
	return slices.ContainsFunc(differences.Tensors, func(c *analysis.Comparison) bool { return c.At != nil })
}

// countAll gives "6 tensors", or "6 columns" if some are no tensors.
func countAll(differences *analysis.Differences) string {
	isColumn := func(c *analysis.Comparison) bool { return cmp.Or(c.A, c.B).ColumnType != "" }
	if slices.ContainsFunc(differences.Tensors, isColumn) {
		return counted(len(differences.Tensors), "column")
	}
	return counted(len(differences.Tensors), "tensor")
}
