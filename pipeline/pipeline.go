// Package pipeline streams tensor files through stages in bounded memory. It is tproc's Go API.
// Package spec reads a Pipeline from a pipeline file.
package pipeline

import (
	"encoding/json"
	"io"

	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// Limits of Pipeline.Memory.
const (
	DefaultMemory = job.DefaultMemory // 256 MiB
	LeastMemory   = job.LeastMemory   // 64 MiB
)

// Pipeline is a job: what to read, what to do to it, and where to write it.
type Pipeline struct {
	Input  Input
	Output Output
	Stages []stages.Stage
	// Memory bounds the peak resident bytes; 0 means DefaultMemory.
	Memory int64
}

// Input says what to read.
type Input struct {
	// Paths are files, globs, folders or s3:// URLs. "-" stands for Reader.
	Paths     []string     `yaml:"path" help:"files, globs, folders, s3:// URLs, or - for standard input"`
	Format    Format       `yaml:"format" offer:"readable" help:"by default from the first bytes, else the extension"`
	Tensors   []string     `yaml:"tensors" help:"globs for the names of the tensors or columns to take; all by default"`
	Exclude   []string     `yaml:"exclude" help:"globs for the names of the tensors or columns to leave out"`
	Type      tensor.Type  `yaml:"dtype" help:"what the stored bytes mean; needed for raw files"`
	Shape     tensor.Shape `yaml:"shape" help:"the shape of a raw file; one extent may be -1"`
	Offset    int64        `yaml:"offset" help:"the bytes to skip at the start of a raw file"`
	Join      Join         `yaml:"join" help:"make one of many inputs: along axis 0, along a new axis 0, or by their mean"`
	Weights   []float64    `yaml:"weights" help:"for join: mean, a weight for each input; they are divided by their sum"`
	EndMarker EndMarker    `yaml:"end_marker" help:"optional accepts an Arrow stream that lacks its end marker; required by default"`
	// OtherType is a second type that the user may have meant by the name given for Type, as int64 by i8.
	// A raw file that fits both is refused.
	OtherType tensor.Type `yaml:"-" json:"-"`
	// Dir is the folder that relative paths start from; empty means the working folder.
	Dir string `yaml:"-"`
	// Reader is read if Paths is empty or "-".
	Reader io.Reader `yaml:"-" json:"-"`
}

// Output says where to write.
type Output struct {
	// Path is a file, a folder, a template or an s3:// URL. "-" stands for Writer.
	Path        string       `yaml:"path" help:"a file, a folder, a template with {stem}, {name} or {index}, an s3:// URL, or - for standard output"`
	Format      Format       `yaml:"format" offer:"writable" help:"by default from the extension, else the input's format"`
	Compression string       `yaml:"compression" help:"none; deflate for npz; lz4 or zstd for Arrow; snappy (its default) or zstd for Parquet; zstd, blosc-lz4, blosc-zstd or gzip for Zarr"`
	Chunks      tensor.Shape `yaml:"chunks" json:",omitempty" help:"the shape of a Zarr array's chunks; -1 is a whole axis"`
	Shards      Shards       `yaml:"shards" json:",omitzero" help:"the shape of a Zarr array's shards, which each hold several chunks, or none"`
	Split       Split        `yaml:"split" help:"cut the output into files of a size, such as 5GB, of a number of rows, or by shares, such as 90%,10%"`
	// Config is one JSON object, whose keys are set in the config.json of a model folder. Nil sets none.
	Config json.RawMessage `yaml:"config" json:",omitempty" help:"keys to set in a model's config.json, as in {vocab_size: 500}"`
	// Dir is the folder that a relative path starts from; empty means the working folder.
	Dir string `yaml:"-"`
	// Writer is written if Path is empty or "-".
	Writer io.Writer `yaml:"-" json:"-"`
}

// Split bounds each output file by one of its fields: the int64s Bytes and Rows, or Shares. The zero value does not split.
type Split = job.Split

// Shards is a []int64. If it is empty but not nil, a Zarr array has no shards even if its input had some.
type Shards = job.Shards

// Shares is a string that lists percentages of the rows, which add up to 100, as in "90%, 10%".
type Shares = job.Shares

// Join is a string that says how many files become one.
type Join = job.Join

// The ways to join.
const (
	Concat Join = "concat" // along the existing axis 0
	Stack  Join = "stack"  // along a new axis 0
	Mean   Join = "mean"   // element by element
)

// EndMarker says whether an Arrow stream must end with its marker. Without one, it looks the same as a stream
// that was cut between two batches.
type EndMarker = job.EndMarker

// The values of EndMarker. The empty value is MarkerRequired.
const (
	MarkerRequired EndMarker = "required"
	MarkerOptional EndMarker = "optional"
)

// Format is the name of a file format, such as "npy". Its method Choices lists them.
type Format = job.Format

// Options say how to run a pipeline. None of them changes the result.
type Options struct {
	Threads   int  // 0 means one for each CPU
	NoSync    bool // do not wait for the disk
	Resume    bool // skip the outputs that an earlier run made from the same inputs and stages
	KeepGoing bool // do the good files, and list the bad ones in Result.Failures
	NoClobber bool // refuse to replace or remove any file
	Shard     Shard
	TempDir   string // for scratch files; beside the output by default
	// NoSignRequest sends requests to S3 without credentials, for public buckets.
	NoSignRequest bool
	// RequesterPays agrees to pay for requests to S3, as some buckets demand.
	RequesterPays bool
	// LimitHeap sets the Go runtime's memory limit to the heap's share of Pipeline.Memory, and sets GOMAXPROCS to suit.
	// It is for programs that do nothing but the run; without it, garbage may pile up past the budget.
	LimitHeap bool
	// Progress, if set, is called a few times a second, from one goroutine at a time.
	Progress func(Progress)

	fault func(op, path string) error // see store.LocalOptions
}

// Shard is one of Count shares of a run on a cluster, counted from 0. The zero value is the whole run.
type Shard struct{ Index, Count int }

// Progress says how far a run is. Done and Total count the bytes read and written.
type Progress struct {
	Done, Total      int64
	FilesDone, Files int
	// WaitingFor names an output while another run is writing it, and this one waits for that to end.
	WaitingFor string
}
