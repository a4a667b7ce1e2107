package hf

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tproc/tproc/io/format"
)

// This file finds the layouts that tproc has never heard of, by the tensors that lie beside their codes.

var (
	// weightNames are the names that a module gives to its one matrix.
	weightNames = []string{"weight", "weight_packed", "kernel", "blocks"}
	// parameterWords tell that a tensor has to do with quantization.
	parameterWords = []string{
		"scale", "scales", "scaling", "qscale", "sf", "zero", "zeros", "qzeros", "zp", "absmax", "amax",
		"codebook", "codebooks", "quant", "quantizer",
	}
	// qualifierWords say which kind of parameter it is. Any other word gives it another purpose, as in logit_scale.
	qualifierWords = []string{"weight", "w", "q", "input", "act", "pre", "inv", "point", "points", "block", "global", "comfy"}
)

// words cuts a name at everything but letters.
func words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) })
}

func isParameterWord(word string) bool { return slices.Contains(parameterWords, word) }

func hasParameterWord(name string) bool { return slices.ContainsFunc(words(name), isParameterWord) }

// isOnlyParameter reports whether a name, such as scale or w_zero_point, can only mean a parameter of some codes.
func isOnlyParameter(leaf string) bool {
	isOther := func(word string) bool { return !isParameterWord(word) && !slices.Contains(qualifierWords, word) }
	return hasParameterWord(leaf) && !slices.ContainsFunc(words(leaf), isOther)
}

func isBias(leaf string) bool { return slices.Contains(words(leaf), "bias") && !hasParameterWord(leaf) }

// mayBeCodes reports whether t would be codes if it had a scale.
// Integers outside any module are data, such as images, unless they are called weights.
func mayBeCodes(t *format.Tensor) bool {
	if t == nil || t.Quant != nil || !isFloat8(t.Type) && !t.Type.IsInteger() {
		return false
	}
	module, leaf := splitLeaf(t.Name)
	if hasParameterWord(leaf) || isBias(leaf) || isScaledFP8Flag(t) {
		return false
	}
	return isFloat8(t.Type) || strings.Contains(leaf, "weight") || module != "" && isByteCode(t.Type)
}

// isWeightCodes reports whether t is the matrix of a module, in a type that may be codes.
func isWeightCodes(t *format.Tensor) bool {
	module, leaf := splitLeaf(t.Name)
	return module != "" && slices.Contains(weightNames, leaf) && len(t.Shape) > 1 && mayBeCodes(t)
}

// markUnknownSiblings marks as copy-only each tensor that no layout accounts for and that may bear on some codes,
// and those codes too.
func (r *recognizer) markUnknownSiblings(tensors []*format.Tensor) {
	codesIn := map[string][]*format.Tensor{}
	weightOf := map[string]*format.Tensor{}
	var free []*format.Tensor
	for _, t := range tensors {
		module, _ := splitLeaf(t.Name)
		if mayBeCodes(t) {
			codesIn[module] = append(codesIn[module], t)
		}
		if isWeightCodes(t) {
			weightOf[module] = t
		}
		if r.isFree(t) && !isScaledFP8Flag(t) {
			free = append(free, t)
		}
	}
	if len(codesIn) == 0 {
		return
	}
	parametersIn := map[string][]*format.Tensor{}
	for _, t := range free {
		module, leaf := splitLeaf(t.Name)
		if weight := weightOf[module]; weight != nil && !isOrdinaryBeside(weight, t) {
			r.refusePair(weight, t)
		}
		if codes := r.codesNamedBy(t); codes != nil {
			r.refusePair(codes, t)
		}
		if isOnlyParameter(leaf) {
			parametersIn[module] = append(parametersIn[module], t)
		}
	}
	for module, parameters := range parametersIn {
		r.refuseModule(codesIn[module], parameters)
	}
}

// castTogether reports whether two tensors have one float8 type, as all do in a model that was cast without scales.
func castTogether(a, b *format.Tensor) bool { return isFloat8(a.Type) && a.Type == b.Type }

// isOrdinaryBeside reports whether a module could have t even if its weight were plain.
func isOrdinaryBeside(weight, t *format.Tensor) bool {
	_, leaf := splitLeaf(t.Name)
	return t == weight || isBias(leaf) || castTogether(weight, t) && !hasParameterWord(leaf)
}

// refuseModule is for parameters whose names do not say which of a module's codes they belong to.
func (r *recognizer) refuseModule(codes, parameters []*format.Tensor) {
	partnerOf := func(t *format.Tensor, others []*format.Tensor) int {
		return slices.IndexFunc(others, func(other *format.Tensor) bool { return !castTogether(t, other) })
	}
	for _, t := range codes {
		if at := partnerOf(t, parameters); at >= 0 {
			r.refusePair(t, parameters[at])
		}
	}
	for _, t := range parameters {
		if at := partnerOf(t, codes); at >= 0 {
			r.refusePair(codes[at], t)
		}
	}
}

// codesNamedBy finds the codes that t is a parameter of by its name, as "x.absmax" and "x_scales" are of "x".
func (r *recognizer) codesNamedBy(t *format.Tensor) *format.Tensor {
	for stem := t.Name; ; {
		at := strings.LastIndexAny(stem, "._")
		if at < 0 {
			return nil
		}
		stem = stem[:at]
		if codes := r.byName[stem]; mayBeCodes(codes) && hasParameterWord(t.Name[at:]) {
			return codes
		}
	}
}

// refusePair marks as copy-only some codes and a tensor beside them.
func (r *recognizer) refusePair(codes, sibling *format.Tensor) {
	_, leaf := splitLeaf(sibling.Name)
	if r.owners[codes] == nil && isWeightCodes(codes) && isKnownParameter(leaf) {
		r.refuse(codes, r.apartFrom("scales"))
		r.refuse(sibling, r.apartFrom("scales"))
		return
	}
	why := unknownLayout(fmt.Sprintf("%v codes with a tensor named %s", codes.Type, leaf))
	r.refuse(codes, why)
	r.refuse(sibling, why)
}
