package hf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
)

// This file finds names that have a prefix too many or too few, and says how to rename them.

// innerWrappers are what torch.compile, FSDP and activation checkpointing call the module that they wrap.
var innerWrappers = []string{"_orig_mod.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module."}

// parallelWrapper is the same for DataParallel and its kin, which wrap only a whole model. Elsewhere it may be a layer's own name.
const parallelWrapper = "module."

// checkWrappers refuses the names of a model that was saved inside one of PyTorch's wrappers.
func checkWrappers(tensors []*lazy.Tensor) error {
	var renames []string
	example := ""
	for _, wrapper := range innerWrappers {
		if at := slices.IndexFunc(tensors, func(t *lazy.Tensor) bool { return strings.Contains("."+t.Name, "."+wrapper) }); at >= 0 {
			renames = append(renames, removing("", wrapper))
			example = tensors[at].Name
		}
	}
	isOutside := func(t *lazy.Tensor) bool {
		return !strings.HasPrefix(strings.TrimPrefix(t.Name, innerWrappers[0]), parallelWrapper)
	}
	if len(tensors) > 0 && !slices.ContainsFunc(tensors, isOutside) {
		renames = append(renames, removing("^", parallelWrapper))
		example = tensors[0].Name
	}
	if renames == nil {
		return nil
	}
	return fmt.Errorf("tensor %q is named after a wrapper that the model had in training, so the folder would not load; put %s first",
		example, strings.Join(renames, " "))
}

// checkOuterModule refuses a whole model that was saved as a part of something else, such as a Lightning module.
// A prefix in the place of the usual one passes, since some classes with a head have that.
func (m *Model) checkOuterModule(tensors []*lazy.Tensor) error {
	if m.hasBlockLayers(tensors) {
		return nil
	}
	for _, t := range tensors {
		prefix := m.prefixOf(t.Name)
		if prefix != "" && (m.config.isHeadless() || m.missingPrefixOf(t.Name[len(prefix):]) == "") {
			return m.prefixError(t.Name, prefix)
		}
	}
	return nil
}

func (m *Model) prefixError(name, prefix string) error {
	return fmt.Errorf("tensor %q has a prefix that architecture %s does not, so the folder would not load; add --tensors '%s*' %s",
		name, m.describe(), globs.Escape(prefix), removing("^", prefix))
}

// checkBasePrefix refuses a head beside blocks that are named as those of a model without a head. No class with a head loads both.
func (m *Model) checkBasePrefix(tensors []*lazy.Tensor) error {
	var head, block string
	for _, t := range tensors {
		switch {
		case m.is(t, headRole) || isClassifier(t.Name, t.Shape()):
			head = t.Name
		case m.isBlockLayer(t.Name) && m.missingPrefixOf(t.Name) == "":
			return nil
		case m.isBlockLayer(t.Name):
			block = t.Name
		}
	}
	if head == "" || block == "" || m.config.isHeadless() {
		return nil
	}
	return fmt.Errorf("tensor %q would lack the prefix %q, which it needs beside the head %q, so the folder would not load; "+
		"a rename replaces every match, so start its from with ^ to remove just one, or leave the head out with --exclude",
		block, m.missingPrefixOf(block), head)
}

// missingPrefixOf gives the prefix that a known layer has in a model with a head, if its name lacks that.
func (m *Model) missingPrefixOf(name string) string {
	whole, pattern := m.layerOfTensor(name).names[0], patternOf(strings.TrimSuffix(name, ".weight"))
	if !strings.HasSuffix(whole, "."+pattern) {
		return ""
	}
	return strings.TrimSuffix(whole, pattern)
}

// prefixOf gives the shortest start of a name without which it would be that of a layer in a block. It is empty if there
// is none, or if the name needs no change.
func (m *Model) prefixOf(name string) string {
	for rest, more := name, true; more; _, rest, more = strings.Cut(rest, ".") {
		if m.isBlockLayer(rest) {
			return strings.TrimSuffix(name, rest)
		}
	}
	return ""
}

// PrefixRename gives the flag that makes one name of another by adding or removing a prefix. It is empty if none does.
func PrefixRename(from, to string) string {
	switch {
	case strings.HasSuffix(to, "."+from):
		return fmt.Sprintf("--rename '{from: ^, to: %s}'", strings.TrimSuffix(to, from))
	case strings.HasSuffix(from, "."+to):
		return removing("^", strings.TrimSuffix(from, to))
	}
	return ""
}

// removing gives the flag that removes some text from names. The anchor is "^" or empty.
func removing(anchor, text string) string {
	return fmt.Sprintf(`--rename '{from: %s%s, to: ""}'`, anchor, regexp.QuoteMeta(text))
}
