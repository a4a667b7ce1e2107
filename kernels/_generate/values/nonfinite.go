package main

// nonfiniteKernels replace NaN and the infinities. The constants are the replacements of NaN, +Inf and -Inf, then the
// code of the largest finite value, and the greatest code that is not NaN.
func nonfiniteKernels() []kernel {
	return []kernel{
		{name: "nanToNum8", emit: nanToNum(int8s)},
		{name: "nanToNum16", emit: nanToNum(int16s)},
		{name: "nanToNum32", emit: nanToNum(words)},
		{name: "nanToNum64", emit: func(m machine) {
			mapDoubles(m, double, double, replaceNonfinite(m, 8, greaterInt64, m.Constant(1<<63-1)))
		}},
	}
}

func nanToNum(as memoryType) func(machine) {
	return func(m machine) { mapValues(m, as, as, replaceNonfinite(m, 4, greaterInt, word(m, 1<<(8*as.size-1)-1))) }
}

// replaceNonfinite compares floats as signed integers, in lanes of size bytes.
func replaceNonfinite(m machine, size int, greater comparison, allButSign vector) func(vector) vector {
	nan, positive, negative := parameter(m, 0, size), parameter(m, 1, size), parameter(m, 2, size)
	largest, top := parameter(m, 3, size), parameter(m, 4, size)
	return func(code vector) vector {
		magnitude := m.Binary(and, code, allButSign)
		replacement := m.Select(m.Compare(greater, code, largest), positive, negative)
		replacement = m.Select(m.Compare(greater, magnitude, top), nan, replacement)
		return m.Select(m.Compare(greater, magnitude, largest), replacement, code)
	}
}
