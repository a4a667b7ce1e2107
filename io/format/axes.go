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
}

// Dimension is a named axis. All the tensors that point to one have the same indexes along it, as in xarray.
type Dimension struct{ Name string }

// Changes says how the stages have changed a tensor, for a writer that must keep its description true.
type Changes struct {
	Values    bool // by more than one cast
	Scale     bool // so that the values have other units
	Positions bool
}

// JoinChecker is a Tensor's Native that can give the stored values a meaning, such as their units.
type JoinChecker interface {
	// CheckJoin says why the values do not go with those of another tensor, whose Native may be nil.
	CheckJoin(other Native) error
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
