package arrow

import (
	"context"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

// readTable describes an IPC file. The schema decides which columns are tensors, and a scan then finds their values.
func readTable(ctx context.Context, f *ipcFile) (_ *format.File, err error) {
	defer f.spill.release()
	if f.Choice, err = tables.Choose(f.schema, f.options, &f.memory); err != nil {
		return nil, err
	}
	locators := make([]*locator, len(f.Candidates))
	for i, candidate := range f.Candidates {
		locators[i] = &locator{Candidate: candidate, chunks: chunks{file: f}}
	}
	err = f.scan(ctx, func(c *pageCache, b *batch, firstRow int64) error {
		for _, l := range locators {
			if err := l.addBatch(c, b, firstRow); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	f.memory.Refund(int64(len(f.dictionaryBlocks) + len(f.batchBlocks)))
	f.dictionaryBlocks, f.batchBlocks = nil, nil

	tensors := make([]*format.Tensor, len(locators))
	for i, l := range locators {
		if tensors[i], err = l.Tensor(f.rows, l.data); err != nil {
			return nil, err
		}
		l.OfferRagged(tensors[i], f)
	}
	file, err := f.File(f, tensors)
	if err != nil {
		return nil, err
	}
	file.Native = f
	file.Close = f.close
	return file, nil
}
