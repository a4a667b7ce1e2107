package tensor

// AxisGroup is a run of adjacent axes in one shape, and the run in another shape that holds the same elements.
type AxisGroup struct{ From, To []int }

// GroupAxes matches up the axes of a reshape in the smallest possible groups: from [6, 4] to [2, 3, 4], they are
// {0} with {0, 1}, and {1} with {2}. The shapes must have the same, non-zero count. Axes of extent 1 are in no group.
func GroupAxes(from, to Shape) (groups []AxisGroup) {
	var group AxisGroup
	have, want := int64(1), int64(1)
	for i, j := 0, 0; i < len(from) || j < len(to); {
		switch {
		case i < len(from) && from[i] == 1:
			i++
		case j < len(to) && to[j] == 1:
			j++
		case have <= want:
			group.From = append(group.From, i)
			have *= from[i]
			i++
		default:
			group.To = append(group.To, j)
			want *= to[j]
			j++
		}
		if have == want && have > 1 {
			groups = append(groups, group)
			group = AxisGroup{}
			have, want = 1, 1
		}
	}
	return groups
}
