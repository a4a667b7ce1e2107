package pipeline

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/sidecar"
)

// source is a unit whose files are open and described.
type source struct {
	*unit
	parts []part       // one, unless files are joined
	saved *datasetText // set if a saved dataset comes out as one

	schemas    sync.Map // see format.ReadOptions
	mu         sync.Mutex
	inputs     []store.OpenInput // all that is read: sidecars and parameter files too
	parameters map[string]part   // by path
}

// part is one file, or one model that is split over several.
type part struct {
	path    string
	format  *format.Format
	file    *format.File
	sidecar string // where parameters were looked for in vain
	// longSidecar is set if another file had taken the usual name of the sidecar, as its copy may do in the output.
	longSidecar bool
	piped       bool
	pipe        *format.PipeWatch // set if the tensors are read from a pipe as they come
	model       *openModel        // set for a model folder
}

func (s *source) add(inputs ...store.OpenInput) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inputs = append(s.inputs, inputs...)
}

func (s *source) piped() bool {
	return slices.ContainsFunc(s.parts, func(p part) bool { return p.piped })
}

func (s *source) size() (size int64) {
	for _, in := range s.inputs {
		size += max(0, in.Entry().Size)
	}
	return size
}

func (s *source) eachPipe(check func(*format.PipeWatch) error) error {
	for _, p := range s.parts {
		if p.pipe == nil {
			continue
		}
		if err := check(p.pipe); err != nil {
			return &Error{File: displayed(p.path), Err: err}
		}
	}
	return nil
}

// verify fails if an input has changed since it was opened, or is a pipe that has ended too soon.
func (s *source) verify() error {
	if err := s.eachPipe((*format.PipeWatch).CutShort); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(remoteRequests)
	for _, in := range s.inputs {
		if s3.IsURL(in.Name()) {
			group.Go(func() error { return inFile(in.Name(), in.Verify()) })
		} else if err := in.Verify(); err != nil {
			return errors.Join(inFile(in.Name(), err), group.Wait())
		}
	}
	return group.Wait()
}

// close drops errors: nothing was written to these files.
func (s *source) close() {
	closeFile := func(p part) {
		if p.file != nil && p.file.Close != nil {
			_ = p.file.Close()
		}
	}
	for _, p := range s.parts {
		closeFile(p)
	}
	for _, p := range s.parameters {
		closeFile(p)
	}
	for _, in := range s.inputs {
		_ = in.Close()
	}
}

// remoteRequests is how many small requests are in flight at once.
const remoteRequests = 16

