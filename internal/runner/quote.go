package runner

import (
	"strconv"
	"strings"
	"unicode"
)

// Quote quotes text for a suggestion in an error, if YAML needs it.
// It uses double quotes, so that the user can paste the result between a shell's single ones.
func Quote(text string) string {
	isPlain := !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_./", r)
	})
	if isPlain && text != "" && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}
