package store

import (
	"cmp"
	"path/filepath"
	"strings"
)

const wildcards = "*?[{"

// IsPattern reports whether path contains a wildcard character, escaped or not, and so must go through Store.Glob.
func IsPattern(path string) bool { return strings.ContainsAny(path, wildcards) }

// EscapePattern returns a pattern that matches only path.
func EscapePattern(path string) string {
	var pattern strings.Builder
	for _, c := range []byte(filepath.ToSlash(path)) {
		switch {
		case strings.IndexByte(wildcards+"}", c) >= 0:
			pattern.Write([]byte{'[', c, ']'}) // not a backslash, which separates folders on Windows
		case c == '\\':
			pattern.WriteString(`\\`)
		default:
			pattern.WriteByte(c)
		}
	}
	return pattern.String()
}

// SplitPattern splits pattern into its leading folders that have no wildcards, and the rest. For "data/**/*.npy" it
// returns "data/" and "**/*.npy". The folder is unescaped, and is either empty or ends in a slash.
func SplitPattern(pattern string) (folder, rest string) {
	pattern = filepath.ToSlash(pattern)
	rest = pattern
	var plain []byte
	for i := 0; i < len(pattern); i++ {
		c := pattern[i]
		switch {
		case c == '\\' && i+1 < len(pattern):
			i++
			c = pattern[i]
		case c == '[' && i+2 < len(pattern) && pattern[i+2] == ']' && strings.IndexByte(wildcards+"}", pattern[i+1]) >= 0:
			c = pattern[i+1]
			i += 2
		case strings.IndexByte(wildcards, c) >= 0:
			return folder, rest
		}
		plain = append(plain, c)
		if c == '/' {
			folder, rest = string(plain), pattern[i+1:]
		}
	}
	return folder, rest
}

// NaturalCompare orders strings with their runs of digits taken as numbers, so that "2.npy" comes
// before "10.npy". Strings that differ only in leading zeros are in byte order.
func NaturalCompare(a, b string) int {
	x, y := a, b
	for x != "" && y != "" {
		if !isDigit(x[0]) || !isDigit(y[0]) {
			if x[0] != y[0] {
				return cmp.Compare(x[0], y[0])
			}
			x, y = x[1:], y[1:]
			continue
		}
		var m, n string
		m, x = cutNumber(x)
		n, y = cutNumber(y)
		if order := cmp.Or(cmp.Compare(len(m), len(n)), strings.Compare(m, n)); order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(a, b))
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// cutNumber splits s after its leading digits, which it returns without leading zeros.
func cutNumber(s string) (digits, rest string) {
	start, end := 0, 0
	for ; end < len(s) && isDigit(s[end]); end++ {
		if start == end && s[end] == '0' {
			start++
		}
	}
	return s[start:end], s[end:]
}
