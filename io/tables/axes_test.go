package tables

import (
	"slices"
	"testing"
)

func TestAxisNamesFollowTheirAxes(t *testing.T) {
	image := &column{names: []string{"h", "w", "c"}}
	for _, c := range []struct {
		from []int
		want []string
	}{
		{[]int{0, 2, 1, 3}, []string{"w", "h", "c"}},
		{[]int{0, 3, 1, 2}, []string{"c", "h", "w"}},
		{[]int{1, 0, 2, 3}, nil},
		{nil, nil},
	} {
		if got := image.MoveAxes(c.from).(*column).names; !slices.Equal(got, c.want) {
			t.Errorf("axes %v give the names %q, want %q", c.from, got, c.want)
		}
	}
}
