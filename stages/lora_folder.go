package stages

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/storage"
)

// adapterWeightsNames are in the order in which PEFT looks for them.
var adapterWeightsNames = []string{"adapter_model.safetensors", "adapter_model.bin"}

// adapterFolder is the open files of an adapter.
type adapterFolder struct {
	path    string   // empty, or with a final slash
	names   []string // of its files, and of those in its subfolders
	config  []byte
	weights runner.Input
}

// openAdapter is given the path of an adapter's folder, or of its config or weights.
func openAdapter(step *runner.Step, given string) (folder *adapterFolder, err error) {
	folder = &adapterFolder{path: given}
	weights := adapterWeightsNames
	switch name := storage.Name(given); {
	case slices.Contains(weights, name):
		folder.path = storage.Folder(given)
		weights = []string{name}
	case name == hf.AdapterConfigName:
		folder.path = storage.Folder(given)
	case name != "":
		folder.path += "/"
	}
	if folder.names, err = step.Files.List(folder.path, "{*,*/*}"); err != nil {
		return nil, err
	}
	if len(folder.names) == 0 {
		if _, err := step.Files.Open(given); errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	if !slices.Contains(folder.names, hf.AdapterConfigName) {
		return nil, errs.InvalidIn(given, folder.noConfigError())
	}
	found := slices.IndexFunc(weights, func(name string) bool { return slices.Contains(folder.names, name) })
	if found < 0 {
		return nil, &errs.Error{File: given, Err: fmt.Errorf("the adapter has no %s", weights[0])}
	}
	if folder.config, err = step.Files.ReadJSON(folder.path + hf.AdapterConfigName); err != nil {
		return nil, err
	}
	folder.weights, err = step.Open(folder.path+weights[found], false)
	return folder, err
}

func (f *adapterFolder) noConfigError() error {
	for _, name := range f.names {
		if path.Base(name) == hf.AdapterConfigName {
			return fmt.Errorf("its adapters are in subfolders; name one, such as %s", f.path+path.Dir(name))
		}
	}
	return errors.New("it is no folder with an adapter_config.json, as PEFT's save_pretrained writes one")
}
