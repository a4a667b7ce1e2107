package hf

import (
	"regexp"
	"strings"
)

// numberIn gives the number of a layer or an expert that a component of a name holds, or "".
func numberIn(component string) string {
	number := strings.TrimPrefix(component, "expert_")
	if strings.ContainsFunc(number, func(r rune) bool { return r < '0' || r > '9' }) {
		return ""
	}
	return number
}

// patternOf writes # for the numbers in a name.
func patternOf(name string) string {
	var pattern strings.Builder
	pattern.Grow(len(name) + 1)
	for component := range strings.SplitSeq(name, ".") {
		number := numberIn(component)
		pattern.WriteString(strings.TrimSuffix(component, number))
		if number != "" {
			pattern.WriteByte('#')
		}
		pattern.WriteByte('.')
	}
	return strings.TrimSuffix(pattern.String(), ".")
}

func numbersOf(name string) (numbers []string) {
	for component := range strings.SplitSeq(name, ".") {
		if number := numberIn(component); number != "" {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// nameOf puts numbers back into a pattern.
func nameOf(pattern string, numbers []string) string {
	for _, number := range numbers {
		pattern = strings.Replace(pattern, "#", number, 1)
	}
	return pattern
}

// isInBlock reports whether a pattern names something inside one of a model's repeated blocks.
func isInBlock(pattern string) bool { return strings.Contains(pattern, "#.") }

// lastOf gives the last component of a name.
func lastOf(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// expertsOf gives the module that lists the experts, for a layer of one expert. It is empty for any other layer.
func expertsOf(module string) string {
	expert := ModuleOf(module)
	if list := ModuleOf(expert); numberIn(lastOf(expert)) != "" && strings.HasSuffix(list, "experts") {
		return list
	}
	return ""
}

// entryFor gives the entry of a config's targets or ignore list that matches the modules of a pattern.
func entryFor(pattern string) string {
	if !strings.Contains(pattern, "#") {
		return pattern
	}
	return "re:" + strings.ReplaceAll(regexp.QuoteMeta(pattern), "#", `\d+`) + "$"
}
