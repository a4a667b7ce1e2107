// Package inputs turns the paths of a job into tensors, in three steps:
//
//   - A Finder expands paths, globs and folders into Inputs.
//   - An Opener opens an Input as a Source, whose files' headers have been read.
//   - The Opener loads a Source as a Dataset, whose tensors are lazy arrays. No tensor data has been read by then.
package inputs

import (
	"fmt"

	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
)

// Match is one path that was found.
type Match struct {
	Path string
	// Below is the part of Path that a folder of outputs keeps: what follows the input folder, or the fixed start of the glob.
	Below string
	// Set is not nil if the path stands for a set of files, such as a model, or is one of the tables of a set.
	Set FoundSet
	// Tree is the format of a folder that counts as one file, and nil for any other match.
	Tree *format.Format
	// Refusal is set for a file that cannot be read. It fails when it is opened, so that under KeepGoing it fails alone.
	Refusal error
}

// Input is the files that are read as one, and whose outputs succeed or fail together.
type Input struct {
	Index   int
	Matches []Match
	Join    job.Join // how the files become one; empty if there is one
	// Tables is set if the matches are the tables of one set.
	Tables TableSet

	siblings *siblings // set if the input is one file among several
}

// Origin is the path that the input and its outputs are named after.
func (in *Input) Origin() Match {
	if in.Tables != nil {
		return in.Tables.Origin()
	}
	return in.Matches[0]
}

// Name is how messages refer to the input.
func (in *Input) Name() string {
	name := storage.Display(in.Origin().Path)
	if len(in.Matches) > 1 && in.Tables == nil {
		return fmt.Sprintf("%s and %d more", name, len(in.Matches)-1)
	}
	return name
}
