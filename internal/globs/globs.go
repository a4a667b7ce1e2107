// Package globs matches the names of tensors against patterns, and writes patterns for error messages to suggest.
package globs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bmatcuk/doublestar/v4"
)

// Set is a list of patterns that remembers which of them have ever matched. It is safe for concurrent use.
type Set struct {
	patterns   []string
	used       []atomic.Bool
	suggesters []*suggester
}

// New checks the patterns.
func New(patterns []string) (*Set, error) {
	s := &Set{patterns: patterns, used: make([]atomic.Bool, len(patterns))}
	for _, pattern := range patterns {
		if !doublestar.ValidatePattern(pattern) {
			return nil, fmt.Errorf("%q is not a valid glob; close its brackets, or put \\ before them", pattern)
		}
		s.suggesters = append(s.suggesters, newSuggester(pattern))
	}
	return s, nil
}

// Escape gives the pattern that matches a name and no other.
func Escape(name string) string {
	var pattern strings.Builder
	for _, c := range []byte(name) {
		if strings.IndexByte(`*?[]{}\`, c) >= 0 {
			pattern.WriteByte('\\')
		}
		pattern.WriteByte(c)
	}
	return pattern.String()
}

// Empty reports whether there are no patterns.
func (s *Set) Empty() bool { return len(s.patterns) == 0 }

// Match reports whether any pattern matches.
func (s *Set) Match(name string) (matched bool) {
	for i, pattern := range s.patterns {
		if matches(pattern, name) {
			s.used[i].Store(true)
			matched = true
		} else if !s.used[i].Load() {
			s.suggesters[i].try(name)
		}
	}
	return matched
}

// Matching lists the patterns that match. It does not count as a use of them.
func (s *Set) Matching(name string) (patterns []string) {
	for _, pattern := range s.patterns {
		if matches(pattern, name) {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

func matches(pattern, name string) bool {
	// Unlike in a path, * must match slashes too, so they are hidden from the matcher.
	flat := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
	return pattern == name || doublestar.MatchUnvalidated(flat(pattern), flat(name))
}

// Names reports whether one of the patterns is exactly this name. Wildcards do not count.
func (s *Set) Names(name string) bool {
	i := slices.Index(s.patterns, name)
	if i >= 0 {
		s.used[i].Store(true)
	}
	return i >= 0
}

// Unused gives an error for the first pattern that has matched nothing. Option is the key that the patterns came from.
func (s *Set) Unused(option string) error {
	for i, pattern := range s.patterns {
		if s.used[i].Load() {
			continue
		}
		if meant, ok := s.suggesters[i].suggestion(); ok {
			return fmt.Errorf("%s: %q matches no tensor; a glob must match the whole name, as %q does", option, pattern, meant)
		}
		return fmt.Errorf("%s: %q matches no tensor; tproc inspect lists their names", option, pattern)
	}
	return nil
}

// Digits says which runs of digits Fold replaces, as a regular expression.
type Digits string

// The values of Digits.
const (
	AllDigits    Digits = `[0-9]+`  // "layers.3.fc1" becomes "layers.*.fc*"
	WholeNumbers Digits = `\b\d+\b` // "layers.3.fc1" becomes "layers.*.fc1"
)

// Fold shortens a list of names to patterns by writing * for their numbers. It stops at limit distinct patterns.
func Fold(names []string, digits Digits, limit int) (patterns []string) {
	numbers := regexp.MustCompile(string(digits))
	for _, name := range names {
		if len(patterns) == limit {
			break
		}
		if pattern := numbers.ReplaceAllString(Escape(name), "*"); !slices.Contains(patterns, pattern) {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}
