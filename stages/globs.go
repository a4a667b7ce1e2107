package stages

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bmatcuk/doublestar/v4"
)

// Globs matches names of tensors, and remembers which patterns ever did. It is safe for concurrent use.
type Globs struct {
	patterns []string
	used     []atomic.Bool
}

// NewGlobs checks the patterns.
func NewGlobs(patterns []string) (*Globs, error) {
	for _, pattern := range patterns {
		if !doublestar.ValidatePattern(pattern) {
			return nil, fmt.Errorf("%q is not a valid glob; close its brackets, or put \\ before them", pattern)
		}
	}
	return &Globs{patterns, make([]atomic.Bool, len(patterns))}, nil
}

// escapeGlob gives the pattern that matches a name and no other.
func escapeGlob(name string) string {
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
func (g *Globs) Empty() bool { return len(g.patterns) == 0 }

// Match reports whether any pattern matches.
func (g *Globs) Match(name string) (matched bool) {
	// A name is no path: * crosses its slashes.
	flat := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
	for i, pattern := range g.patterns {
		if pattern == name || doublestar.MatchUnvalidated(flat(pattern), flat(name)) {
			g.used[i].Store(true)
			matched = true
		}
	}
	return matched
}

// Names is Match for the patterns that are exactly this name.
func (g *Globs) Names(name string) bool {
	i := slices.Index(g.patterns, name)
	if i >= 0 {
		g.used[i].Store(true)
	}
	return i >= 0
}

// Unused reports a pattern that has matched nothing. The option is what the user gave it as.
func (g *Globs) Unused(option string) error {
	for i, pattern := range g.patterns {
		if !g.used[i].Load() {
			return fmt.Errorf("%s: %q matches no tensor; tproc inspect lists their names", option, pattern)
		}
	}
	return nil
}
