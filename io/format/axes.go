package format

// AxisNamer is a Tensor's Native that says something of each axis, and so must be told when they move.
type AxisNamer interface {
	// MoveAxes gives the Native for a tensor whose axis i was axis from[i]. Nil says that the axes are new.
	MoveAxes(from []int) Native
}
