package outputs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
	"github.com/tproc/tproc/tensor"
)

// Arranger lays out the outputs of one run. Its methods may be called from many goroutines.
type Arranger struct {
	*inputs.Opener
	Chain    *chain.Chain
	Guard    *replace.Guard
	Settings Settings
	// Inputs is how many the run has.
	Inputs int
	// Sets are tried in order, before the outputs are laid out as plain files.
	Sets []SetWriter

	fates      columnFates
	partitions lostPartitions
}

// SetWriter fills in the Files and Rules of a group whose outputs are one kind of file set, and reports whether they are.
// Their tensors are to be written in format f. Package filesets has the table of these functions.
type SetWriter func(ctx context.Context, a *Arranger, g *Group, f *format.Format) (bool, error)

// Arrange fills in the Files and Rules of a group whose stages have run.
func (a *Arranger) Arrange(ctx context.Context, g *Group) error {
	f, err := a.Destination.FormatFor(g.InputFormat())
	if err != nil {
		return err
	}
	if a.Destination.IsFolder && a.Input.Join != "" && !g.HasParts() {
		return errs.Invalidf("a join makes one file, and the output %s is a folder; name the file", a.Destination.Path)
	}
	if err := a.checkChunked(f); err != nil {
		return err
	}
	for _, write := range a.Sets {
		if isSet, err := write(ctx, a, g, f); isSet || err != nil {
			return err
		}
	}
	if err := keepLoadable(g, f); err != nil {
		return err
	}
	if err := a.FitToFormat(ctx, g, f); err != nil {
		return err
	}
	if err := a.addFiles(ctx, g, f); err != nil {
		return err
	}
	return a.checkSharded(g, f)
}

// checkChunked refuses the options of a format of chunks for any other, and a stream for a format of folders.
func (a *Arranger) checkChunked(f *format.Format) error {
	switch {
	case !f.Chunked && (a.Output.Chunks != nil || a.Output.Shards != nil):
		return errs.Invalidf("chunks and shards are for zarr, and the output is %s; end its path in .zarr, or leave them out", f.Name)
	case f.IsTree() && a.Destination.IsStream:
		return errs.Invalidf("%s is a folder, which a pipe or a device cannot take; set the output's format, such as npy", f.Name)
	}
	return nil
}

// addFiles adds the file of a group, or one for each tensor.
func (a *Arranger) addFiles(ctx context.Context, g *Group, f *format.Format) error {
	naming := destination.Naming{Below: g.Origin().Below, Index: g.Index}
	if !a.Destination.Has(destination.Name) {
		return a.addPieces(ctx, g, f, g.Tensors, naming)
	}
	if len(g.Tensors) == 0 && f.Tabular {
		return &errs.Error{File: g.Name(), Err: errors.New("no column is a tensor, so {name} stands for nothing")}
	}
	for i, t := range g.Tensors {
		naming.Tensor = t.Name
		if a.Inputs == 1 {
			naming.Index = i
		}
		if err := a.addPieces(ctx, g, f, g.Tensors[i:i+1], naming); err != nil {
			return err
		}
	}
	return nil
}

// addPieces adds the file that some tensors go to, or its pieces if the job splits its outputs.
func (a *Arranger) addPieces(ctx context.Context, g *Group, f *format.Format, tensors []*lazy.Tensor, naming destination.Naming) error {
	keepsFormat := f == g.InputFormat()
	pathFor := func(n destination.Naming) string { return a.Destination.PathFor(n, f, keepsFormat) }
	layOut := func(p Piece) (*File, error) { return a.NewFile(g, p, pathFor(naming), f) }
	pieces, err := a.Split(g, Piece{Tensors: tensors, Rows: g.Rows}, f, layOut)
	if err == nil {
		err = a.HoldPieces(g, pieces)
	}
	if err != nil {
		return err
	}

	first := len(g.Files)
	for i, p := range pieces {
		if a.Splits() {
			naming.Index, naming.Piece, naming.Pieces = i, i, len(pieces)
		}
		file, err := layOut(p)
		if err == nil && file.HasSidecar {
			err = a.chooseSidecar(ctx, file, keepsFormat && g.Source.Files[0].HasLongSidecar)
		}
		if err != nil {
			return err
		}
		file.NameIsChosen = a.Splits() && !a.Destination.Has(destination.Index)
		if i > 0 {
			file.AccessOf = g.Files[first].Path
		}
		g.Files = append(g.Files, file)
	}

	switch {
	case a.Splits() && !a.PiecesMayChange(g, f):
		whole := func(index int) string {
			return pathFor(destination.Naming{Below: naming.Below, Tensor: naming.Tensor, Index: index})
		}
		g.Checks = append(g.Checks, func(ctx context.Context) error { return a.Guard.CheckSplit(ctx, g.Source, whole, naming.Pieces) })
	case !a.Splits() && a.Destination.IsFolder:
		g.Checks = append(g.Checks, func(ctx context.Context) error { return a.Guard.CheckUnsplit(ctx, g.Source, pathFor(naming)) })
	}
	return nil
}

