package inputs

import (
	"context"
	"errors"
	"hash/fnv"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/internal/budget"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// Source is an input whose files are open, and whose headers have been read.
type Source struct {
	*Input
	Files []File // one, unless files are joined
	// Set is not nil if the input is a set of files that keeps more than its tensors.
	Set OpenSet
	// Placeholders makes Load give tensors that have a type and a shape but no data, which take far less memory.
	// A set that asks for this loads the real ones later, a few at a time.
	Placeholders bool
	// CountsOwnMemory is set by a set that checks for itself that its tensors fit the budget.
	CountsOwnMemory bool
	// KeepsPlain is set if the loader of these weights knows no quantization scheme, which then passes over them.
	KeepsPlain bool
	// Outputs is set for a part once it is laid out. It has the paths of the outputs that are the part's alone.
	Outputs []string

	*openFiles
	parts  []*Source  // see AddPart
	loaded []*Dataset // by part; see LoadParts
}

// NewSource returns a source without files. The caller closes it.
func NewSource() *Source { return &Source{openFiles: &openFiles{}} }

// openFiles is what a source has in common with its parts.
type openFiles struct {
	schemas   sync.Map // see format.ReadOptions
	mu        sync.Mutex
	opened    []store.OpenInput          // all that is read: sidecars and the files of stages too
	ownFiles  int                        // how many of those the input itself has; stages opened the rest
	forStages map[string]File            // by path
	besides   map[string]store.OpenInput // the files without tensors that stages have opened, by path
	kept      *runner.Kept               // see Opener.KeptFor
	// ctx is that in which the files were opened. It also covers reading the lengths of their rows while the stages are planned.
	ctx context.Context
}

// File is the header of one file, or of a set of files that is read as one.
type File struct {
	*format.File
	Path   string
	Format *format.Format
	// MissingSidecar is the path at which a sidecar was looked for and not found.
	MissingSidecar string
	// HasLongSidecar is set if another file had taken the usual name of the sidecar, as its copy may do in the output.
	HasLongSidecar bool

	piped bool
	pipe  *format.PipeWatch // set if the tensors are read from a pipe as they come
}

func (s *Source) add(opened ...store.OpenInput) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = append(s.opened, opened...)
}

// Opened returns every file that the source reads, sidecars and parameter files too.
func (s *Source) Opened() []store.OpenInput { return s.opened }

// PathWith returns the path of the source's file that has an identity, or "" if it has no such file.
func (s *Source) PathWith(identity string) string {
	for _, in := range s.opened {
		if identity != "" && identity == in.Entry().Identity {
			return in.Name()
		}
	}
	return ""
}

// Piped reports whether some of the tensors come from a pipe.
func (s *Source) Piped() bool {
	return slices.ContainsFunc(s.Files, func(f File) bool { return f.piped })
}

// Size is that of all the files, without the pipes.
func (s *Source) Size() (size int64) {
	for _, in := range s.opened {
		size += max(0, in.Entry().Size)
	}
	return size
}

// Fingerprint differs between two openings of an input if one of its files has changed.
func (s *Source) Fingerprint() (sum uint64) {
	for _, in := range s.opened[:s.ownFiles] {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(in.Name() + "\x00" + in.Entry().Version))
		sum += hash.Sum64()
	}
	return sum
}

func (s *Source) eachPipe(check func(*format.PipeWatch) error) error {
	for _, f := range s.Files {
		if f.pipe == nil {
			continue
		}
		if err := check(f.pipe); err != nil {
			return &errs.Error{File: storage.Display(f.Path), Err: err}
		}
	}
	return nil
}

// CheckPipes fails if a pipe has ended before the length that its header declares.
func (s *Source) CheckPipes() error { return s.eachPipe((*format.PipeWatch).CutShort) }

// DrainPipes reads each pipe to its end, and fails unless it has the length that its header declares.
func (s *Source) DrainPipes() error { return s.eachPipe((*format.PipeWatch).Drain) }

// Verify fails if a file has changed since it was opened, or a pipe has ended too soon.
func (s *Source) Verify() error {
	if err := s.CheckPipes(); err != nil {
		return err
	}
	var requests errgroup.Group
	requests.SetLimit(job.RemoteRequests)
	for _, in := range s.opened {
		if storage.IsRemote(in.Name()) {
			requests.Go(func() error { return errs.InFile(in.Name(), in.Verify()) })
		} else if err := in.Verify(); err != nil {
			return errors.Join(errs.InFile(in.Name(), err), requests.Wait())
		}
	}
	return requests.Wait()
}

// Close closes the files. It reports no errors, since nothing was written to them.
func (s *Source) Close() {
	if s.kept != nil {
		s.kept.Close()
	}
	for _, f := range slices.Concat(s.Files, slices.Collect(maps.Values(s.forStages))) {
		if f.File != nil && f.Close != nil {
			_ = f.Close()
		}
	}
	for _, in := range s.opened {
		_ = in.Close()
	}
}

// mostSpilledChunks is the bytes of a grid for whose spill the plan makes room. A larger grid is read only in part, or by many shards.
const mostSpilledChunks = 16 << 40

// HeaderBytes is the memory that a file's header takes, apart from its first tensor, which is counted with its path.
func (f File) HeaderBytes() int64 {
	bytes := budget.PerTensorRead * int64(max(0, len(f.Tensors)-1))
	if f.Table != nil {
		bytes += f.Held + budget.PerColumn*int64(len(f.Tensors))
	}
	for _, t := range f.Tensors {
		switch t.Data.Source.(type) {
		case *store.Stream:
			bytes += store.ScratchOverhead(t.Bytes())
		case *format.GridReader:
			bytes += store.ScratchOverhead(min(t.Bytes(), mostSpilledChunks))
		}
	}
	return bytes
}

// InputFormat is that of the first file.
func (s *Source) InputFormat() *format.Format { return s.Files[0].Format }
