package pipeline

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/tensor"
)

func (p *Pipeline) check(options Options, writes bool) error {
	paths := p.inputPaths()
	stdin := slices.Index(paths, standardStream)
	toWriter := p.Output.Path == "" || p.Output.Path == standardStream
	switch shard, split := options.Shard, p.Output.Split; {
	case p.Memory != 0 && p.Memory < LeastMemory:
		return invalidf("memory is %d bytes, and the least is 64MiB", p.Memory)
	case options.NoSignRequest && options.RequesterPays:
		return invalidf("paying for requests takes credentials; leave out --no-sign-request or --request-payer")
	case options.Threads < 0:
		return invalidf("threads is %d; give 1 or more", options.Threads)
	case shard != Shard{} && (shard.Index < 0 || shard.Index >= shard.Count):
		return invalidf("there is no shard %d/%d; the shards of N are 0/N to N-1/N", shard.Index, shard.Count)
	case shard.Count > maxShards:
		return invalidf("%d shards are past the limit of %d", shard.Count, maxShards)
	case stdin >= 0 && p.Input.Reader == nil || slices.Contains(paths, ""):
		return invalidf("the pipeline has no input")
	case stdin >= 0 && slices.Contains(paths[stdin+1:], standardStream):
		return invalidf("standard input can be read only once")
	case p.Input.Join != "" && !slices.Contains(p.Input.Join.Choices(), string(p.Input.Join)):
		return invalidf("join is %q; use concat or stack", p.Input.Join)
	case p.Input.EndMarker != "" && !slices.Contains(p.Input.EndMarker.Choices(), string(p.Input.EndMarker)):
		return invalidf("end_marker is %q; use required or optional", p.Input.EndMarker)
	case p.Input.Type == tensor.Bit:
		return invalidf("dtype cannot be bit; read packed bits as uint8")
	case writes && toWriter && p.Output.Writer == nil:
		return invalidf("the pipeline has no output")
	case split.Bytes < 0 || split.Rows < 0 || split.Bytes > 0 && split.Rows > 0:
		return invalidf("split takes a size or a number of rows, above zero")
	case writes && toWriter && split != Split{}:
		return invalidf("split makes several files, which standard output cannot take")
	}
	return nil
}

// start checks what needs no file, and gets the run's resources, which close gives back.
func (p *Pipeline) start(ctx context.Context, options Options, writes bool) (r *run, err error) {
	if err := p.check(options, writes); err != nil {
		return nil, err
	}
	r = &run{Pipeline: p, Options: options, lasting: ctx, stop: func() {}, failures: map[int]error{}, stageLogs: make([]stageLog, len(p.Stages))}
	for _, stage := range p.Stages {
		prepared, err := runner.Prepare(stage)
		if err != nil {
			return nil, stageError(stage, err)
		}
		r.stages = append(r.stages, prepared)
	}
	if r.taken, err = globs.New(p.Input.Tensors); err != nil {
		return nil, invalidf("tensors: %w", err)
	}
	if r.inputFormat, err = p.Input.Format.find(); err != nil {
		return nil, err
	}
	if r.outputFormat, err = p.Output.Format.find(); err != nil {
		return nil, err
	}
	r.needsTensors = writes

	output := withoutDetours(joinPath(p.Output.Dir, p.Output.Path))
	r.outputPath = output
	remote := s3.IsURL(output) || s3.IsURL(p.Input.Dir) || slices.ContainsFunc(p.Input.Paths, s3.IsURL)
	r.budget = divideBudget(cmp.Or(p.Memory, DefaultMemory), cmp.Or(options.Threads, processors()), remote)
	r.readMemory, r.writeMemory = r.budget.formats*2/3, r.budget.formats/3
	if options.LimitHeap {
		r.budget.limitRuntime()
	}
	r.scratch = store.NewScratchSpace(r.scratchFolder(output), r.budget.scratch)
	r.openStores(remote)
	r.engine = engine.New(r.budget.engine)
	if writes {
		r.recipe = r.findRecipe()
		if r.destination, err = r.findDestination(ctx); err != nil {
			return nil, errors.Join(err, r.close())
		}
	}
	return r, nil
}

// scratchFolder is beside the output, since the system's temporary folder may be memory.
func (r *run) scratchFolder(output string) string {
	if r.TempDir != "" {
		return r.TempDir
	}
	if r.Output.Path == "" || output == standardStream || s3.IsURL(output) || inside(output, "/dev") || inside(output, "/proc") {
		return diskTempFolder()
	}
	return folderOf(output) + "."
}

func (r *run) storeOf(path string) store.Store {
	if s3.IsURL(path) && r.remote != nil {
		return r.remote
	}
	return r.local
}

// stat describes a path, if there is anything. Only an answer that says so means that there is not.
func (r *run) stat(ctx context.Context, path string) (entry store.Entry, found bool, err error) {
	entry, err = r.storeOf(path).Stat(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return entry, false, nil
	}
	return entry, err == nil, err
}

// openers is how many files are opened at once.
func (r *run) openers() int {
	if r.remote != nil {
		return remoteRequests
	}
	return r.engine.Threads()
}

func (r *run) openStores(remote bool) {
	r.local = store.NewLocal(store.LocalOptions{
		Sync: !r.NoSync, Scratch: r.scratch, MaxMatches: r.budget.matches(), WriteThrough: r.outputPath, Settle: r.needsTensors, Fault: r.fault,
	})
	if remote {
		r.remote = s3.New(s3.Options{
			Memory: r.budget.remote, Scratch: r.scratch, KeepListings: r.isSharded(), NoSignRequest: r.NoSignRequest, RequesterPays: r.RequesterPays,
		})
	}
}

func (r *run) closeStores() error {
	err := r.local.Close()
	if r.remote != nil {
		err = errors.Join(err, r.remote.Close())
	}
	return err
}

// settle waits for the commits so far. No file may be open.
func (r *run) settle() error {
	err := r.closeStores()
	r.openStores(r.remote != nil)
	return err
}

// commitNow takes steps in the store of a path, and waits for them.
func (r *run) commitNow(path string, steps ...store.Step) error {
	done := make(chan error, 1)
	r.storeOf(path).Commit(r.lasting, steps, func(err error) { done <- err })
	return <-done
}

// close waits for the commits.
func (r *run) close() error {
	defer r.engine.Close()
	return r.closeStores()
}
