package job

import (
	"cmp"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/formats"
	"github.com/tproc/tproc/tensor"
)

// Check refuses a job that is wrong whatever its files hold.
func (j *Job) Check() error {
	return cmp.Or(j.checkOptions(), j.checkInput(), j.checkJoin(), j.checkOutput())
}

func (j *Job) checkOptions() error {
	shard := j.Shard
	switch {
	case j.Memory != 0 && j.Memory < LeastMemory:
		return errs.Invalidf("memory is %d bytes, and the least is 64MiB", j.Memory)
	case j.NoSignRequest && j.RequesterPays:
		return errs.Invalidf("paying for requests takes credentials; leave out --no-sign-request or --request-payer")
	case j.Threads < 0:
		return errs.Invalidf("threads is %d; give 1 or more", j.Threads)
	case j.IsShard() && (shard.Index < 0 || shard.Index >= shard.Count):
		return errs.Invalidf("there is no shard %d/%d; the shards of N are 0/N to N-1/N", shard.Index, shard.Count)
	case shard.Count > MostShards:
		return errs.Invalidf("%d shards are past the limit of %d", shard.Count, MostShards)
	}
	return nil
}

func (j *Job) checkInput() error {
	in, paths := &j.Input, j.InputPaths()
	stdin := slices.Index(paths, storage.Standard)
	switch {
	case stdin >= 0 && in.Reader == nil || slices.Contains(paths, ""):
		return errs.Invalidf("the pipeline has no input")
	case stdin >= 0 && slices.Contains(paths[stdin+1:], storage.Standard):
		return errs.Invalidf("standard input can be read only once")
	case in.EndMarker != "" && !slices.Contains(in.EndMarker.Choices(), string(in.EndMarker)):
		return errs.Invalidf("end_marker is %q; use required or optional", in.EndMarker)
	case in.Type == tensor.Bit:
		return errs.Invalidf("dtype cannot be bit; read packed bits as uint8")
	}
	return nil
}

func (j *Job) checkOutput() error {
	toWriter := !j.ReadOnly && j.OutputPath() == storage.Standard
	split := j.Output.Split
	switch {
	case toWriter && j.Output.Writer == nil:
		return errs.Invalidf("the pipeline has no output")
	case split.Bytes < 0 || split.Rows < 0 || split.Bytes > 0 && split.Rows > 0:
		return errs.Invalidf("split takes a size or a number of rows, above zero")
	case split.Shares != "" && split != Split{Shares: split.Shares}:
		return errs.Invalidf("split takes shares, a size or a number of rows, and only one of them")
	case split.Shares != "" && split.Shares.Check() != nil:
		return errs.Invalidf("split: %w", split.Shares.Check())
	case toWriter && j.Splits():
		return errs.Invalidf("split makes several files, which standard output cannot take")
	}
	return checkConfig(j.Output.Config)
}

// FindReadable is Find for the format of an input.
func (f Format) FindReadable() (*format.Format, error) {
	found, err := formats.ForInput(string(f))
	if err != nil {
		return nil, errs.Invalidf("%w", err)
	}
	return found, nil
}

// Find returns the format's row in the table of formats, or nil for the empty name.
func (f Format) Find() (*format.Format, error) {
	found := formats.ByName(string(f))
	if found == nil && f != "" {
		return nil, errs.Invalidf("unknown format %q; the formats are %s", f, formats.List())
	}
	return found, nil
}
