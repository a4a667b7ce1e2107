package stages

import "testing"

// Whatever the bounds, a range must select only indices of the axis.
func FuzzParseIndex(f *testing.F) {
	for _, seed := range []string{"[:1000, ::2, 3]", "..., None, -1", "5:-9:-2,", "1_000:None", "::-99999999999999999999"} {
		f.Add(seed, uint32(10))
	}
	f.Fuzz(func(t *testing.T, text string, size uint32) {
		items, err := parseIndex(text)
		if err != nil {
			return
		}
		extent := int64(size)
		for _, item := range items {
			if item.kind == oneIndex && item.start == nil {
				t.Fatalf("%q has a single index without a value", text)
			}
			if item.kind != rangeOfIndices {
				continue
			}
			r := item.within(extent)
			last := r.Start + (r.Count-1)*r.Step
			if r.Count < 0 || r.Count > extent || r.Count > 0 && (min(r.Start, last) < 0 || max(r.Start, last) >= extent) {
				t.Fatalf("%q selects %+v from an axis of %d", text, r, extent)
			}
		}
	})
}
