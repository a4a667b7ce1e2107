package plan

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// claims finds the clashes between inputs: two outputs at one path, and an output that is another's input.
type claims struct {
	mu       *sync.Mutex
	inputs   map[string]string        // paths, by store.Entry.Identity
	outputs  map[string]*inputs.Input // by canonical path
	existing map[string]string        // the paths of outputs that are there already, by identity
	trees    map[string]string        // the paths of outputs that are trees, by canonical path
	linked   error                    // refuses an output that lies behind a link to a folder
}

func newClaims() claims {
	return claims{
		mu: new(sync.Mutex), inputs: map[string]string{}, outputs: map[string]*inputs.Input{},
		existing: map[string]string{}, trees: map[string]string{},
	}
}

// Protect keeps any output from replacing a file that the run reads.
func (p *Plan) Protect(path string, entry store.Entry) {
	p.claims.mu.Lock()
	defer p.claims.mu.Unlock()
	if entry.Identity != "" {
		p.claims.inputs[entry.Identity] = path
	}
}

// protectUnread is Protect for the files of an input that could not be opened.
func (p *Plan) protectUnread(ctx context.Context, in *inputs.Input) {
	for _, m := range in.Matches {
		if m.Path == storage.Standard {
			continue
		}
		entry, found, err := p.Stores.Stat(ctx, m.Path)
		if found {
			p.Protect(m.Path, entry)
		} else if err != nil {
			p.Protect(m.Path, store.Entry{Identity: p.Stores.Canonical(m.Path)}) // all that is known of it
		}
	}
}

// claim notes the files that an input's outputs write or remove, and refuses a path that is claimed already.
func (p *Plan) claim(in *inputs.Input, files []replace.File) error {
	c := &p.claims
	for _, file := range files {
		if file.IsDir {
			return errs.Invalidf("the output %s is a folder", file.Path)
		}
		canonical := file.Path
		if file.Path != storage.Standard {
			canonical = p.Stores.Canonical(p.Stores.Target(file.Path))
		}
		linked := p.Guard.RefuseLinkedFolder(file.Path)

		c.mu.Lock()
		c.linked = cmp.Or(c.linked, linked)
		other := c.outputs[canonical]
		c.outputs[canonical] = in
		if file.IsTree {
			c.trees[canonical] = file.Path
		}
		if file.Identity != "" {
			c.existing[file.Identity] = file.Path
		}
		c.mu.Unlock()
		if other != nil {
			return collision(file.Path, other, in)
		}
	}
	return nil
}

// check refuses an output that is an input. It comes after all claims, when all the inputs are known.
func (c *claims) check() error {
	for identity, input := range c.inputs {
		output, both := c.existing[identity]
		switch {
		case output == storage.Standard:
			return errs.Invalidf("standard output leads to the input %s, and an input is never changed; redirect it elsewhere", input)
		case both:
			return replace.InputError(output, input)
		case c.outputs[identity] != nil:
			return errs.Invalidf("the input %s is also an output, and an input is never changed; write elsewhere", input)
		}
	}
	return c.linked
}

// checkTrees refuses a tree that would hold an input, or another output. Like check, it comes after all claims.
func (c *claims) checkTrees(stores *storage.Stores) error {
	if len(c.trees) == 0 {
		return nil
	}
	for _, input := range c.inputs {
		if tree := c.treeAround(stores.Resolved(input)); tree != "" {
			return replace.InputInsideError(tree, input)
		}
	}
	for output, in := range c.outputs {
		if tree := c.treeAround(output); tree != "" {
			return errs.Invalidf("the output of %s would lie in the output %s, which counts as one file; give them other names", in.Name(), tree)
		}
	}
	return nil
}

// treeAround returns the output that a canonical path lies in, or "".
func (c *claims) treeAround(path string) string {
	for folder := range storage.FoldersAbove(path) {
		if tree, found := c.trees[folder]; found {
			return tree
		}
	}
	return ""
}

// forget frees the claims once they are checked.
func (c *claims) forget(keepInputs bool) {
	c.outputs, c.existing, c.trees = nil, nil, nil
	if !keepInputs {
		c.inputs = nil
	}
}

func collision(path string, a, b *inputs.Input) error {
	if a.Index > b.Index {
		a, b = b, a
	}
	who := fmt.Sprintf("%s and %s would both", a.Name(), b.Name())
	if a == b {
		who = fmt.Sprintf("two parts of %s would", a.Name())
	}
	if path == storage.Standard {
		return errs.Invalidf("%s go to standard output, which takes one file; join them, or write to a folder", who)
	}
	return errs.Invalidf("%s be written to %s; join the inputs if they are rows of one tensor, "+
		"or use a folder or a template with {stem}, {name} or {index}; a split of several inputs needs {stem}", who, path)
}
