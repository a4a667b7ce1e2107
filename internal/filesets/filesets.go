// Package filesets is the table of file sets: the formats whose content lies in several files.
// Each has a package below this one, and no other package asks which of them an input or an output is.
package filesets

import (
	"github.com/tproc/tproc/internal/filesets/modelfolder"
	"github.com/tproc/tproc/internal/filesets/saveddataset"
	"github.com/tproc/tproc/internal/filesets/splitgguf"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/replace"
)

// set is one row of the table. Only the reader is needed.
type set struct {
	reader inputs.SetReader
	writer outputs.SetWriter
	check  replace.FileCheck
}

var table = []set{
	{reader: modelfolder.Reader, writer: modelfolder.Write},
	{reader: saveddataset.Reader, writer: saveddataset.Write, check: saveddataset.CheckFile},
	{reader: splitgguf.Reader},
}

// Readers returns what finds and opens each kind of set.
func Readers() (all []inputs.SetReader) {
	for _, s := range table {
		all = append(all, s.reader)
	}
	return all
}

// Writers returns what lays out each kind of set that can be written.
func Writers() (all []outputs.SetWriter) {
	for _, s := range table {
		if s.writer != nil {
			all = append(all, s.writer)
		}
	}
	return all
}

// Checks returns what keeps other outputs from damaging a set.
func Checks() (all []replace.FileCheck) {
	for _, s := range table {
		if s.check != nil {
			all = append(all, s.check)
		}
	}
	return all
}
