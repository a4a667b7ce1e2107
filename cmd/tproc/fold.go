package main

import (
	"regexp"
	"sync"
)

var digitRun = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9]+`) })

// foldLayers groups the items that have the same key, so that a model's repeated layers can share one row. Groups are
// in order of first appearance.
func foldLayers[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	places := map[string]int{}
	for _, item := range items {
		itemKey := key(item)
		place, seen := places[itemKey]
		if !seen {
			place = len(groups)
			places[itemKey] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

// withoutNumbers replaces each number in a name by 0, so that layers.0.weight and layers.17.weight become equal.
func withoutNumbers(name string) string { return digitRun().ReplaceAllString(name, "0") }

// foldedName returns one name for names that differ only in their numbers, with * for each number that varies.
func foldedName(names []string) string {
	numbers := digitRun().FindAllString(names[0], -1)
	for _, name := range names[1:] {
		for i, number := range digitRun().FindAllString(name, -1) {
			if number != numbers[i] {
				numbers[i] = "*"
			}
		}
	}
	return digitRun().ReplaceAllStringFunc(names[0], func(string) (number string) {
		number = numbers[0]
		numbers = numbers[1:]
		return number
	})
}
