package saveddataset

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/arrow"
)

// dataset is what load_from_disk needs besides the tables. A source has one only if it comes out as a saved dataset.
type dataset struct {
	*found
	state, info jsonObject
	dict        jsonObject // of the folder above, if this is one of its splits
	splitNames  []string   // those that dict lists
}

// Kind implements inputs.OpenSet.
func (*dataset) Kind() string { return "saved dataset" }

// Open implements inputs.TableSet.
func (f *found) Open(ctx context.Context, o *inputs.Opener, s *inputs.Source) (err error) {
	d := &dataset{found: f}
	// The state is read in any case, so that a change to its list of tables is noticed.
	if d.state, err = readObject(ctx, o, s, f.folder+stateName); err != nil {
		return err
	}
	if out := o.OutputFormat(&arrow.Stream); out != &arrow.Stream || !o.Destination.IsFolder || o.Destination.IsTemplate() {
		if out != nil && out.Tabular {
			o.Report.Notice("the output is no folder for load_from_disk; datasets.Dataset.from_file reads a file in the format arrow-stream")
		}
		return nil
	}

	s.Set = d
	if d.info, err = readObject(ctx, o, s, f.folder+infoName); err != nil || f.siblings == nil {
		return err
	}
	if d.dict, d.splitNames, err = readDict(ctx, o, s, storage.Parent(f.folder)+dictName); err != nil {
		return err
	}
	d.splitNames = slices.DeleteFunc(d.splitNames, func(name string) bool { return !slices.Contains(*f.siblings, name) })
	d.dict["splits"], err = json.Marshal(d.splitNames)
	return err
}
