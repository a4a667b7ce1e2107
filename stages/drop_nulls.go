package stages

import (
	"errors"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/tablerows"
)

// DropNulls drops the rows of a table in which a column that it takes is null, as pyarrow's Table.drop_null does.
// Without Only, it takes every column that is read, whether or not it is a tensor.
type DropNulls struct {
	Scope `yaml:",inline"`
}

// Name is "drop_nulls".
func (*DropNulls) Name() string { return "drop_nulls" }

func (d *DropNulls) define() (runner.Definition, error) {
	return runner.Definition{
		Filter: d.filter, TakesRows: true, IgnoresElements: true, ReadsOnce: true,
		TookNothing: errors.New("it takes no column of a table, and only those can be null; to replace NaN, use nan_to_num"),
	}, nil
}

func (*DropNulls) filter(step *runner.Step, taken runner.Columns, session *engine.Session) (*engine.Index, error) {
	columns := tablerows.Nullable{Sources: step.File.Header.Table.Sources, Rows: *step.File.Rows, Names: map[string]bool{}}
	for _, column := range taken.Others {
		columns.Names[column.ReadAs] = true
	}
	for _, t := range taken.Tensors {
		err := t.Irregular()
		if t.HasLists() {
			// A format finds these without decoding the values.
			spans, readErr := t.ReadLists()
			if err = readErr; err == nil {
				columns.Spans = append(columns.Spans, spans)
			}
		}
		if _, irregular := errors.AsType[*IrregularError](err); irregular && t.Column.Parent == "" {
			columns.Names[t.Column.Name] = true
		} else if err != nil {
			return nil, &errs.Error{Tensor: t.Name, Err: err}
		}
	}
	index, err := columns.NotNull(step.Context, session)
	if err != nil {
		return nil, &errs.Error{Err: err} // the data is at fault, and not the job
	}
	return index, nil
}
