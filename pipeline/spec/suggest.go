package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// longestQuote bounds how many characters of the user's text an error repeats.
const longestQuote = 80

// OwnWord gives the name of the stage that does what NumPy or PyTorch calls typed. Any other word is returned as it is.
func OwnWord(typed string) string {
	switch strings.ToLower(typed) {
	case "flip":
		return "reverse"
	case "astype":
		return "cast"
	case "permute":
		return "transpose"
	case "clamp":
		return "clip"
	}
	return typed
}

// Nearest finds the name that typed is a synonym or a likely misspelling of, if there is one.
func Nearest(typed string, names []string) (nearest string, ok bool) {
	if len(typed) > longestQuote {
		return "", false
	}
	if own := OwnWord(typed); slices.Contains(names, own) {
		return own, true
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

// withSchemes adds the list of schemes to some advice. Their names are so alike that the nearest may not be the one meant.
func withSchemes(advice string) string {
	schemes := strings.Join(stages.Scheme("").Choices(), ", ")
	if strings.HasSuffix(advice, "?") {
		return advice + " The schemes are " + schemes
	}
	return advice + "; the schemes are " + schemes
}

// suggestType never offers a narrower type than the one typed, since taking it would lose data.
func suggestType(typed string, names []string) string {
	typed = strings.ToLower(strings.TrimSpace(typed))
	typed = typed[strings.LastIndex(typed, ".")+1:]
	family := strings.TrimRight(typed, "0123456789")
	bits, err := strconv.Atoi(typed[len(family):])
	all := "use one of " + strings.Join(names, ", ")
	if err != nil && !strings.HasPrefix(typed, "b") { // bfloat has one width
		if family, ok := Nearest(strings.TrimSuffix(typed, "eger"), []string{"float", "int", "uint"}); ok {
			if !slices.Contains(names, family+"32") {
				return all
			}
			return fmt.Sprintf(`did you mean "%s32" or "%[1]s64"?`, family)
		}
	}
	if typed == "float8" {
		return fmt.Sprintf("did you mean %q or %q?", tensor.Float8E4M3, tensor.Float8E5M2)
	}
	nearest, _ := Nearest(typed, names)
	if typ, unknown := tensor.ParseType(nearest); unknown == nil && typ.Bits() < bits {
		return all
	}
	return Suggest(typed, names)
}

func quote(text string) string {
	if runes := []rune(text); len(runes) > longestQuote {
		text = string(runes[:longestQuote]) + "..."
	}
	return strconv.Quote(text)
}
