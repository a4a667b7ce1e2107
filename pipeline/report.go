package pipeline

import (
	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/tensor"
)

// Result is what a run did.
type Result struct {
	Outputs      []string `json:"outputs"` // the files written, sidecars too
	Skipped      int      `json:"skipped"` // inputs whose outputs Options.Resume found up to date
	BytesRead    int64    `json:"bytes_read"`
	BytesWritten int64    `json:"bytes_written"`
	Notices      []string `json:"notices,omitempty"` // what the user should know, such as columns left out
	Failures     []*Error `json:"-"`                 // under Options.KeepGoing
	// Stages has an entry for each stage that chose among several tensors, or that has a given scale.
	Stages []StageResult `json:"stages,omitempty"`
}

// StageResult is what one stage did, in all the files of a run.
type StageResult struct {
	Stage string `json:"stage"`
	// Changed and Left name tensors and columns as the stage got them. They are empty if each file had just one, and it changed.
	Changed []string `json:"changed,omitempty"`
	Left    []string `json:"left,omitempty"`
	// Truncated is set if either list stops at MaxStageNames.
	Truncated bool `json:"truncated,omitempty"`
	// Clamped counts the values that lay beyond the codes of a given scale. It is nil for other stages.
	Clamped *int64 `json:"clamped,omitempty"`
	// AtMost is set if a later stage may have had some of those values computed, and so counted, twice.
	AtMost bool `json:"at_most,omitempty"`
}

// MaxStageNames, which is 1000, bounds each list of a StageResult.
const MaxStageNames = chain.MostNames

// Forecast is what a run would do.
type Forecast struct {
	// Files has one entry for each kind of file: those that get the same treatment are counted together.
	Files        []FileForecast `json:"files"`
	Passes       int            `json:"passes"` // the most over any one tensor
	BytesRead    int64          `json:"bytes_read"`
	BytesWritten int64          `json:"bytes_written"`
	Scratch      int64          `json:"scratch_bytes"` // the most for any one file
	Memory       int64          `json:"memory_bytes"`  // the bound on resident memory
	Threads      int            `json:"threads"`
	Notices      []string       `json:"notices,omitempty"`
}

// FileForecast describes the first of Count inputs that get the same treatment.
type FileForecast struct {
	Input   string           `json:"input"`
	Outputs []string         `json:"outputs"`
	Count   int              `json:"count"`
	Tensors []TensorForecast `json:"tensors"`
}

// TensorForecast follows one tensor through the stages.
type TensorForecast struct {
	// States starts with the tensor as read, and has one more entry for each stage that takes it.
	States []State `json:"states"`
	Passes int     `json:"passes"`
}

// State is a tensor after a stage.
type State struct {
	Stage        string       `json:"stage,omitempty"` // empty for the input
	Name         string       `json:"name"`
	Type         tensor.Type  `json:"dtype"`
	Shape        tensor.Shape `json:"shape"`
	Quantization string       `json:"quantization,omitempty"` // such as "one scale per [1, 128]"
	Bytes        int64        `json:"bytes"`                  // as stored, with parameters
}
