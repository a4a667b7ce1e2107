package spec

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longestQuote bounds how many characters of the user's text an error repeats.
const longestQuote = 80

// Nearest finds the name that typed is likeliest a slip for, if any is close.
func Nearest(typed string, names []string) (nearest string, ok bool) {
	if len(typed) > longestQuote {
		return "", false
	}
	least := max(3, len(typed)/3+1)
	for _, name := range names {
		distance := levenshtein.ComputeDistance(strings.ToLower(typed), name)
		if distance < least && distance < len(name) {
			nearest, least = name, distance
		}
	}
	return nearest, nearest != ""
}

// Suggest is what to say after an unknown name: the nearest valid one, or else all of them.
func Suggest(typed string, names []string) string {
	if nearest, ok := Nearest(typed, names); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(names) == 1 {
		return "use " + names[0]
	}
	return "use one of " + strings.Join(names, ", ")
}

func quote(text string) string {
	if runes := []rune(text); len(runes) > longestQuote {
		text = string(runes[:longestQuote]) + "..."
	}
	return strconv.Quote(text)
}
