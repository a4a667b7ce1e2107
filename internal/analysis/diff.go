package analysis

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/tensor"
)

// Tolerance makes a close to b if |a - b| <= Absolute + Relative * |b|. NaN is close to NaN.
// Both fields are finite and not negative; the zero value asks for equal values.
type Tolerance struct{ Absolute, Relative float64 }

// around returns how far a value may be from b. The conversion prevents a fused multiply-add, which rounds differently.
func (t Tolerance) around(b float64) float64 { return t.Absolute + float64(t.Relative*math.Abs(b)) }

// Side identifies a tensor in one of the two inputs. For a file that the other input lacks, only File is set.
type Side struct {
	File  string       `json:"file"`
	Name  string       `json:"name,omitzero"`
	Type  tensor.Type  `json:"dtype,omitzero"`
	Shape tensor.Shape `json:"shape,omitzero"`
	// ColumnType is set in place of Type for a column that is not a tensor. Its Shape is then the number of rows.
	ColumnType string `json:"column_type,omitzero"`
}

// Comparison is how a tensor of input A differs from that of input B.
type Comparison struct {
	Equal bool  `json:"equal"` // within the tolerance
	A     *Side `json:"a"`     // nil if only B has it
	B     *Side `json:"b"`     // nil if only A has it
	// Problem says why no values were compared, which counts as a difference.
	Problem string `json:"problem,omitempty"`
	// Count and Outside count pairs of values, or pairs of rows for a column that is not a tensor.
	Count   int64 `json:"count"`
	Outside int64 `json:"outside"` // the pairs that are not close
	// At is the first pair with the largest error; for elements that are not numbers, the first that differs.
	At tensor.Shape `json:"at,omitzero"`
	// InSNR is set if the values count in the overall SNR.
	InSNR bool `json:"in_snr,omitempty"`
	// Fails is set if the comparison fails the gate by itself, whatever the overall SNR.
	Fails bool `json:"-"`
	// Errors is nil unless numbers were compared.
	*Errors
}

// Errors measures a - b.
type Errors struct {
	// Max is infinite if NaN or an infinity is paired with a different value.
	Max Float `json:"max_error"`
	// ValueA and ValueB are the pair with that error, if it is not zero.
	ValueA *Number `json:"value_a,omitempty"`
	ValueB *Number `json:"value_b,omitempty"`
	// RMSE and SNR cover the pairs of finite values. SNR is in decibels, with b as the signal.
	RMSE Float `json:"rmse"`
	SNR  Float `json:"snr_db"`

	power power
}

// Differences is the result of Diff.
type Differences struct {
	Tensors []*Comparison // the worst first
	Notices []string      // what was left out
	// SNR covers all the comparisons that are InSNR. It is nil if they hold no finite values.
	SNR *Float
	// LowSNR is set if SNR does not reach the gate's MinSNR.
	LowSNR bool
}

// Equal reports whether all values are within the tolerance.
func (d *Differences) Equal() bool {
	return !slices.ContainsFunc(d.Tensors, func(c *Comparison) bool { return !c.Equal })
}

// Passes reports whether the inputs pass the gate.
func (d *Differences) Passes() bool { return d.Failing() == 0 && !d.LowSNR }

// Failing counts the comparisons that fail the gate by themselves.
func (d *Differences) Failing() (count int) {
	for _, c := range d.Tensors {
		if c.Fails {
			count++
		}
	}
	return count
}

// Diff compares the values in two catalogs that come from one call of catalog.FindPair.
// Files pair up by their paths below the folder, and tensors by name. If each side has only one file, or one tensor,
// those pair up whatever their names. If only one side is a single file, its tensors are sought in all files of the other.
func Diff(ctx context.Context, a, b *catalog.Catalog, gate Gate) (*Differences, error) {
	d := &differ{a: a, b: b, gate: gate, room: newAllowance(a)}
	compare := d.fileByFile
	if (a.Len() == 1) != (b.Len() == 1) {
		compare = d.oneWithMany
	}
	results, err := compare(ctx)
	if err != nil {
		return nil, err
	}
	all := &Differences{Notices: slices.Compact(slices.Concat(a.Notices(), b.Notices()))}
	for _, result := range results {
		all.Tensors = append(all.Tensors, result.Tensors...)
		for _, notice := range result.Notices {
			if len(all.Notices) < maxNotices && !slices.Contains(all.Notices, notice) {
				all.Notices = append(all.Notices, notice)
			}
		}
	}
	// A glob that only one side matches has found a missing tensor.
	if inA, inB := a.Unused(), b.Unused(); inA != nil && inB != nil {
		return nil, inA
	}
	if len(all.Tensors) == 0 {
		return nil, errors.New("neither input holds a tensor; tproc inspect shows what they hold")
	}
	all.SNR = overallSNR(all.Tensors)
	if err := gate.judge(all); err != nil {
		return nil, err
	}
	slices.SortStableFunc(all.Tensors, func(x, y *Comparison) int {
		return cmp.Or(cmp.Compare(x.class(), y.class()), cmp.Compare(x.quality(), y.quality()))
	})
	return all, nil
}

const maxNotices = 10

// class ranks a comparison for sorting: 0 if it has a problem, 1 if its values fail the gate, and 2 if they pass.
func (c *Comparison) class() int {
	switch {
	case c.Problem != "":
		return 0
	case c.Fails:
		return 1
	}
	return 2
}

// quality orders the comparisons of one class. Lower is worse.
func (c *Comparison) quality() Float {
	switch {
	case c.At == nil:
		return Float(math.Inf(1))
	case c.Errors == nil || !isFinite(float64(c.Max)):
		return Float(math.Inf(-1))
	}
	return c.SNR
}
