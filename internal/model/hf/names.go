package hf

import (
	"regexp"
	"strings"
)

// patternOf writes # for the numbers of layers and experts in a name, and gives those numbers.
func patternOf(name string) (pattern string, numbers []string) {
	components := strings.Split(name, ".")
	for i, component := range components {
		number := strings.TrimPrefix(component, "expert_")
		if number != "" && strings.Trim(number, "0123456789") == "" {
			numbers = append(numbers, number)
			components[i] = strings.TrimSuffix(component, number) + "#"
		}
	}
	return strings.Join(components, "."), numbers
}

// nameOf is the inverse of patternOf.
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
	number, _ := patternOf(lastOf(expert))
	if list := ModuleOf(expert); strings.HasSuffix(number, "#") && strings.HasSuffix(list, "experts") {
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
