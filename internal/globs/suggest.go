package globs

import (
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

// suggester finds what a pattern that matches nothing was meant to be. It tries wider patterns on each name as it comes,
// since a run may have too many names to keep.
type suggester struct {
	widest     string   // matches all that the candidates do, and so rules out most names at once
	candidates []string // the likeliest first

	mu   sync.Mutex
	best int // the first candidate that has matched a name, or len(candidates)
}

func newSuggester(pattern string) *suggester {
	core := fromRegexp(pattern)
	if core == "" || !doublestar.ValidatePattern(core) {
		return &suggester{}
	}
	around := func(before, after string) string {
		if strings.HasPrefix(core, "*") {
			before = ""
		}
		if strings.HasSuffix(core, "*") {
			after = ""
		}
		return before + core + after
	}
	// People name a module, such as down_proj, and leave out the path before it and the parameter after it.
	candidates := []string{
		core, around("", ".weight"), around("*.", ""), around("*.", ".weight"), around("", ".*"), around("*.", ".*"),
	}
	// One or two letters are part of too many names to mean anything.
	const shortestPart = 3
	if len(strings.Trim(core, "*")) >= shortestPart {
		candidates = append(candidates, around("", "*"), around("*", ""), around("*", ".weight"), around("*", "*"))
	}
	return &suggester{widest: around("*", "*"), candidates: candidates, best: len(candidates)}
}

// fromRegexp turns a target of llm-compressor, such as "re:.*gate$", into a glob. Any other pattern stays as it is.
func fromRegexp(pattern string) string {
	expression, isRegexp := strings.CutPrefix(pattern, "re:")
	if !isRegexp {
		return pattern
	}
	return strings.NewReplacer(`\.`, ".", ".*", "*", "^", "", "$", "").Replace(expression)
}

// try notes the candidates that match a name.
func (s *suggester) try(name string) {
	if !matches(s.widest, name) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.candidates[:s.best], func(candidate string) bool { return matches(candidate, name) }); i >= 0 {
		s.best = i
	}
}

// suggestion is the likeliest pattern that matches some name tried so far.
func (s *suggester) suggestion() (pattern string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.best == len(s.candidates) {
		return "", false
	}
	return s.candidates[s.best], true
}
