package stages

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
)

// This file has the files that were saved beside an adapter, and that describe the model as it was trained.

// openFiles adds to the amendment those that take the place of the model's.
func (m *loraMerger) openFiles(step *runner.Step, folder *adapterFolder) (err error) {
	if !hf.ModelOf(step.File).HasConfig() {
		return nil // the output will be no model's folder
	}
	if m.Tokenizer == nil || *m.Tokenizer {
		names := slices.DeleteFunc(slices.Clone(folder.names), func(name string) bool { return !hf.IsTokenizerFile(name) })
		if m.Amendment.Tokenizer, err = openAll(step, folder.path, names); err != nil {
			return err
		}
	}
	if slices.Contains(folder.names, hf.GenerationConfigName) && step.File.Notice != nil {
		step.File.Notice(fmt.Sprintf("%s is not used, as in PEFT; to generate with it, copy it into the output", folder.path+hf.GenerationConfigName))
	}
	if slices.Contains(folder.names, hf.ModulesName) {
		m.Amendment.Modules, err = folder.openModules(step)
	}
	return err
}

// openModules opens the settings that sentence-transformers saved with the adapter, such as its pooling and its prompts.
func (f *adapterFolder) openModules(step *runner.Step) (hf.Files, error) {
	model := hf.ModelOf(step.File)
	if model.IsComponent {
		return nil, fmt.Errorf("the adapter has a %s, and the input has its transformer in a subfolder; give %s as the input",
			hf.ModulesName, model.Folder)
	}
	marker, err := step.Files.ReadJSON(f.path + hf.ModulesName)
	if err != nil {
		return nil, err
	}
	settings, weights := hf.ModuleFiles(marker, f.names)
	for _, name := range weights {
		same, err := isSameIn(step, name, f.path, model.Folder)
		if err != nil {
			return nil, err
		}
		if !same {
			module := path.Dir(name)
			return nil, fmt.Errorf("the adapter's module %s has weights that the model does not; make a copy of the model's folder, "+
				"put %s and %s in the place of any that it has, and give that as the input", module, f.path+module, f.path+hf.ModulesName)
		}
	}
	return openAll(step, f.path, settings)
}

// isSameIn reports whether a file of one folder is in another too, with the same bytes.
func isSameIn(step *runner.Step, name, folder, other string) (bool, error) {
	first, err := openAll(step, folder, []string{name})
	if err != nil {
		return false, err
	}
	second, err := openAll(step, other, []string{name})
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return first.Equal(second)
}

func openAll(step *runner.Step, folder string, names []string) (files hf.Files, err error) {
	files = hf.Files{}
	for _, name := range names {
		if files[name], err = step.Files.Open(folder + name); err != nil {
			return nil, err
		}
	}
	return files, nil
}
