package analysis

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/errs"
)

// differ pairs up the files and tensors of two catalogs, and compares each pair.
type differ struct {
	a, b  *catalog.Catalog
	gate  Gate
	turns turns
	room  *allowance
}

// opened is an open input with the entries to compare in it.
type opened struct {
	*catalog.Contents
	entries []entry
}

func onlyInA(side *Side) *Comparison { return &Comparison{A: side, Problem: "only in A"} }
func onlyInB(side *Side) *Comparison { return &Comparison{B: side, Problem: "only in B"} }

func (d *differ) fileByFile(ctx context.Context) ([]Differences, error) {
	pairs := []pair{{0, 0}}
	if d.a.Len() > 1 {
		withoutExtension := func(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }
		pairs = pairUp(filesOf(d.a), filesOf(d.b), withoutExtension)
	}
	results := make([]Differences, len(pairs))
	return results, d.a.ForEach(ctx, len(pairs), func(i int) (err error) {
		switch p := pairs[i]; {
		case p.b == missing:
			name, _ := d.a.Name(p.a)
			results[i].Tensors = []*Comparison{onlyInA(&Side{File: name})}
		case p.a == missing:
			name, _ := d.b.Name(p.b)
			results[i].Tensors = []*Comparison{onlyInB(&Side{File: name})}
		default:
			results[i], err = d.files(ctx, p)
		}
		return err
	})
}

func (d *differ) files(ctx context.Context, p pair) (Differences, error) {
	a, err := d.a.Open(ctx, p.a)
	if err != nil {
		return Differences{}, err
	}
	defer a.Close()
	b, err := d.b.Open(ctx, p.b)
	if err != nil {
		return Differences{}, err
	}
	defer b.Close()
	a.UnstackLike(b)
	b.UnstackLike(a)
	x, y := opened{a, entriesOf(a, b)}, opened{b, entriesOf(b, a)}
	result, err := d.entries(ctx, x, y, pairEntries(x.entries, y.entries))
	return result, cmp.Or(err, a.Verify(), b.Verify())
}

