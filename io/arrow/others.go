package arrow

import "github.com/tproc/tproc/io/tables"

// otherColumns is the columns of an output that are copied, with what it takes to read them as IPC batches.
type otherColumns struct {
	*tables.Others
	*copying
}

// copying is what the pieces of a split share.
type copying struct {
	sources []*source // one for each of Others.Sources
	spills  spillsInUse
	merged  dictionaryCache
}

// FormatName lets the value be kept in tables.Others.Memo.
func (*copying) FormatName() string { return formatName }

// source is a tables.Source whose bytes are copied straight from file if it is one. Any other is read through an adapter.
type source struct {
	*tables.Source
	file    *ipcFile
	adapter *adapter
}

// inputField gives the layout that the source has for one of the other columns.
func (s *source) inputField(column int) inputField {
	if s.adapter != nil {
		return inputField{s.adapter.header, s.adapter.header.fields[column]}
	}
	return inputField{s.file, s.file.fields[s.Positions[column]]}
}

func newOtherColumns(others *tables.Others) (_ *otherColumns, err error) {
	if shared, ok := (*others.Memo).(*copying); ok {
		return &otherColumns{others, shared}, nil
	}
	shared := &copying{}
	for _, from := range others.Sources {
		s := &source{Source: from}
		s.file, _ = from.TableSource.(*ipcFile)
		if s.file == nil && len(s.Positions) > 0 {
			if s.adapter, err = newAdapter(s.TableSource, s.Positions); err != nil {
				return nil, err
			}
		}
		shared.sources = append(shared.sources, s)
	}
	*others.Memo = shared
	return &otherColumns{others, shared}, nil
}

func (o *otherColumns) sourcesInUse() []*source {
	first, end := o.InUse()
	return o.sources[first:end]
}
