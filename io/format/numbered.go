package format

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// NumberedName is the name of one file of a numbered set, such as model-00001-of-00003.safetensors.
type NumberedName struct {
	Whole string // the name or path without the numbers: model.safetensors
	// Number is as the name shows it. Models and split outputs count from 1, and saved datasets from 0.
	Number, Count int
}

// String puts the numbers before the extension, with at least five digits each.
func (n NumberedName) String() string {
	extension := filepath.Ext(n.Whole)
	return fmt.Sprintf("%s-%05d-of-%05d%s", strings.TrimSuffix(n.Whole, extension), n.Number, n.Count, extension)
}

// ParseNumberedName undoes String. For any other kind of name it reports false, and Whole is the name itself.
// It accepts numbers of any width; to insist on the usual one, compare the result's String with the name.
func ParseNumberedName(name string) (parsed NumberedName, ok bool) {
	extension := filepath.Ext(name)
	rest, count, hasCount := cutNumber(strings.TrimSuffix(name, extension), "-of-")
	stem, number, hasNumber := cutNumber(rest, "-")
	if !hasCount || !hasNumber {
		return NumberedName{Whole: name}, false
	}
	return NumberedName{stem + extension, number, count}, true
}

// cutNumber cuts a separator and a decimal number off the end of s.
func cutNumber(s, separator string) (before string, number int, found bool) {
	before = strings.TrimRight(s, "0123456789")
	number, err := strconv.Atoi(s[len(before):])
	before, found = strings.CutSuffix(before, separator)
	return before, number, found && err == nil
}