func (r *run) open(ctx context.Context, u *unit) (*source, error) {
	s := &source{unit: u, parts: make([]part, len(u.matches))}
	var joined joinedSize
	err := forEach(ctx, len(u.matches), r.openers(), func(i int) (err error) {
		switch m := u.matches[i]; {
		case m.refusal != nil:
			err = m.refusal
		case m.model != "":
			s.parts[i], err = r.openModel(ctx, s, m)
		default:
			s.parts[i], err = r.openPart(ctx, s, m.path)
		}
		if err == nil && u.join != "" {
			err = r.holdJoined(&joined, s.parts[i])
		}
		return inFile(displayed(u.matches[i].path), err)
	})
	if err == nil && u.dataset != nil {
		s.saved, err = r.openDataset(ctx, s)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	s.parts = withFollowing(s.parts)
	return s, nil
}

// withFollowing makes a part of each file that lies behind another in the same input.
func withFollowing(parts []part) []part {
	all := make([]part, 0, len(parts))
	for _, p := range parts {
		all = append(all, p)
		for _, file := range p.file.Following {
			all = append(all, part{path: p.path, format: p.format, file: file, piped: p.piped})
		}
	}
	return all
}

func displayed(input string) string {
	if input == standardStream {
		return "standard input"
	}
	return input
}

// openInput opens a file whose content tproc will interpret.
func (r *run) openInput(ctx context.Context, s *source, path string) (store.OpenInput, error) {
	in, err := r.openBytes(ctx, s, path)
	if err != nil {
		return nil, err
	}
	return in, format.RefuseLFSPointer(in)
}

func (r *run) openBytes(ctx context.Context, s *source, path string) (in store.OpenInput, err error) {
	if path == standardStream {
		in = store.NewPipeInput(ctx, displayed(path), r.Input.Reader, r.scratch)
	} else if in, err = r.storeOf(path).Open(ctx, path); err != nil {
		return nil, err
	}
	s.add(in)
	return in, nil
}

// readResources is what every reader may use, without what the user said about the input.
func (r *run) readResources() format.ReadOptions {
	return format.ReadOptions{Scratch: r.scratch, Pool: r.budget.pool, Memory: r.readMemory}
}

func (r *run) readOptions() format.ReadOptions {
	options := r.readResources()
	options.Type, options.Shape, options.Offset = r.Input.Type, r.Input.Shape, r.Input.Offset
	options.NoEndMarker, options.Joining = r.Input.EndMarker == MarkerOptional, r.Input.Join != ""
	if !r.taken.Empty() {
		options.Take, options.NamedByInput = r.taken.Match, r.taken.Names
	}
	options.NamedByStage = r.isNamed
	if rank := len(options.Shape); rank > 0 && options.Type.Packable() && options.Shape[rank-1] > 0 {
		// The user counts codes, and the reader bytes.
		options.Shape = options.Shape.Clone()
		options.Shape[rank-1] = (options.Shape[rank-1] + 1) / 2
	}
	return options
}

// isNamed reports that some stage gives a column's exact name.
func (r *run) isNamed(column string) bool {
	return slices.ContainsFunc(r.stages, func(stage *runner.Prepared) bool { return stage.Names(column) })
}

// isDescribedRaw reports that a path has a raw file's extension, and that the user or a sidecar gives its type.
func (r *run) isDescribedRaw(ctx context.Context, path string) bool {
	if formatByExtension(path) != &raw.Format {
		return false
	}
	if !r.Input.Type.IsZero() {
		return true
	}
	options, err := r.rawOptions(ctx, path, r.readOptions())
	return err != nil || !options.Type.IsZero() // the error shows when the file is read
}

func (r *run) openPart(ctx context.Context, s *source, path string) (p part, err error) {
	in, err := r.openInput(ctx, s, path)
	if err != nil {
		return p, err
	}
	p = part{path: path, format: r.inputFormat, piped: in.Piped()}
	if p.format == nil {
		described := !r.Input.Type.IsZero() && r.Input.Shape != nil || r.isDescribedRaw(ctx, path)
		if p.format, err = detectFormat(in, described); err != nil {
			return p, err
		}
		if p.format == &raw.Format && !r.Input.Type.IsZero() && r.Input.Offset == 0 && hasFreeExtent(r.Input.Shape) {
			if err := refuseSignature(in); err != nil {
				return p, err
			}
		}
	}
	options := r.readOptions()
	options.ScalarColumns = r.readsScalarColumns(p.format)
	if len(s.matches) > 1 {
		options.Schemas, options.IndexColumn = &s.schemas, holdsTables(r.formatWritten(p.format))
	}
	if p.format != &raw.Format && (r.Input.Shape != nil || r.Input.Offset != 0) {
		return p, invalidf("shape and offset are for raw files, and this is %s; use the reshape stage, or format: raw", p.format.Name)
	}
	hasSidecar := p.format.SingleTensor && path != standardStream && !p.piped
	if hasSidecar && p.format == &raw.Format {
		if options, err = r.rawOptions(ctx, path, options); err != nil {
			return p, err
		}
	}
	if p.format == &raw.Format && options.Type.IsZero() {
		return p, invalidf("a raw file does not say what it holds; give its dtype and shape")
	}
	if p.file, err = p.format.Read(ctx, in, options); err != nil {
		return p, err
	}
	if p.format == &raw.Format {
		if err := r.refuseOtherType(ctx, in, options); err != nil {
			return p, err
		}
	}
	if p.piped {
		p.pipe = format.WatchPipe(in, p.file)
	}
	if hasSidecar {
		options.Take = nil
		opened, err := r.attachSidecar(ctx, path, p.file, options)
		if s.add(opened...); len(opened) == 0 {
			p.sidecar = sidecar.Path(path)
		} else {
			p.longSidecar = opened[0].Name() == sidecar.Long(path).Path()
		}
		return p, err
	}
	switch p.format {
	case &gguf.Format:
		err = r.openOtherParts(ctx, s, &p, options)
	case &safetensors.Format:
		err = recognizeLone(p)
	}
	return p, err
}

// openOtherParts makes p the whole of a split GGUF model.
func (r *run) openOtherParts(ctx context.Context, s *source, p *part, options format.ReadOptions) error {
	paths, err := gguf.SplitPaths(p.path, p.file)
	if paths == nil {
		return err
	}
	files := make([]*format.File, len(paths))
	for i, path := range paths {
		if files[i] = p.file; path == p.path {
			continue
		}
		in, err := r.openInput(ctx, s, path)
		if err == nil {
			files[i], err = gguf.Format.Read(ctx, in, options)
		}
		if err != nil {
			return inFile(path, err)
		}
	}
	merged, err := gguf.Merge(files)
	if err == nil {
		p.file = merged
	}
	return err
}

// openParameter opens a stage's parameter file, once for each source.
func (r *run) openParameter(ctx context.Context, s *source, path string) (part, error) {
	if p, ok := s.parameters[path]; ok {
		return p, nil
	}
	p := part{path: path}
	in, err := r.openInput(ctx, s, path)
	if err == nil {
		p.format, err = detectFormat(in, false)
	}
	if err == nil {
		p.file, err = p.format.Read(ctx, in, r.readResources())
	}
	if err != nil {
		return p, inFile(path, err)
	}
	if s.parameters == nil {
		s.parameters = map[string]part{}
	}
	s.parameters[path] = p
	return p, nil
}

// fingerprint differs between two openings of a unit if one of its files has changed.
func (s *source) fingerprint() (sum uint64) {
	for _, in := range s.inputs {
		if _, parameter := s.parameters[in.Name()]; !parameter {
			hash := fnv.New64a()
			_, _ = hash.Write([]byte(in.Name() + "\x00" + in.Entry().Version))
			sum += hash.Sum64()
		}
	}
	return sum
}
