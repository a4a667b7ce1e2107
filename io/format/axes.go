package format

// AxisNamer is a Tensor's Native that holds something for each axis, such as its name, and so must be told when axes move.
type AxisNamer interface {
	// MoveAxes gives the Native for a tensor whose axis i was axis from[i]. A nil from says that the axes are new, as
	// after a reshape.
	MoveAxes(from []int) Native
}

// Axis is what a file says about one axis of a tensor.
type Axis struct {
	Dimension *Dimension // nil if the axis has no name
	// Chunk and Shard are the extents of the tensor's chunks, and of the files that hold several. They are 0 if it has none.
	Chunk, Shard int64
	// Picked is set once a stage has dropped or reordered indexes of an axis that has a name.
	Picked bool
}

// Dimension is a named axis. All the tensors that point to one have the same indexes along it, as in xarray.
type Dimension struct{ Name string }

// Changes says how the stages have changed a tensor, for a writer that must keep its description true.
type Changes struct {
	Values    bool // by more than one cast
	Scale     bool // so that the values have other units
	Positions bool
	Padding   []float64 // the values that were added
}

// Joiner is the Native of a Tensor or a File that describes its values, and so may not hold for those of another.
type Joiner interface {
	// JoinWith gives what holds for both, and the names of what it has dropped. It refuses values that mean something else.
	// The other Native may be nil.
	JoinWith(other Native) (joined Native, dropped []string, err error)
}

// ChunkDescriber is a Tensor's Native that can tell a person how the tensor's chunks are stored.
type ChunkDescriber interface {
	DescribeChunks() ChunkEncoding
}

// ChunkEncoding is what a ChunkDescriber tells.
type ChunkEncoding struct {
	Codec     string
	FillValue string // what a missing chunk holds
}
