package inputs

import (
	"context"
	"sync/atomic"

	"github.com/tproc/tproc/internal/budget"
	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/formats"
)

// Opener opens and loads the inputs of a job. Its methods may be called from many goroutines.
type Opener struct {
	job.Env
	// Format is the one that the user named for the input, or nil.
	Format *format.Format
	// Destination decides how some inputs are read, as whether a table's ids are tensors. It is nil if nothing is written.
	Destination *destination.Destination
	Stages      Stages
	// Comparing is set for a side of a diff, for which the columns of one number a row count as tensors.
	Comparing bool

	sets []SetReader
	picking
}

// Stages is what reading needs to know about the stages that will run.
type Stages interface {
	// NamesColumn reports whether some stage's options refer to a column by its exact name.
	NamesColumn(column string) bool
	// NeedWholeFile reports whether a stage must get all the tensors of an input together.
	NeedWholeFile() bool
	// HasFolderScheme reports whether a stage is a scheme for Hugging Face folders.
	HasFolderScheme() bool
	// TakeRows reports whether a stage may pick rows by an index.
	TakeRows() bool
	// Len is the number of stages.
	Len() int
	// ExtraBytes is the memory that planning them takes for each tensor, beyond what as many casts would take.
	ExtraBytes() int64
}

// NewOpener returns an Opener that knows some kinds of file sets.
func NewOpener(env job.Env, stages Stages, sets []SetReader) (o *Opener, err error) {
	o = &Opener{Env: env, Stages: stages, sets: sets}
	if o.picking, err = newPicking(&env.Input); err != nil {
		return nil, err
	}
	o.Format, err = env.Input.Format.FindReadable()
	return o, err
}

// OutputFormat is the format in which an input of some format will be written.
// It is nil if nothing is written, or if the output will be refused.
func (o *Opener) OutputFormat(input *format.Format) *format.Format {
	if o.Destination == nil {
		return nil
	}
	f, _ := o.Destination.FormatFor(input)
	return f
}

func (o *Opener) writesTables(input *format.Format) bool {
	out := o.OutputFormat(input)
	return out != nil && out.Tabular
}

