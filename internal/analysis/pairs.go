package analysis

// pair is an index into each of two lists, or missing.
type pair struct{ a, b int }

const missing = -1

// pairUp pairs equal names first. If loose is not nil, it then pairs the remaining names for which loose returns the
// same key. A name left over is paired with missing.
func pairUp(a, b []string, loose func(string) string) []pair {
	pairs := make([]pair, len(a))
	taken := make([]bool, len(b))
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
				pairs[i].b = others[0]
				taken[others[0]] = true
				free[key(name)] = others[1:]
			}
		}
	}
	match(func(name string) string { return name })
	if loose != nil {
		match(loose)
	}
	for i := range b {
		if !taken[i] {
			pairs = append(pairs, pair{missing, i})
		}
	}
	return pairs
}
