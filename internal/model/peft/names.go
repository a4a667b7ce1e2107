package peft

import (
	"fmt"
	"strings"

	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/model/hf"
)

// This file says what to do when the adapter's names do not fit the model's.

func (m *merger) unmatchedError(name string) error {
	tensorName := m.changes[name].tensorName()
	if _, isAttention := m.shapes[hf.ModuleOf(name)+".in_proj_weight"]; isAttention {
		return fmt.Errorf("its tensor %q is for a MultiheadAttention, which tproc does not implement; use PEFT's merge_and_unload", tensorName)
	}
	return fmt.Errorf("its tensor %q is for %q, which the input does not have; %s", tensorName, name, m.unmatchedAdvice(name))
}

func (m *merger) unmatchedAdvice(name string) string {
	change, rename := m.changes[name], m.renameFor(name)
	switch {
	case m.Model.IsComponent:
		return "lora is for one model, and the folder has several; give the subfolder of the one that was trained as the input"
	case rename != "":
		return "if its names differ only by a prefix, put " + rename + " before lora"
	case change.Update != nil && change.Update.A == nil:
		return "lora_bias can be merged only into layers that have a bias"
	case m.Model.IsHead(name) && !m.Model.HasConfig():
		return "the head may be tied to the embeddings, so " + folderAdvice
	case m.Model.IsHead(name) && !change.isOwnCopy:
		return "the input was saved without a language model's head, so give the model that has it, such as a ForCausalLM"
	case change.Update == nil && (change.isOwnCopy || len(m.Changes) > 0):
		return fmt.Sprintf("if it belongs to a new layer, such as a classifier, give lora the option add: %q", globs.Escape(hf.ModuleOf(name))+".*")
	}
	return "give the whole of the model that it was trained on, as its folder"
}

// renameFor gives the flag by which one of the model's tensors would get a name of the adapter's, if none has one yet.
func (m *merger) renameFor(name string) string {
	if len(m.claimed) > 0 {
		return ""
	}
	for _, t := range m.Tensors {
		// A short name, such as dense.weight, ends too many others.
		if rename := hf.PrefixRename(t.Name, name); rename != "" && strings.Count(t.Name, ".") > 1 {
			return rename
		}
	}
	return ""
}

// checkSamePrefix refuses to add a tensor if the model's names differ from the adapter's by a prefix.
// Transformers adds or removes a prefix for all the tensors of a checkpoint, or for none.
func (m *merger) checkSamePrefix(added string) error {
	common := ""
	for trained, stored := range m.claimed {
		rename := hf.PrefixRename(hf.ModuleOf(stored), hf.ModuleOf(trained))
		if rename == "" || common != "" && rename != common {
			return nil
		}
		common = rename
	}
	if common == "" {
		return nil
	}
	return fmt.Errorf("its names differ from the model's by a prefix, so %q would not load beside them; put %s before lora", added, common)
}
