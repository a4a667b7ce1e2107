package analysis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// Tolerance makes a close to b if |a - b| <= Absolute + Relative * |b|. NaN is close to NaN.
// Both fields are finite and not negative; the zero value asks for equal values.
type Tolerance struct{ Absolute, Relative float64 }

// Side is a tensor of one of the two inputs. For a file that the other lacks, only File is set.
type Side struct {
	File  string       `json:"file"`
	Name  string       `json:"name,omitzero"`
	Type  tensor.Type  `json:"dtype,omitzero"`
	Shape tensor.Shape `json:"shape,omitzero"`
}

// Comparison is how a tensor of input A departs from that of input B.
type Comparison struct {
	Equal bool  `json:"equal"` // within the tolerance
	A     *Side `json:"a"`     // nil if only B has it
	B     *Side `json:"b"`     // nil if only A has it
	// Problem says why no values were compared, which counts as a difference.
	Problem string `json:"problem,omitempty"`
	Count   int64  `json:"count"`
	Outside int64  `json:"outside"` // the pairs that are not close
	// At is the first pair with the largest error; for elements that are not numbers, the first that differs.
	At tensor.Shape `json:"at,omitzero"`
	// Errors is nil unless numbers were compared.
	*Errors
}

// Errors measures a - b.
type Errors struct {
	// Max is infinite if NaN or an infinity stands against another value.
	Max Float `json:"max_error"`
	// ValueA and ValueB are the pair with that error, if it is not zero.
	ValueA *Number `json:"value_a,omitempty"`
	ValueB *Number `json:"value_b,omitempty"`
	// RMSE and SNR cover the pairs of finite values. SNR is in decibels, with b as the signal.
	RMSE Float `json:"rmse"`
	SNR  Float `json:"snr_db"`
}

// Differences is the result of Diff.
type Differences struct {
	Tensors []*Comparison // the worst first
	Notices []string      // what was left out
}

// Differing counts the comparisons that found a difference.
func (d *Differences) Differing() (count int) {
	for _, c := range d.Tensors {
		if !c.Equal {
			count++
		}
	}
	return count
}

// Diff compares the values in two catalogs that come from one call of pipeline.Catalogs.
// Files pair up by their paths below the folder and tensors by name, but a lone one pairs with a lone one.
func Diff(ctx context.Context, a, b *pipeline.Catalog, tolerance Tolerance) (*Differences, error) {
	d := &differ{a: a, b: b, tolerance: tolerance}
	pairs := pairUp(filesOf(a), filesOf(b), func(below string) string { return strings.TrimSuffix(below, path.Ext(below)) })
	results := make([]Differences, len(pairs))
	err := a.ForEach(ctx, len(pairs), func(i int) (err error) {
		results[i], err = d.files(ctx, pairs[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	all := &Differences{}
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
	slices.SortStableFunc(all.Tensors, func(x, y *Comparison) int {
		return cmp.Or(cmp.Compare(x.class(), y.class()), cmp.Compare(x.quality(), y.quality()))
	})
	return all, nil
}

const maxNotices = 10

// class orders comparisons from worst to best.
func (c *Comparison) class() int {
	return slices.Index([]bool{c.Problem != "", !c.Equal, true}, true)
}

func (c *Comparison) quality() Float {
	switch {
	case c.At == nil:
		return Float(math.Inf(1))
	case c.Errors == nil || !isFinite(float64(c.Max)):
		return Float(math.Inf(-1))
	}
	return c.SNR
}

func filesOf(c *pipeline.Catalog) []string {
	paths := make([]string, c.Len())
	for i := range paths {
		_, paths[i] = c.Name(i)
	}
	return paths
}

// pair is an index into each of two lists, or missing.
type pair struct{ a, b int }

const missing = -1

// pairUp matches equal names, and then those of the rest that have the same loose form, which may be nil.
func pairUp(a, b []string, loose func(string) string) []pair {
	if len(a) == 1 && len(b) == 1 {
		return []pair{{0, 0}}
	}
	pairs, taken := make([]pair, len(a)), make([]bool, len(b))
	for i := range pairs {
		pairs[i] = pair{i, missing}
	}
	match := func(key func(string) string) {
		free := map[string][]int{}
		for i, name := range b {
			if !taken[i] {
				free[key(name)] = append(free[key(name)], i)
			}
		}
		for i, name := range a {
			if others := free[key(name)]; pairs[i].b == missing && len(others) > 0 {
				pairs[i].b, taken[others[0]], free[key(name)] = others[0], true, others[1:]
			}
		}
	}
	if match(func(name string) string { return name }); loose != nil {
		match(loose)
	}
	for i := range b {
		if !taken[i] {
			pairs = append(pairs, pair{missing, i})
		}
	}
	return pairs
}

type differ struct {
	a, b      *pipeline.Catalog
	tolerance Tolerance
	turns     turns
}

func onlyInA(side *Side) *Comparison { return &Comparison{A: side, Problem: "only in A"} }
func onlyInB(side *Side) *Comparison { return &Comparison{B: side, Problem: "only in B"} }

func (d *differ) files(ctx context.Context, p pair) (result Differences, err error) {
	switch {
	case p.b == missing:
		name, _ := d.a.Name(p.a)
		return Differences{Tensors: []*Comparison{onlyInA(&Side{File: name})}}, nil
	case p.a == missing:
		name, _ := d.b.Name(p.b)
		return Differences{Tensors: []*Comparison{onlyInB(&Side{File: name})}}, nil
	}
	a, err := d.a.Open(ctx, p.a)
	if err != nil {
		return result, err
	}
	defer a.Close()
	b, err := d.b.Open(ctx, p.b)
	if err != nil {
		return result, err
	}
	defer b.Close()
	defer d.turns.take(a.Size+b.Size > largeFile)()

	var tensors turns
	pairs := pairUp(namesOf(a), namesOf(b), nil)
	result.Tensors = make([]*Comparison, len(pairs))
	err = d.a.ForEach(ctx, len(pairs), func(i int) error {
		switch p := pairs[i]; {
		case p.b == missing:
			result.Tensors[i] = onlyInA(sideOf(a, a.Tensors[p.a]))
		case p.a == missing:
			result.Tensors[i] = onlyInB(sideOf(b, b.Tensors[p.b]))
		default:
			x, y := a.Tensors[p.a], b.Tensors[p.b]
			defer tensors.take(isLarge(x) || isLarge(y))()
			result.Tensors[i] = &Comparison{A: sideOf(a, x), B: sideOf(b, y)}
			if err := result.Tensors[i].compare(ctx, a.Session, x, y, d.tolerance); err != nil {
				return &pipeline.Error{File: a.Name + " or " + b.Name, Tensor: x.Name, Err: err}
			}
		}
		return nil
	})
	for _, rider := range slices.Concat(a.Riders, b.Riders) {
		result.Notices = append(result.Notices, fmt.Sprintf("column %q is not a tensor, and was not compared", rider.Name))
	}
	return result, cmp.Or(err, a.Verify(), b.Verify())
}

func namesOf(file *pipeline.Contents) []string {
	names := make([]string, len(file.Tensors))
	for i, t := range file.Tensors {
		names[i] = t.Name
	}
	return names
}

func sideOf(file *pipeline.Contents, t *stages.Tensor) *Side {
	return &Side{File: file.Name, Name: t.Name, Type: t.Type(), Shape: t.Shape().Clone()}
}
