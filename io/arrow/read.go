package arrow

import (
	"context"
	"maps"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// tableReader describes an IPC file. It decides from the schema which columns are tensors, and then finds their values.
type tableReader struct {
	*ipcFile
	locators     []*locator
	otherColumns []format.OtherColumn
}

// otherColumnCost is about what the description of one of the other columns holds.
const otherColumnCost = 160

func readTable(ctx context.Context, f *ipcFile) (*format.File, error) {
	defer f.spill.release()
	r := &tableReader{ipcFile: f}
	if err := r.chooseColumns(); err != nil {
		return nil, err
	}
	if err := f.scan(ctx, r.addBatch); err != nil {
		return nil, err
	}
	f.memory.refund(int64(len(f.dictionaryBlocks) + len(f.batchBlocks)))
	f.dictionaryBlocks, f.batchBlocks = nil, nil

	tensors, err := r.tensors()
	if err != nil {
		return nil, err
	}
	file := &format.File{
		Tensors: tensors,
		Table: &format.Table{
			Sources: []format.TableSource{f}, Rows: tensor.All(f.rows), OtherColumns: r.otherColumns, Classes: r.classesRead(),
		},
		Native: f,
		Held:   f.memory.used + otherColumnCost*int64(len(r.otherColumns)),
		Close:  f.close,
	}
	r.addRangeIndex(file)
	metadata := f.schema.Metadata()
	for i, key := range metadata.Keys() {
		file.Metadata = append(file.Metadata, format.Pair{Key: key, Value: metadata.Values()[i]})
	}
	return file, nil
}

func (r *tableReader) addBatch(c *pageCache, b *batch, firstRow int64) error {
	for _, l := range r.locators {
		if err := l.addBatch(c, b, firstRow); err != nil {
			return err
		}
	}
	return nil
}

func (r *tableReader) tensors() ([]*format.Tensor, error) {
	var tensors []*format.Tensor
	for _, l := range r.locators {
		t, err := l.tensor(r.ipcFile)
		if err != nil {
			return nil, err
		}
		tensors = append(tensors, t)
	}
	return restoreQuantization(tensors)
}

// classesRead gives the class names of the columns that are read, or that have a member that is.
func (r *tableReader) classesRead() map[string]string {
	read := map[string]bool{}
	for _, position := range r.taken {
		read[r.schema.Field(position).Name] = true
	}
	for _, l := range r.locators {
		read[l.role.Parent] = true
	}
	classes := maps.Clone(r.annotations.classes)
	maps.DeleteFunc(classes, func(name, _ string) bool { return !read[name] })
	return classes
}

// addRangeIndex handles a pandas range index that has a name. It becomes a real column when metadata cannot represent it:
// in a join, in another format, or when a stage takes it.
func (r *tableReader) addRangeIndex(file *format.File) {
	index := r.annotations.rangeIndex
	if index == nil || r.schema.HasField(index.Name) || !r.options.Takes(index.Name) {
		return
	}
	if r.options.ScalarColumns || r.options.IndexColumn || r.isNamed(index.Name) {
		file.Tensors = append(file.Tensors, index.tensor(r.rows, len(r.taken)+len(r.locators) > 0))
	} else {
		file.Table.RangeIndex = index.Name
	}
}
