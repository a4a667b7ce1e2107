package tensor

// AxisGroup is neighbouring axes of two shapes that hold the same elements.
type AxisGroup struct{ From, To []int }

// GroupAxes pairs the axes of two shapes of as many elements, not zero, in the smallest groups.
// Axes of extent 1 belong to no group.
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
			group.From, have, i = append(group.From, i), have*from[i], i+1
		default:
			group.To, want, j = append(group.To, j), want*to[j], j+1
		}
		if have == want && have > 1 {
			groups, group, have, want = append(groups, group), AxisGroup{}, 1, 1
		}
	}
	return groups
}
