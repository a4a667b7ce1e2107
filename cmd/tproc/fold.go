package main

import (
	"regexp"
	"sync"
)

var digitRun = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[0-9]+`) })

// foldLayers groups the items that have the same key, in the order first met.
func foldLayers[T any](items []T, key func(T) string) [][]T {
	var groups [][]T
	places := map[string]int{}
	for _, item := range items {
		itemKey := key(item)
		place, seen := places[itemKey]
		if !seen {
			place, places[itemKey] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

// withoutNumbers is the same for layers.0.weight and layers.17.weight.
func withoutNumbers(name string) string { return digitRun().ReplaceAllString(name, "0") }

// foldedName stands for names that are the same withoutNumbers. It has * for the numbers that vary.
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
		number, numbers = numbers[0], numbers[1:]
		return number
	})
}
