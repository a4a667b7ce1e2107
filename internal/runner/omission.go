package runner

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
)

// cause is why a stage left a tensor. If it takes nothing, the greatest cause explains that best.
type cause int

const (
	noCause       cause = iota
	skippedAnyway       // skip matches it, but the stage would not have taken it either
	notPreferred        // by Definition.Prefers
	spared              // by Definition.Spares
	skipped             // skip alone kept it from the stage
	declined            // by Step.Decline
	explained           // by Step.DeclineBecause
)

// omission is a tensor that a stage left.
type omission struct {
	cause  cause
	tensor string
	// detail is the reason if the tensor was spared or explained, and its type and shape if it was not preferred.
	detail string
	// preferred is Definition.Preferred for the tensor's file.
	preferred string
	file      string
}

// keep replaces o with an omission of a greater cause, or of an earlier file. Files are planned in any order.
func (o *omission) keep(other omission) {
	if other.cause > o.cause || other.cause == o.cause && other.file < o.file {
		*o = other
	}
}

// omissions is what a stage left in one file, or in several.
type omissions struct {
	ofStage omission
	ofOnly  map[string]omission // by glob; only those that are explained
	taken   map[string]bool     // the globs of only through which the stage took a tensor
	// tookNothing is Definition.TookNothing for the first file that has one, and tookNothingIn is that file.
	tookNothing   error
	tookNothingIn string
}

func (o *omissions) keepForGlob(glob string, other omission) {
	if o.ofOnly == nil {
		o.ofOnly = map[string]omission{}
	}
	kept := o.ofOnly[glob]
	kept.keep(other)
	o.ofOnly[glob] = kept
}

func (o *omissions) noteTaken(glob string) {
	if o.taken == nil {
		o.taken = map[string]bool{}
	}
	o.taken[glob] = true
}

// add takes in the omissions of one file.
func (o *omissions) add(file string, other omissions) {
	if other.tookNothing != nil && (o.tookNothing == nil || file < o.tookNothingIn) {
		o.tookNothing = other.tookNothing
		o.tookNothingIn = file
	}
	other.ofStage.file = file
	o.ofStage.keep(other.ofStage)
	for glob, left := range other.ofOnly {
		left.file = file
		o.keepForGlob(glob, left)
	}
	for glob := range other.taken {
		o.noteTaken(glob)
	}
}

// noteLeft records a tensor that was not given to the stage.
func (s *selection) noteLeft(t *lazy.Tensor) {
	if s.took.Load() {
		return
	}
	why, detail := s.whyLeft(t)
	s.left.ofStage.keep(s.omit(t.Name, why, detail))
}

func (s *selection) whyLeft(t *lazy.Tensor) (why cause, detail string) {
	switch {
	case s.stage.Concerns != nil && !s.stage.Concerns(t):
		return noCause, ""
	case t.NamedOnly() && s.only.Names(t.Name), !t.NamedOnly() && s.matches(s.only, t):
		return skipped, ""
	case t.NamedOnly() || !s.only.Empty():
		return noCause, ""
	case s.skips(t) && (s.oneTensor || s.stage.Prefers == nil || s.stage.Prefers(t)):
		return skipped, ""
	case s.skips(t):
		return skippedAnyway, ""
	}
	if reason := s.stage.spares(s.file, t); reason != "" {
		return spared, reason
	}
	return notPreferred, fmt.Sprintf("%v %v", t.Type(), t.Shape())
}

// noteApplied records what the stage did with a tensor that it was given, under the name that the tensor had then.
func (s *selection) noteApplied(name string, e effect) {
	switch {
	case !e.declined:
		for _, glob := range s.only.Matching(name) {
			s.left.noteTaken(glob)
		}
	case e.reason == "":
		s.left.ofStage.keep(s.omit(name, declined, ""))
	default:
		left := s.omit(name, explained, e.reason)
		s.left.ofStage.keep(left)
		for _, glob := range s.only.Matching(name) {
			s.left.keepForGlob(glob, left)
		}
	}
}

func (s *selection) omit(name string, why cause, detail string) omission {
	return omission{cause: why, tensor: name, detail: detail, preferred: s.stage.Preferred}
}

// declinedGlob refuses a glob of only whose every match the stage declined, if it said why.
func (p *Prepared) declinedGlob(all omissions) error {
	for _, glob := range p.declared.Only {
		if left, ok := all.ofOnly[glob]; ok && !all.taken[glob] {
			return fmt.Errorf("only: %q matches no tensor that the stage can take: tensor %q %s", glob, left.tensor, left.detail)
		}
	}
	return nil
}

// whyNothing is the error of a stage that took no tensor. Advice is about the other columns of a table, and may be empty.
func (p *Prepared) whyNothing(all omissions, advice string) error {
	const nothing = "it takes no tensor"
	left := all.ofStage
	own := cmp.Or(all.tookNothing, p.declared.TookNothing)
	switch {
	case left.cause == explained:
		return fmt.Errorf("%s: tensor %q %s", nothing, left.tensor, left.detail)
	case left.cause == skipped && len(p.declared.Only) > 0:
		return fmt.Errorf("%s, since skip removes all that only matches, such as %q", nothing, left.tensor)
	case left.cause == skipped:
		return fmt.Errorf("%s, since skip removes all that it would take, such as %q", nothing, left.tensor)
	case own != nil && left.cause == declined && (!p.only.Empty() || !p.skip.Empty()):
		return fmt.Errorf("among the tensors that only and skip select, %w", own)
	case own != nil:
		return own
	case left.cause == declined:
		return fmt.Errorf("%s, since it is meant for none of those selected, such as %q", nothing, left.tensor)
	case left.cause == spared:
		return fmt.Errorf("%s: %s", nothing, left.detail)
	case left.cause == notPreferred:
		return fmt.Errorf("%s, since among several it picks %s, and there are none; tensor %q is %s; "+
			"name the ones to take, as in only: %s", nothing, cmp.Or(left.preferred, "those of the type and rank that it is meant for"),
			left.tensor, left.detail, Quote(globs.Escape(left.tensor)))
	case left.cause == skippedAnyway:
		return fmt.Errorf("%s, since skip removes them all", nothing)
	}
	return errors.New(nothing + cmp.Or(advice, ", since the input holds none"))
}
