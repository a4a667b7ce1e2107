package job

import (
	"cmp"

	"github.com/tproc/tproc/internal/budget"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// Env is what each step of a run works with.
type Env struct {
	*Job
	*Resources
	Report *Report
}

// Resources are the memory, threads and stores of a run.
type Resources struct {
	Budget  *budget.Budget
	Engine  *engine.Engine
	Scratch store.ScratchSpace
	Stores  *storage.Stores

	writeBuffers *store.WriteBuffers // shared by outputs and scratch space; they get their memory in FitEngine
}

// Start gets the resources for a job that has passed its Check. The caller closes them.
func Start(j *Job) Env {
	return Env{Job: j, Resources: NewResources(j, j.IsRemote()), Report: &Report{}}
}

// NewResources is for a job that uses a remote store if remote is set.
func NewResources(j *Job, remote bool) *Resources {
	memory := budget.New(cmp.Or(j.Memory, DefaultMemory), cmp.Or(j.Threads, budget.Processors()), remote)
	if j.LimitHeap {
		memory.LimitRuntime()
	}
	scratch := store.NewScratchSpace(cmp.Or(j.TempDir, storage.ScratchFolder(j.OutputPath())), memory.Scratch)
	scratch.Buffers = &store.WriteBuffers{}
	stores := storage.New(storage.Options{
		LocalOptions: store.LocalOptions{
			Sync:         !j.NoSync,
			Buffers:      scratch.Buffers,
			Scratch:      scratch,
			MaxMatches:   memory.MostMatches(),
			WriteThrough: j.OutputPath(),
			Settle:       !j.ReadOnly,
			Fault:        j.Fault,
		},
		RemoteMemory:  memory.Remote,
		KeepListings:  j.InCluster(),
		NoSignRequest: j.NoSignRequest,
		RequesterPays: j.RequesterPays,
	})
	limits := memory.Engine
	if j.ReadOnly {
		limits = memory.EngineForReading()
	}
	return &Resources{Budget: memory, Engine: engine.New(limits), Scratch: scratch, Stores: stores, writeBuffers: scratch.Buffers}
}

// RemoteRequests is how many small requests to a remote store are in flight at once.
const RemoteRequests = 16

// FilesAtOnce is how many files the run opens or looks at side by side.
func (r *Resources) FilesAtOnce() int {
	if r.Budget.Remote > 0 {
		return RemoteRequests
	}
	return r.Engine.Threads()
}

// FitEngine shrinks the engine by what the plan has borrowed from it, and by the write buffers. It is called once the plan
// is made, before the engine has taken any of its memory.
func (r Env) FitEngine() {
	limits, writeBuffers := r.Budget.EngineAfterPlan(!r.NoSync)
	r.writeBuffers.SetSize(writeBuffers)
	r.Engine.Close()
	r.Engine = engine.New(limits)
}

// Close waits for all commits, and gives the resources back.
func (r *Resources) Close() error {
	defer r.Engine.Close()
	defer r.writeBuffers.Close()
	return r.Stores.Close()
}
