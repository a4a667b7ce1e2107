// Package job holds what all the steps of a run share: what was asked for, the run's resources, and its report.
package job

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/formats"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// The default and the least of Job.Memory.
const (
	DefaultMemory = 256 << 20
	LeastMemory   = 64 << 20
)

// Job is what a run is asked to do. Package pipeline documents its fields for users.
type Job struct {
	Input  Input
	Output Output
	Stages []stages.Stage
	Memory int64
	Options
}

// Input has the fields of pipeline.Input, so that one converts to the other.
type Input struct {
	Paths     []string
	Format    Format
	Tensors   []string
	Exclude   []string
	Type      tensor.Type
	Shape     tensor.Shape
	Offset    int64
	Join      Join
	Weights   []float64
	EndMarker EndMarker
	OtherType tensor.Type
	Dir       string
	Reader    io.Reader
}

// Output has the fields of pipeline.Output, so that one converts to the other.
type Output struct {
	Path        string
	Format      Format
	Compression string
	Chunks      tensor.Shape
	Shards      Shards
	Split       Split
	Config      json.RawMessage
	Dir         string
	Writer      io.Writer
}

// Options say how to run a job. All but the last three are those of pipeline.Options.
type Options struct {
	Threads       int
	NoSync        bool
	Resume        bool
	KeepGoing     bool
	NoClobber     bool
	Shard         Shard
	TempDir       string
	NoSignRequest bool
	RequesterPays bool
	LimitHeap     bool

	// ReadOnly is set for a command that looks at its inputs and writes no tensors.
	ReadOnly bool
	// Finishing is set for the run that publishes what the shards of a cluster run have made.
	Finishing bool
	// Fault lets a test fail operations on local files; see store.LocalOptions.
	Fault func(op, path string) error
}

// Split bounds each output file by one of its fields. The zero value does not split.
type Split struct {
	Bytes, Rows int64
	Shares      Shares
}

// Shards is the shape of the files of a Zarr array, which each hold several chunks. If it is empty but not nil, it has none.
type Shards []int64

// Shard is one of Count shares of a run, counted from 0. The zero value is the whole run.
type Shard struct{ Index, Count int }

// MostShards is the largest Shard.Count.
const MostShards = 1_000_000

// EndMarker says whether an Arrow stream must end with its marker.
type EndMarker string

// The values of EndMarker.
const (
	MarkerRequired EndMarker = "required"
	MarkerOptional EndMarker = "optional"
)

// Choices lists the values.
func (EndMarker) Choices() []string { return []string{string(MarkerRequired), string(MarkerOptional)} }

// Format names a file format.
type Format string

// Choices lists the formats.
func (Format) Choices() []string { return formats.Names() }

// ForExtension gives the format whose files may end in a word, such as fvecs for ivecs.
func (Format) ForExtension(word string) (Format, bool) {
	if f := formats.ByExtension("." + strings.TrimPrefix(word, ".")); f != nil {
		return Format(f.Name), true
	}
	return "", false
}

// InputPaths returns Input.Paths, or standard input if there are none.
func (j *Job) InputPaths() []string {
	if len(j.Input.Paths) == 0 {
		return []string{storage.Standard}
	}
	return j.Input.Paths
}

// OutputPath returns Output.Path in its folder, or storage.Standard for Output.Writer.
func (j *Job) OutputPath() string {
	if j.Output.Path == "" {
		return storage.Standard
	}
	return storage.WithoutDetours(storage.Join(j.Output.Dir, j.Output.Path))
}

// IsRemote reports whether the job's input or output is in a remote store.
func (j *Job) IsRemote() bool {
	return storage.IsRemote(j.OutputPath()) || storage.IsRemote(j.Input.Dir) || slices.ContainsFunc(j.Input.Paths, storage.IsRemote)
}

// IsShard reports whether the run does one share of a cluster run.
func (o *Options) IsShard() bool { return o.Shard != Shard{} }

// InCluster reports whether the run is a shard or a finish.
func (o *Options) InCluster() bool { return o.Finishing || o.IsShard() }

// Splits reports whether outputs are cut into several files.
func (j *Job) Splits() bool { return j.Output.Split != Split{} }
