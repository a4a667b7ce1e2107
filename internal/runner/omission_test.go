package runner

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/tensor"
)

type testStage struct{ Declaration }

func (testStage) Name() string { return "test" }

// unusedAfter runs a stage on files that are given as lists of tensor names, the last file first.
func unusedAfter(declared Declaration, files ...[]string) error {
	Register(func(stage Stage) (Declaration, error) { return stage.(testStage).Declaration, nil })
	p := must.Get(Prepare(testStage{declared}))
	for i := len(files) - 1; i >= 0; i-- {
		file := &lazy.File{}
		for _, name := range files[i] {
			t := lazy.Placeholder(tensor.Float32, tensor.Shape{2})
			t.Name = name
			file.Tensors = append(file.Tensors, t)
		}
		p.Remember(fmt.Sprint(i), must.Get(p.Run(Step{File: file}, func(*lazy.Tensor) {})))
	}
	return p.Unused()
}

func TestUnusedSaysWhy(t *testing.T) {
	picky := Definition{Apply: func(step *Step, t *lazy.Tensor) error {
		switch {
		case strings.HasPrefix(t.Name, "embed"):
			step.DeclineBecause("is an embedding")
		case strings.HasPrefix(t.Name, "norm"):
			step.Decline()
		}
		return nil
	}}
	never := Definition{Apply: picky.Apply, Prefers: func(*lazy.Tensor) bool { return false }, Preferred: "unicorns"}
	own := never
	own.TookNothing = errors.New("this file has none")
	perFile := Definition{ForFile: func(*Step) (Definition, error) { return own, nil }}

	for _, test := range []struct {
		declared Declaration
		want     string
	}{
		{Declaration{Definition: picky}, "<nil>"},
		{Declaration{Definition: picky, Only: []string{"*1"}}, "<nil>"},
		{Declaration{Definition: picky, Only: []string{"fc*", "norm*"}}, "<nil>"},
		{Declaration{Definition: picky, Skip: []string{"fc*"}}, `it takes no tensor: tensor "embed1" is an embedding`},
		{Declaration{Definition: picky, Only: []string{"fc*", "embed*"}}, `only: "embed*" matches no tensor that the stage can take: tensor "embed1" is an embedding`},
		{Declaration{Definition: picky, Only: []string{"norm*"}}, `meant for none of those selected, such as "norm1"`},
		{Declaration{Definition: picky, Only: []string{"fc*"}, Skip: []string{"f*"}}, `skip removes all that only matches, such as "fc1"`},
		{Declaration{Definition: picky, Skip: []string{"*"}}, `skip removes all that it would take, such as "norm1"`},
		{Declaration{Definition: never, Skip: []string{"*"}}, "skip removes them all"},
		{Declaration{Definition: never}, `it picks unicorns, and there are none; tensor "norm1" is float32 [2]`},
		{Declaration{Definition: perFile}, "this file has none"},
		{Declaration{Definition: perFile, Only: []string{"embed*"}}, `tensor "embed1" is an embedding`},
	} {
		got := fmt.Sprint(unusedAfter(test.declared, []string{"norm1", "embed1", "embed2"}, []string{"embed0", "fc1"}))
		if !strings.Contains(got, test.want) {
			t.Errorf("only %q, skip %q:\n got %s\nwant %s", test.declared.Only, test.declared.Skip, got, test.want)
		}
	}
}