// Open reads the headers of an input's files. The caller closes the Source.
func (o *Opener) Open(ctx context.Context, in *Input) (*Source, error) {
	s := NewSource()
	s.Input = in
	s.ctx = ctx
	s.Files = make([]File, len(in.Matches))
	var joinedFiles, joinedBytes atomic.Int64
	err := parallel.ForEach(ctx, len(in.Matches), o.FilesAtOnce(), func(i int) (err error) {
		s.Files[i], err = o.openMatch(ctx, s, in.Matches[i])
		if err == nil && in.Join != "" {
			// Each header is read with all of a reader's memory, so their sum has to be counted as it grows.
			bytes := s.Files[i].HeaderBytes() + budget.PerJoinedFile*int64(len(s.Files[i].Following))
			err = o.Budget.Hold(budget.Need{ForInput: joinedBytes.Add(bytes), Count: int(joinedFiles.Add(1)), What: "joined files"})
		}
		return errs.InFile(storage.Display(in.Matches[i].Path), err)
	})
	if err == nil && in.Tables != nil {
		err = in.Tables.Open(ctx, o, s)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.Files = withFollowing(s.Files)
	s.ownFiles = len(s.opened)
	o.fillLengths(ctx, s)
	return s, nil
}

func (o *Opener) openMatch(ctx context.Context, s *Source, m Match) (File, error) {
	if m.Refusal != nil {
		return File{}, m.Refusal
	}
	if set, ok := m.Set.(WholeSet); ok {
		return set.Open(ctx, o, s)
	}
	if m.Tree != nil {
		return o.openInputTree(ctx, s, m)
	}
	return o.openFile(ctx, s, m.Path)
}

// withFollowing adds the files that were laid end to end behind another, in the same path.
func withFollowing(files []File) []File {
	all := make([]File, 0, len(files))
	for _, f := range files {
		all = append(all, f)
		for _, following := range f.Following {
			all = append(all, File{File: following, Path: f.Path, Format: f.Format, piped: f.piped})
		}
	}
	return all
}

func (o *Opener) openFile(ctx context.Context, s *Source, path string) (file File, err error) {
	in, err := o.OpenContent(ctx, s, path)
	if err != nil {
		return file, err
	}
	file = File{Path: path, piped: in.Piped()}
	if file.Format, err = o.formatOf(ctx, in, path); err != nil {
		return file, err
	}
	mayHaveSidecar := file.Format.SingleTensor && path != storage.Standard && !file.piped
	options, err := o.optionsFor(ctx, s, file, mayHaveSidecar)
	if err != nil {
		return file, err
	}
	if file.File, err = file.Format.Read(ctx, in, options); err != nil {
		return file, err
	}
	if err := o.refuseOtherType(ctx, file.Format, in, options); err != nil {
		return file, err
	}
	o.TellOf(file.File)
	if file.piped {
		file.pipe = format.WatchPipe(in, file.File)
	}
	if mayHaveSidecar {
		err = o.attachSidecar(ctx, s, &file, options)
	}
	if err == nil {
		err = o.complete(ctx, s, &file, options)
	}
	return file, err
}

// complete lets each kind of set add to a file what lies in the files that belong with it.
func (o *Opener) complete(ctx context.Context, s *Source, file *File, options format.ReadOptions) error {
	for _, set := range o.sets {
		if set.Complete == nil {
			continue
		}
		if err := set.Complete(ctx, o, s, file, options); err != nil {
			return err
		}
	}
	return nil
}

func (o *Opener) formatOf(ctx context.Context, in store.Input, path string) (*format.Format, error) {
	if o.Format != nil {
		return o.Format, nil
	}
	typed := !o.Input.Type.IsZero()
	f, err := formats.Detect(in, typed && o.Input.Shape != nil || o.isDescribedRaw(ctx, path))
	if err != nil || !f.Headerless || !typed || o.Input.Offset != 0 || !hasFreeExtent(o.Input.Shape) {
		return f, err
	}
	// Only the file's name and a dtype make it raw, and a header must not be read as elements.
	signed, err := formats.Sniff(in)
	if signed != nil {
		return nil, errs.Invalidf("it starts as %s does; leave dtype out to read it as that, "+
			"or set the input's format: raw to take every byte for an element", signed.Name)
	}
	return f, err
}

// optionsFor returns the options with which to read a file whose format is known.
func (o *Opener) optionsFor(ctx context.Context, s *Source, file File, mayHaveSidecar bool) (options format.ReadOptions, err error) {
	options = o.ReadOptions()
	options.ScalarColumns = o.wantsScalarColumns(file.Format)
	if len(s.Matches) > 1 {
		options.Schemas = &s.schemas
	}
	// A range can describe a pandas index only while the rows are evenly spaced rows of one file.
	options.IndexColumn = (len(s.Matches) > 1 || o.Stages.TakeRows()) && o.writesTables(file.Format)
	if !file.Format.Headerless {
		if o.Input.Shape != nil || o.Input.Offset != 0 {
			err = errs.Invalidf("shape and offset are for raw files, and this is %s; use the reshape stage, or format: raw", file.Format.Name)
		}
		return options, err
	}
	if mayHaveSidecar {
		options, err = o.describeRaw(ctx, file.Path, options)
	}
	if err == nil && options.Type.IsZero() {
		err = errs.Invalidf("a raw file does not say what it holds; give its dtype and shape")
	}
	return options, err
}

// wantsScalarColumns reports whether a table's columns of one number a row, such as ids, are wanted as tensors
// beside its list columns. A tabular output copies them as they are, and a single-tensor one has no room for them.
func (o *Opener) wantsScalarColumns(input *format.Format) bool {
	out := o.OutputFormat(input)
	if out == nil {
		return o.Comparing || !o.taken.Empty()
	}
	return !out.Tabular && (!out.SingleTensor || o.Destination.Has(destination.Name))
}

// ReaderResources is what every reader may use, without what the user said about the input.
func (o *Opener) ReaderResources() format.ReadOptions {
	return format.ReadOptions{Scratch: o.Scratch, Pool: o.Budget.Pool, Memory: o.Budget.ReadMemory()}
}

// ReadOptions is ReaderResources with what the user said about the input.
func (o *Opener) ReadOptions() format.ReadOptions {
	options := o.ReaderResources()
	options.Type = o.Input.Type
	options.Shape = storedShape(o.Input.Type, o.Input.Shape)
	options.Offset = o.Input.Offset
	options.NoEndMarker = o.Input.EndMarker == job.MarkerOptional
	options.Joining = o.Input.Join != ""
	options.NamedByStage = o.Stages.NamesColumn
	if !o.ReadsAll() {
		options.Take = o.reads
		options.NamedByInput = o.taken.Names
		options.Exclude = o.excluded.Match
	}
	return options
}

// OpenBytes opens a file that is only copied, as one of the files of s.
func (o *Opener) OpenBytes(ctx context.Context, s *Source, path string) (in store.OpenInput, err error) {
	if path == storage.Standard {
		in = store.NewPipeInput(ctx, storage.Display(path), o.Input.Reader, o.Scratch)
	} else if in, err = o.Stores.Of(path).Open(ctx, path); err != nil {
		return nil, err
	}
	s.add(in)
	return in, nil
}

// OpenContent is OpenBytes for a file whose content tproc interprets.
func (o *Opener) OpenContent(ctx context.Context, s *Source, path string) (store.OpenInput, error) {
	in, err := o.OpenBytes(ctx, s, path)
	if err != nil {
		return nil, err
	}
	return in, format.RefuseLFSPointer(in)
}

// ReadJSON returns the text of a JSON file, which it opens as one of the files of s.
func (o *Opener) ReadJSON(ctx context.Context, s *Source, path string) ([]byte, error) {
	in, err := o.OpenContent(ctx, s, path)
	if err != nil {
		return nil, err
	}
	return o.readJSON(in)
}

func (o *Opener) readJSON(in store.Input) ([]byte, error) {
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	const copies = 3 // the text, its members, and what they decode to
	if err := o.ReaderResources().Afford(copies*size, "it"); err != nil {
		return nil, err
	}
	text := make([]byte, size)
	if err := format.ReadFull(in, text, 0, "its JSON"); err != nil {
		return nil, err
	}
	return pyjson.WithoutByteOrderMark(text)
}
