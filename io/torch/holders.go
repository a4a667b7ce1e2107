package torch

import (
	"iter"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/pickle"
)

// findHolders gives the containers from which an array can be reached, and the bytes that this has taken.
// It visits each container once, however they share and nest, so that flattening can pass over all the rest.
func findHolders(root pickle.Value, options format.ReadOptions) (holders map[pickle.Value]bool, held int64, err error) {
	const containerBytes, parentBytes = 96, 24
	parents := map[pickle.Value][]pickle.Value{root: nil}
	var found []pickle.Value // holders whose parents are not marked yet
	visits := 0
	for waiting := []pickle.Value{root}; len(waiting) > 0; {
		container := waiting[len(waiting)-1]
		waiting = waiting[:len(waiting)-1]
		holdsArray := false
		for part := range partsOf(container) {
			visits++
			holdsArray = holdsArray || isArray(part)
			if !isContainer(part) {
				continue
			}
			if _, isKnown := parents[part]; !isKnown {
				waiting = append(waiting, part)
				held += containerBytes
			}
			parents[part] = append(parents[part], container)
			held += parentBytes
		}
		if holdsArray {
			found = append(found, container)
		}
		if err := checkVisits(visits); err != nil {
			return nil, 0, err
		}
		if err := options.Afford(held, "its values"); err != nil {
			return nil, 0, err
		}
	}

	holders = map[pickle.Value]bool{}
	for len(found) > 0 {
		container := found[len(found)-1]
		found = found[:len(found)-1]
		if !holders[container] {
			holders[container] = true
			found = append(found, parents[container]...)
		}
	}
	return holders, int64(len(holders)) * containerBytes, nil
}

func isContainer(value pickle.Value) bool {
	switch value.(type) {
	case *pickle.Tuple, *pickle.List, *pickle.Dict, *pickle.Object:
		return true
	}
	return false
}

// partsOf gives the values that a container holds itself. Those of an array are only its attributes.
func partsOf(container pickle.Value) iter.Seq[pickle.Value] {
	var lists [][]pickle.Value
	var entries []pickle.Entry
	switch c := container.(type) {
	case *pickle.Tuple:
		lists = append(lists, c.Items)
	case *pickle.List:
		lists = append(lists, c.Items)
	case *pickle.Dict:
		entries = c.Entries
	case *pickle.Object:
		if isArray(c) {
			_, attributes, _ := viewOf(c)
			lists = append(lists, attributes)
		} else {
			lists = append(lists, []pickle.Value{c.Callable, c.State}, c.Args, c.Items)
			entries = c.Entries
		}
	}
	return func(yield func(pickle.Value) bool) {
		for _, list := range lists {
			for _, value := range list {
				if !yield(value) {
					return
				}
			}
		}
		for _, entry := range entries {
			if !yield(entry.Key) || !yield(entry.Value) {
				return
			}
		}
	}
}
