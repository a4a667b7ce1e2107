package analysis

// pair is an index into each of two lists, or missing.
type pair struct{ a, b int }

const missing = -1

// pairUp matches equal names, and then those of the rest that have the same loose form, which may be nil.
func pairUp(a, b []string, loose func(string) string) []pair {
	pairs, taken := make([]pair, len(a)), make([]bool, len(b))
	for i := range pairs {
		pairs[i] = pair{i, missing}
	}
	match := func(key func(string) string) {
		free := map[string][]int{}
		for i, name := range b {
			if !taken[i] {
				free[key(name)] = append(free[key(name)], i)
			}
		}
		for i, name := range a {
			if others := free[key(name)]; pairs[i].b == missing && len(others) > 0 {
				pairs[i].b, taken[others[0]], free[key(name)] = others[0], true, others[1:]
			}
		}
	}
	if match(func(name string) string { return name }); loose != nil {
		match(loose)
	}
	for i := range b {
		if !taken[i] {
			pairs = append(pairs, pair{missing, i})
		}
	}
	return pairs
}
