package inputs

import (
	"cmp"
	"context"
	"errors"
	"syscall"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/formats"
)

// OpenForStage reads the header of a file that a stage names, such as a parameter. The file becomes one of the source's.
func (o *Opener) OpenForStage(ctx context.Context, s *Source, path string, oneTensor bool) (runner.Input, error) {
	file, known := s.forStages[path]
	if !known {
		var err error
		file, err = o.openForStage(ctx, s, path)
		if file.File != nil {
			if s.forStages == nil {
				s.forStages = map[string]File{}
			}
			s.forStages[path] = file // also after an error, so that it is closed
		}
		if err != nil {
			return runner.Input{}, errs.InFile(path, err)
		}
	}
	if count := len(file.Tensors); oneTensor && count != 1 {
		return runner.Input{}, errs.Invalidf("%s holds %d tensors, and a parameter is one", path, count)
	}
	return runner.Input{Tensors: file.Tensors, Remote: storage.IsRemote(path)}, nil
}

// FilesFor gives the stages of a source their runner.Files.
func (o *Opener) FilesFor(ctx context.Context, s *Source) runner.Files { return stageFiles{o, ctx, s} }

type stageFiles struct {
	opener *Opener
	ctx    context.Context
	source *Source
}

func (f stageFiles) List(folder, pattern string) ([]string, error) {
	names, err := f.opener.Stores.List(f.ctx, folder, pattern)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return names, errs.InFile(folder, err)
}

// Open opens a file only once, though the stages run again when the outputs are written.
func (f stageFiles) Open(path string) (store.OpenInput, error) {
	s := f.source
	if known := s.besides[path]; known != nil {
		return known, nil
	}
	in, err := f.opener.OpenContent(f.ctx, s, path)
	if err != nil {
		return nil, errs.InFile(path, err)
	}
	if s.besides == nil {
		s.besides = map[string]store.OpenInput{}
	}
	s.besides[path] = in
	return in, nil
}

func (f stageFiles) ReadJSON(path string) ([]byte, error) {
	in, err := f.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := f.opener.readJSON(in)
	return text, errs.InFile(path, err)
}

// ReadSmall gives the elements of a small array that the plan depends on.
func (o *Opener) ReadSmall(ctx context.Context, a engine.Array) ([]byte, error) {
	session := o.Engine.NewSession(o.Scratch)
	defer func() { _ = session.Close() }() // scratch space holds nothing that is still needed
	return session.Load(ctx, a)
}

// openForStage finds a file's scales as openFile does, but applies nothing that the user said about the job's input.
func (o *Opener) openForStage(ctx context.Context, s *Source, path string) (file File, err error) {
	entry, found, err := o.Stores.Stat(ctx, path)
	if err != nil {
		return file, err
	}
	if found && entry.IsDir {
		tree, err := o.treeAt(ctx, path)
		if err != nil {
			return file, err
		}
		if tree != nil {
			return o.openTreeForStage(ctx, s, *tree)
		}
	}
	in, err := o.OpenContent(ctx, s, path)
	if err != nil {
		return file, err
	}
	file.Path = path
	options := o.ReaderResources()
	if formats.IsHeaderless(path) {
		if options, err = o.describeRaw(ctx, path, options); err != nil {
			return file, err
		}
	}
	if file.Format, err = formats.Detect(in, !options.Type.IsZero()); err != nil {
		return file, err
	}
	if file.Format.Headerless && options.Type.IsZero() {
		return file, errs.Invalidf("a raw file without a sidecar does not say what it holds")
	}
	if file.File, err = file.Format.Read(ctx, in, options); err != nil {
		return file, err
	}
	if file.Format.SingleTensor && !in.Piped() {
		if err := o.attachSidecar(ctx, s, &file, options); err != nil {
			return file, err
		}
	}
	file.nameTensors()
	err = o.complete(ctx, s, &file, options)
	return file, err
}

// nameTensors names a tensor that has no name after its file.
func (f File) nameTensors() {
	for _, t := range f.Tensors {
		t.Name = cmp.Or(t.Name, storage.Stem(f.Path), "data")
	}
}
