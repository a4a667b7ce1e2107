package format

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// SniffBytes is how much of a file's start Format.Sniff gets, if the file is that long.
const SniffBytes = 512

// Format is one row of the table of formats. Its errors give the cause; the caller adds the file's name.
type Format struct {
	Name       string
	Extensions []string // lower case, with the dot; the first is the default
	// SingleTensor formats hold one nameless tensor, and have no room for its quantization parameters.
	SingleTensor bool
	// Headerless formats hold only elements, so the user or a sidecar must give their type and shape.
	Headerless bool
	// Tabular formats hold the columns of a table, those that are not tensors too.
	Tabular bool
	// Sharded formats are those whose files other programs read together, a folder at a time, as one table.
	Sharded bool
	// Indexed formats list their contents in a directory or a footer, and so hold some memory for each open file.
	Indexed bool
	// Checkpoints formats keep a model's quantized weights in the layout that its runtime loads, and not in tproc's own.
	Checkpoints bool
	// Chunked formats store each tensor as a grid of chunks, whose shape the user may give, and keep the names of axes.
	Chunked bool
	// Markers is set for a format of trees: folders that count as one file. It names the files by one of which such a folder
	// is known. Read then gets a store.Tree, and Layout.Write a TreeOutput.
	Markers []string
	// NoRead is set, in place of Read, for a format that can only be written. It says how to make such a file readable.
	NoRead string
	// WrittenAs is set, in place of Plan, for a format that can only be read. An output that would keep the input's format
	// gets this one.
	WrittenAs *Format
	// NoSplit, if set, says why an output cannot be cut into several files.
	NoSplit string
	// Sniff recognises the format by its first bytes. It is nil for formats without a signature.
	Sniff func(head []byte) bool
	// Read describes a file from its headers. It must be cheap, since a run may call it twice for each file.
	Read func(ctx context.Context, in store.Input, options ReadOptions) (*File, error)
	// Plan checks that the format can hold file, and lays it out. It reads no tensor data.
	Plan func(file *File, options WriteOptions) (*Layout, error)
}

// IsTree reports whether a file of the format is a folder.
func (f *Format) IsTree() bool { return f.Markers != nil }

// Readable reports whether an input can have the format.
func (f *Format) Readable() bool { return f.NoRead == "" }

// Writable reports whether an output can have the format.
func (f *Format) Writable() bool { return f.WrittenAs == nil }

// ReadOptions is what the user said about an input, and what the reader may use.
type ReadOptions struct {
	// Type is needed for raw files. Other readers ignore it: the caller reinterprets their tensors.
	Type   tensor.Type
	Shape  tensor.Shape // raw only; one extent may be -1
	Offset int64        // raw only
	// Joining says that the file's rows will be joined to other files' rows. The input may then be several files laid
	// end to end, if the format can tell them apart: see File.Following.
	Joining bool
	// Schemas, if set, is shared by the files of a join, so that a schema or class names that they have in common are held
	// only once.
	Schemas *sync.Map
	// IndexColumn makes a tensor of a named pandas index, whether the file stores its values or only describes them as a
	// range.
	IndexColumn bool
	// NoEndMarker accepts a stream that stops between two messages.
	NoEndMarker bool
	// Take picks tensors and columns by name; nil takes all. Taking codes takes their parameters. The caller filters
	// File.Tensors too, so a reader needs Take only to skip unwanted tensors that it would otherwise refuse.
	Take func(name string) bool
	// Exclude tells the names that Take refuses because the user has ruled them out, along with any members. It may be nil.
	Exclude func(name string) bool
	// NamedByInput and NamedByStage report that the input's options, or a stage's, give a column's exact name, without
	// wildcards. A numeric column that would be an OtherColumn then becomes a tensor. They may be nil.
	NamedByInput, NamedByStage func(name string) bool
	// ScalarColumns makes a tensor of every column that has one number in each row.
	ScalarColumns bool
	// WithCoordinates adds to the tensors that Take picks the coordinates of their axes, unless those are excluded.
	WithCoordinates bool
	// MostWatched is the most files of a tree that may be listed; see store.Tree.Watch.
	MostWatched int64
	Scratch     store.ScratchSpace
	// Pool lends decoders and their buffers. All the readers of a run share one.
	Pool *store.Pool
	// Memory is the most that the file's description may hold, in bytes.
	Memory int64

	held int64 // see Holding
}