// oneWithMany compares a file with the files that its tensors are spread over.
func (d *differ) oneWithMany(ctx context.Context) ([]Differences, error) {
	one, many := d.a, d.b
	unpaired := onlyInA
	if one.Len() > 1 {
		one, many = many, one
		unpaired = onlyInB
	}
	file, err := one.Open(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	unclaimed := newClaims(opened{file, entriesOf(file, nil)})
	results := make([]Differences, many.Len())
	for i := range results {
		if results[i], err = d.withOneOfMany(ctx, unclaimed, many, i); err != nil {
			return nil, err
		}
	}
	var rest Differences
	for i, e := range unclaimed.entries {
		switch {
		case unclaimed.taken[i]:
		case e.optional() && !unclaimed.metTable:
			rest.Notices = append(rest.Notices, notCompared(e.name))
		default:
			rest.Tensors = append(rest.Tensors, unpaired(e.side(file)))
		}
	}
	return append(results, rest), file.Verify()
}

// claims tracks which entries of the single file in oneWithMany have been paired. A tensor is paired at most once. An
// optional column may be paired again, since each of the many tables may repeat it.
type claims struct {
	opened
	places   map[string]int
	taken    []bool
	metTable bool
}

func newClaims(whole opened) *claims {
	c := &claims{opened: whole, places: map[string]int{}, taken: make([]bool, len(whole.entries))}
	for i, e := range whole.entries {
		c.places[e.name] = i
	}
	return c
}

func (c *claims) take(name string) int {
	place, ok := c.places[name]
	if !ok || c.taken[place] && !c.entries[place].optional() {
		return missing
	}
	c.taken[place] = true
	return place
}

// withOneOfMany compares the file at index in many with the entries of the same names in whole.
func (d *differ) withOneOfMany(ctx context.Context, whole *claims, many *catalog.Catalog, index int) (Differences, error) {
	file, err := many.Open(ctx, index)
	if err != nil {
		return Differences{}, err
	}
	defer file.Close()
	whole.metTable = whole.metTable || file.Table != nil
	a, b := whole.opened, opened{file, entriesOf(file, nil)}
	pairs := make([]pair, len(b.entries))
	for i, e := range b.entries {
		pairs[i] = pair{whole.take(e.name), i}
		if many == d.a {
			pairs[i].a, pairs[i].b = pairs[i].b, pairs[i].a
		}
	}
	if many == d.a {
		a, b = b, a
	}
	result, err := d.entries(ctx, a, b, pairs)
	return result, cmp.Or(err, file.Verify())
}

func (d *differ) entries(ctx context.Context, a, b opened, pairs []pair) (result Differences, err error) {
	if err := d.room.spend(len(pairs) * (resultBytes + len(a.Name) + len(b.Name))); err != nil {
		return result, err
	}
	defer d.turns.take(a.Size+b.Size > largeFile)()
	pairs = slices.DeleteFunc(pairs, func(p pair) bool {
		switch {
		case p.b == missing && a.entries[p.a].optional() && b.Table == nil:
			result.Notices = append(result.Notices, notCompared(a.entries[p.a].name))
		case p.a == missing && b.entries[p.b].optional() && a.Table == nil:
			result.Notices = append(result.Notices, notCompared(b.entries[p.b].name))
		default:
			return false
		}
		return true
	})
	result.Tensors = make([]*Comparison, len(pairs))
	var reading turns
	return result, d.a.ForEach(ctx, len(pairs), func(i int) (err error) {
		switch p := pairs[i]; {
		case p.b == missing:
			result.Tensors[i] = onlyInA(a.entries[p.a].side(a.Contents))
		case p.a == missing:
			result.Tensors[i] = onlyInB(b.entries[p.b].side(b.Contents))
		default:
			result.Tensors[i], err = d.compare(ctx, a.Contents, b.Contents, a.entries[p.a], b.entries[p.b], &reading)
		}
		return err
	})
}

func (d *differ) compare(ctx context.Context, a, b *catalog.Contents, x, y entry, reading *turns) (c *Comparison, err error) {
	c = &Comparison{A: x.side(a), B: y.side(b)}
	switch classesA, classesB := classesOf(a, x), classesOf(b, y); {
	case classesA != "" && classesB != "" && classesA != classesB:
		c.Problem = fmt.Sprintf("classes %.100s and %.100s", classesA, classesB)
	case x.isTensor() && y.isTensor():
		defer reading.take(isLarge(x.tensor) || isLarge(y.tensor))()
		tolerance := d.gate.toleranceFor(x, y)
		if (x.optional() || y.optional()) && x.holdsIntegers() && y.holdsIntegers() {
			tolerance = Tolerance{} // ids must match exactly
		}
		err = c.compare(ctx, a.Session, x.tensor, y.tensor, tolerance)
		c.InSNR = c.Errors != nil && x.isSignal() && y.isSignal()
	case x.isColumn() && y.isColumn() && a.Table != nil && b.Table != nil:
		defer reading.take(true)() // the columns of a file share the scratch space for its compressed batches
		err = c.compareColumns(ctx, a.Table, b.Table, x, y, d.gate.toleranceFor(x, y))
	case a.Table != nil && b.Table != nil && !x.isTensor() && !y.isTensor():
		err = fmt.Errorf("%s, so it can be compared only with the rest of its struct; list that under tensors", x.whyNoTensor())
	case x.isTensor():
		c.Problem = "no tensor in B: " + y.whyNoTensor()
	default:
		c.Problem = "no tensor in A: " + x.whyNoTensor()
	}
	if err != nil {
		return nil, &errs.Error{File: a.Name + " or " + b.Name, Tensor: x.name, Err: err}
	}
	return c, nil
}

func filesOf(c *catalog.Catalog) []string {
	paths := make([]string, c.Len())
	for i := range paths {
		_, paths[i] = c.Name(i)
	}
	return paths
}
