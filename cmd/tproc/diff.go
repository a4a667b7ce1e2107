package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/internal/analysis"
	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/io/formats"
)

// differ is the diff command.
type differ struct {
	viewer
	tolerance analysis.Tolerance
	gate      analysis.Gate
	all       bool
}

func diffCommand(c *console) *cobra.Command {
	d := &differ{viewer: viewer{console: c}}
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Compare values across formats and types",
		Long: `Compare the values of two files or folders, whatever their formats and types,
dequantizing where needed. Tensors pair up by name, unless each side has only
one. Two values are close if |a - b| <= atol + rtol * |b|, or both are NaN.
B is the reference: it is also the signal of the SNR.

With --min-snr, floats may differ as long as their overall SNR reaches it, and
they are within any --atol or --rtol given. All else must then be equal.

Exit status: 0 the inputs are close, 1 they differ, 2 any trouble.`,
		Example: `  tproc diff out.safetensors expected.npz
  tproc diff half.npy full.npy --rtol 1e-3
  tproc diff model-q4.gguf model-f16.gguf --min-snr 20`,
		Args:        wantArgs(2, 2),
		Annotations: map[string]string{compares: ""},
		RunE: func(cmd *cobra.Command, paths []string) error {
			if cmd.Flags().Changed("atol") || cmd.Flags().Changed("rtol") {
				d.gate.Tolerance = &d.tolerance
			}
			return d.run(cmd.Context(), paths[0], paths[1])
		},
	}
	cmd.Flags().Float64Var(&d.tolerance.Absolute, "atol", 0, "allow this absolute `ERROR` (default none)")
	cmd.Flags().Float64Var(&d.tolerance.Relative, "rtol", 0, "allow this `ERROR` as a share of the value in B (default none)")
	cmd.Flags().Var(flagFunc(d.setMinSNR), "min-snr", "pass if the overall SNR is at least this many `DECIBELS`")
	completeWords(cmd, "min-snr", nil)
	cmd.Flags().BoolVarP(&d.all, "all", "a", false, "list the equal tensors too")
	d.addFlags(cmd)
	return cmd
}

func (d *differ) setMinSNR(text string) error {
	least, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(least) || math.IsInf(least, 0) {
		return errors.New("expected a finite number of decibels, such as 20")
	}
	d.gate.MinSNR = &least
	return nil
}

func (d *differ) run(ctx context.Context, pathA, pathB string) error {
	for _, tolerance := range []float64{d.tolerance.Absolute, d.tolerance.Relative} {
		if tolerance < 0 || math.IsNaN(tolerance) || math.IsInf(tolerance, 0) {
			return usagef("--atol and --rtol take a finite number that is 0 or more, not %v", tolerance)
		}
	}
	first, errA := d.jobForSide(pathA, pathB)
	second, errB := d.jobForSide(pathB, pathA)
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	a, b, err := catalog.FindPair(ctx, first, second)
	if err != nil {
		return err
	}
	defer a.Close()
	defer b.Close()
	stop := d.watch(a, b)
	differences, err := analysis.Diff(ctx, a, b, d.gate)
	stop()
	if err != nil {
		return err
	}
	return d.report(differences)
}

// jobForSide returns the job that reads the input at path. Both inputs share one set of flags, so it drops those that
// can only be meant for the other input, such as --dtype when only the other lacks a header.
func (d *differ) jobForSide(path, other string) (job.Job, error) {
	j, err := d.jobFor(path)
	if hasHeader(path) && !hasHeader(other) {
		in := j.Input
		j.Input = job.Input{Paths: in.Paths, Tensors: in.Tensors, Exclude: in.Exclude, Join: in.Join, Weights: in.Weights, EndMarker: in.EndMarker}
	}
	if formats.IsSingleTensor(path) && !formats.IsSingleTensor(other) {
		j.Input.Tensors = nil
		j.Input.Exclude = nil
	}
	return j, err
}

// hasHeader reports whether a path has the extension of a format that gives its own type and shape.
func hasHeader(path string) bool {
	f := formats.ByExtension(path)
	return f != nil && !f.Headerless
}

func (d *differ) report(differences *analysis.Differences) (err error) {
	status := statusDone
	if !differences.Passes() {
		status = statusFailed
	}
	if d.json {
		summary := viewReport{Equal: new(differences.Equal()), SNR: differences.SNR, Notices: differences.Notices, Status: status}
		err = printList(d.console, "tensors", differences.Tensors, summary)
	} else {
		if err = d.table(differences.Tensors).write(d.stdout, painter(d.stdout)); err == nil && !d.quiet {
			err = d.print(closingLines(differences, d.gate.MinSNR))
		}
		d.notices(differences.Notices)
	}
	// A closed pipe, as in `tproc diff a b | head`, must not turn a difference into success.
	if status != statusDone && (err == nil || d.readerLeft(err)) {
		return exitStatus(status)
	}
	return err
}

func (d *differ) table(comparisons []*analysis.Comparison) *table {
	t := &table{
		header: []string{"file", "tensor", "types", "differing", "max error", "at", "a", "b", "rmse", "snr dB", "problem"},
		right:  []int{3, 4, 6, 7, 8, 9},
	}
	severalFiles := spansFiles(comparisons)
	for _, c := range comparisons {
		if c.Equal && c.At == nil && !d.all {
			continue
		}
		side := cmp.Or(c.A, c.B)
		cells := make([]string, len(t.header))
		if severalFiles {
			cells[0] = side.File
		}
		cells[1] = side.Name
		cells[2] = typeOf(side)
		cells[10] = c.Problem
		if c.A != nil && c.B != nil && typeOf(c.A) != typeOf(c.B) {
			cells[2] += ", " + typeOf(c.B)
		}
		if c.Problem == "" {
			cells[3] = fmt.Sprintf("%d of %d", c.Outside, c.Count)
			if c.A.ColumnType != "" || c.B.ColumnType != "" {
				cells[3] += " rows"
			}
		}
		if c.At != nil {
			cells[5] = c.At.String()
		}
		if c.Errors != nil {
			cells[4] = c.Max.String()
		}
		if c.Errors != nil && c.At != nil {
			copy(cells[6:], []string{c.ValueA.Full(), c.ValueB.Full(), c.RMSE.String(), decibels(c.SNR)})
		}
		look := plain
		if !c.Fails {
			look = faint
		}
		t.add(look, cells...)
	}
	return t
}

func typeOf(side *analysis.Side) string { return cmp.Or(side.ColumnType, side.Type.String()) }

// spansFiles reports whether either side has more than one file.
func spansFiles(comparisons []*analysis.Comparison) bool {
	var seen [2]string
	for _, c := range comparisons {
		for i, side := range []*analysis.Side{c.A, c.B} {
			if side == nil {
				continue
			}
			seen[i] = cmp.Or(seen[i], side.File)
			if seen[i] != side.File {
				return true
			}
		}
	}
	return false
}

func decibels(ratio analysis.Float) string {
	if math.IsInf(float64(ratio), 0) || math.IsNaN(float64(ratio)) {
		return ratio.String()
	}
	return strconv.FormatFloat(float64(ratio), 'f', 1, 64)
}
