package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/lazy"
)

// acrossFiles is what a stage chose in all the files of a run. Each map gives the first file, by name, with that key.
type acrossFiles struct {
	mu            sync.Mutex
	taken, passed map[string]string // by column
	kinds         map[string]string // by kindOf
	left          omissions
}

// kindOf is what tensors in different files must have in common for a stage to take them all without an only.
// Extents may differ, as those of images do. A stage that chooses by type takes all float types together.
func kindOf(t *lazy.Tensor, choosesByType bool) string {
	switch {
	case !choosesByType:
		return fmt.Sprintf("%v of rank %d", t.Type(), len(t.Shape()))
	case t.Type().IsFloat() || t.Quantized():
		return "floats"
	case t.Type().IsNumeric():
		return t.Type().String()
	}
	return ""
}

// Remember notes what the stage chose in a file, for Inconsistent and Unused.
func (p *Prepared) Remember(file string, c *Choice) {
	a := &p.across
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.kinds == nil {
		a.taken = map[string]string{}
		a.passed = map[string]string{}
		a.kinds = map[string]string{}
	}
	note := func(files map[string]string, keys ...string) {
		for _, key := range keys {
			if first, seen := files[key]; !seen || file < first {
				files[key] = file
			}
		}
	}
	note(a.taken, c.taken...)
	note(a.passed, c.passed...)
	a.left.add(file, c.left)
	if c.kind != "" {
		note(a.kinds, c.kind)
	}
}

// Inconsistent refuses a stage whose choice was clear in each file, but differs from one file to another.
func (p *Prepared) Inconsistent() error {
	a := &p.across
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, column := range slices.Sorted(maps.Keys(a.taken)) {
		if other, passed := a.passed[column]; passed {
			return fmt.Errorf("it would take column %q in %s and leave it in %s, whose schema differs; "+
				"give the files one schema, or name the columns to take with only", column, a.taken[column], other)
		}
	}
	if len(a.kinds) < 2 {
		return nil
	}
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(a.kinds)) {
		kinds = append(kinds, a.kinds[kind]+" holds "+kind)
	}
	example := strings.Join(append(p.declared.Options(), "only: NAMES"), ", ")
	return fmt.Errorf("the inputs are not alike: %s; say which tensors to take with {%s}, where a file of one tensor names it, "+
		"or take all with only: \"*\"", strings.Join(kinds[:min(len(kinds), 4)], ", "), example)
}

// advice says how to make the stage take the columns that it has left. It is empty if there are none. The caller holds mu.
func (a *acrossFiles) advice() string {
	if len(a.passed) == 0 {
		return ""
	}
	return "; of a table's other columns it takes only those of numbers, and only if only gives their exact names"
}
