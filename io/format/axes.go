package format

// AxisNamer is a Tensor's Native that holds something for each axis, such as its name, and so must be told when axes move.
type AxisNamer interface {
	// MoveAxes gives the Native for a tensor whose axis i was axis from[i]. A nil from says that the axes are new, as
	// after a reshape.
	MoveAxes(from []int) Native
}