func (a *Arranger) chooseSidecar(ctx context.Context, file *File, long bool) (err error) {
	file.Sidecar, err = sidecar.Choose(ctx, a.Stores.Of(file.Path), file.Target, long)
	if _, foreign := errors.AsType[*sidecar.ForeignError](err); foreign {
		return &errs.Error{Invalid: true, Err: err}
	}
	return err
}

// FitToFormat decides what becomes of the columns that are not tensors, and which parameters are stored.
func (a *Arranger) FitToFormat(ctx context.Context, g *Group, f *format.Format) error {
	if err := a.fitColumns(g.Dataset, f); err != nil {
		return err
	}
	for _, t := range g.Tensors {
		if err := fitParameters(ctx, t, f, g.Session); err != nil {
			return err
		}
	}
	return nil
}

// fitParameters gives a tensor the quantization parameters that are to be stored.
func fitParameters(ctx context.Context, t *lazy.Tensor, f *format.Format, session *engine.Session) error {
	if f.Checkpoints && t.Checkpoint() != nil {
		return nil
	}
	if t.DecodeOnly() {
		err := fmt.Errorf("%s cannot hold %s blocks; dequantize first, or write safetensors", f.Name, t.Quant.Scheme)
		return &errs.Error{Tensor: t.Name, Invalid: true, Err: err}
	}
	if t.Quant == nil && t.Type().Packable() {
		// Only the quantization record tells packed codes from plain bytes, so they get one with a scale of 1.
		one := engine.FromBytes(tensor.Float32, t.Shape().Grid(t.Shape()), tensor.AsBytes([]float32{1}))
		t.Quant = &lazy.Quant{Block: t.Shape(), Scale: one, Packed: true, Given: true}
	}
	if t.Quant == nil || t.Quant.ZeroPoint == nil || f.SingleTensor {
		return nil
	}
	if f.Tabular && hasParameterColumns(t) {
		return nil // all the files of a table need the same columns
	}
	allZero, err := session.AllZero(ctx, t.Quant.ZeroPoint)
	if allZero {
		t.Quant = new(*t.Quant)
		t.Quant.ZeroPoint = nil
	}
	return err
}

// NewFile lays out one piece of a group as a file. It does not add the file to the group.
func (a *Arranger) NewFile(g *Group, p Piece, path string, f *format.Format) (*File, error) {
	file := &File{Path: path, Format: f, Header: new(*g.Header), Filler: a.newFiller(g, p.partial)}
	if p.Rows != nil {
		file.Header.Table = new(*g.Header.Table)
		file.Header.Table.Rows = *p.Rows
	}
	for _, t := range p.Tensors {
		if f.Checkpoints && t.Checkpoint() != nil {
			file.Header.Tensors = append(file.Header.Tensors, file.Filler.addCheckpoint(t)...)
		} else {
			file.Header.Tensors = append(file.Header.Tensors, file.Filler.add(t))
		}
	}

	var err error
	file.Layout, err = f.Plan(file.Header, format.WriteOptions{
		Extension: storage.Extension(path), Compression: a.Output.Compression, Scratch: a.Scratch, Memory: a.Budget.WriteMemory(),
		Chunks: a.Output.Chunks, Shards: tensor.Shape(a.Output.Shards), Threads: a.Engine.Threads(),
		Nameless: a.Destination.HasName() || g.IsNameless(), Measure: p.measure,
	})
	if err != nil {
		_, unreadable := errors.AsType[*fs.PathError](err) // a table's other columns are read here, to measure them
		return nil, &errs.Error{File: g.Name(), Invalid: !unreadable, Err: err}
	}
	for _, notice := range file.Layout.Notices {
		a.Report.Notice(notice)
	}
	if !f.SingleTensor {
		return file, nil
	}

	file.Target = a.Stores.Target(path)
	quant := p.Tensors[0].Quant
	file.HasSidecar = quant != nil && !a.Destination.IsStream
	if quant != nil && !file.HasSidecar && !quant.Given && path != os.DevNull {
		return nil, errs.InvalidIn(g.Name(), fmt.Errorf(
			"%s has no room for the scales, and nothing can lie beside %s; set the output's format to safetensors, npz or arrow-stream",
			f.Name, cmp.Or(strings.TrimPrefix(path, storage.Standard), "standard output")))
	}
	return file, nil
}

// PlainFormat is the format of the files of a set that hold no tensors.
var PlainFormat = format.Format{Name: "file"}

// NewPlainFile is NewFile for a file that holds no tensors.
func (a *Arranger) NewPlainFile(g *Group, path string, content *format.Pieces) *File {
	return &File{Path: path, Format: &PlainFormat, Header: &format.File{}, Layout: content.Layout(), Filler: a.newFiller(g, false)}
}

// NewTextFile is NewPlainFile for content that is in memory.
func (a *Arranger) NewTextFile(g *Group, path string, text []byte) *File {
	var content format.Pieces
	content.Add(text)
	return a.NewPlainFile(g, path, &content)
}
