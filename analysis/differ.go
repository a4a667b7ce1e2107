package analysis

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
)

// differ finds what to compare with what.
type differ struct {
	a, b      *pipeline.Catalog
	tolerance Tolerance
	turns     turns
	room      *allowance
}

func onlyInA(side *Side) *Comparison { return &Comparison{A: side, Problem: "only in A"} }
func onlyInB(side *Side) *Comparison { return &Comparison{B: side, Problem: "only in B"} }

func (d *differ) fileByFile(ctx context.Context) ([]Differences, error) {
	pairs := []pair{{0, 0}}
	if d.a.Len() > 1 {
		pairs = pairUp(filesOf(d.a), filesOf(d.b), func(below string) string { return strings.TrimSuffix(below, path.Ext(below)) })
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
	result, err := d.tensors(ctx, a, b, pairTensors(a, b))
	return result, cmp.Or(err, a.Verify(), b.Verify())
}

// oneWithMany compares a file with the files that its tensors are spread over.
func (d *differ) oneWithMany(ctx context.Context) ([]Differences, error) {
	lone, many, alone := d.a, d.b, onlyInA
	if lone.Len() > 1 {
		lone, many, alone = many, lone, onlyInB
	}
	whole, err := lone.Open(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer whole.Close()
	unclaimed := &claims{places: map[string]int{}, taken: make([]bool, len(whole.Tensors))}
	for i, t := range whole.Tensors {
		unclaimed.places[t.Name] = i
	}
	results := make([]Differences, many.Len())
	for i := range results {
		if results[i], err = d.withPart(ctx, whole, many, i, unclaimed); err != nil {
			return nil, err
		}
	}
	var rest Differences
	beside := besideTensors(whole)
	for i, t := range whole.Tensors {
		switch {
		case unclaimed.taken[i]:
		case beside[i]:
			rest.Notices = append(rest.Notices, notCompared(t.Name, noCounterpart))
		default:
			rest.Tensors = append(rest.Tensors, alone(sideOf(whole, t)))
		}
	}
	return append(results, rest), whole.Verify()
}

// claims hands out each tensor of a file once.
type claims struct {
	places map[string]int
	taken  []bool
}

func (c *claims) take(name string) int {
	place, ok := c.places[name]
	if !ok || c.taken[place] {
		return missing
	}
	c.taken[place] = true
	return place
}

func (d *differ) withPart(ctx context.Context, whole *pipeline.Contents, many *pipeline.Catalog, index int, unclaimed *claims) (Differences, error) {
	part, err := many.Open(ctx, index)
	if err != nil {
		return Differences{}, err
	}
	defer part.Close()
	a, b, pairs := whole, part, make([]pair, len(part.Tensors))
	for i, t := range part.Tensors {
		if pairs[i] = (pair{unclaimed.take(t.Name), i}); many == d.a {
			pairs[i] = pair{i, pairs[i].a}
		}
	}
	if many == d.a {
		a, b = b, a
	}
	result, err := d.tensors(ctx, a, b, pairs)
	return result, cmp.Or(err, part.Verify())
}

func (d *differ) tensors(ctx context.Context, a, b *pipeline.Contents, pairs []pair) (Differences, error) {
	if err := d.room.spend(len(pairs) * (resultBytes + len(a.Name) + len(b.Name))); err != nil {
		return Differences{}, err
	}
	defer d.turns.take(a.Size+b.Size > largeFile)()
	pairs, notices := withoutOddColumns(a, b, pairs)
	result := Differences{Tensors: make([]*Comparison, len(pairs)), Notices: notices}
	var tensors turns
	return result, d.a.ForEach(ctx, len(pairs), func(i int) error {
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
}

func filesOf(c *pipeline.Catalog) []string {
	paths := make([]string, c.Len())
	for i := range paths {
		_, paths[i] = c.Name(i)
	}
	return paths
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