// defaultPool serves the readers that belong to no run.
var defaultPool = store.NewPool(16 << 20)

// WithDefaults gives the options a Pool and a Scratch, if they have none.
func (o ReadOptions) WithDefaults() ReadOptions {
	o.Pool = cmp.Or(o.Pool, defaultPool)
	if o.Scratch == nil {
		o.Scratch = store.NewScratchSpace("", 0)
	}
	return o
}

// WriteOptions is what the user said about an output, and what the writer may use.
type WriteOptions struct {
	Extension   string // of the output path, in lower case; empty for a pipe
	Compression string // empty if the user named none
	// Chunks and Shards are for a Chunked format. They are nil if the user gave none, and Shards is empty to have none.
	Chunks, Shards tensor.Shape
	// Nameless says that the file's one tensor has no name that is worth keeping.
	Nameless bool
	Scratch  store.ScratchSpace
	Memory   int64 // the most that the writer may hold, in bytes
	Threads  int
	// Measure asks for a Layout.Uncompressed that is not too small, even if that takes a pass over a table's other columns.
	Measure bool
}

// Layout is a planned output.
type Layout struct {
	// Size is the exact length of the output, or -1 if that depends on the data.
	Size int64
	// Uncompressed, if set, is the length that an output whose Size is -1 would have without compression.
	// For text, it is the length if every element were as long as its type allows.
	Uncompressed int64
	// Measured says that finding Uncompressed took a pass over some rows, so that a caller should try few layouts.
	Measured bool
	// Memory is the most that Write holds at once, in bytes; 0 if that is only the header.
	Memory int64
	// Scattered promises that, on a seekable output, Write asks for all tensor data in one call of Filler.Fill, and before
	// that call writes nothing that depends on the data. The shards of a cluster run can then write one file together.
	Scattered bool
	// Notices tell the user of something that the output lacks, or does not do.
	Notices []string
	// Grids is set by a Chunked format. It lists the calls that Write makes of Filler.FillChunks, and Write makes no others.
	Grids []TensorGrid
	// Write writes the file. The bytes must be the same on every call, whether or not out is seekable. It returns a
	// Filler's errors wrapped or unchanged.
	Write func(ctx context.Context, out store.Output, data Filler) error
}

// Filler computes the tensors of the File that was planned, parameters included.
// A tensor's bytes are its elements in C order, little-endian.
type Filler interface {
	// Fill writes whole tensors, in parallel and in any order.
	Fill(ctx context.Context, targets []Target) error
	// Stream writes a tensor in order.
	Stream(ctx context.Context, t *Tensor, w io.Writer) error
	// StreamBox writes a box of a tensor, in the box's own C order. The type must not be a block type.
	// Boxes may be asked for in any order, but no element twice, since its input may be a pipe.
	StreamBox(ctx context.Context, t *Tensor, box Box, w io.Writer) error
	// FillChunks writes a tensor as chunks, in parallel. The type must not be a block type.
	FillChunks(ctx context.Context, to ChunkedOutput) error
}

// Box is the elements [Start[axis], Start[axis]+Shape[axis]) along each axis of a tensor.
type Box struct{ Start, Shape tensor.Shape }

// Rows is the box of the rows [start, end) along axis 0.
func (t *Tensor) Rows(start, end int64) Box {
	box := Box{Start: make(tensor.Shape, len(t.Shape)), Shape: t.Shape.Clone()}
	box.Start[0], box.Shape[0] = start, end-start
	return box
}

// Target is where one tensor goes.
type Target struct {
	Tensor *Tensor
	// To gets each byte once, from many goroutines, at offsets counted from the tensor's start.
	To io.WriterAt
	// CRC, if set, receives the CRC-32 (IEEE) of the tensor's bytes.
	CRC *uint32
}
