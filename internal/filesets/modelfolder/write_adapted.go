package modelfolder

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/model/hf"
)

// This file puts the files that came with an adapter in the place of the model's.

// withAdaptersFiles lists the files to copy.
func (w *writer) withAdaptersFiles(sets []*setWriter) []copiedFile {
	files := w.model.copied
	for _, set := range sets {
		model := hf.ModelOf(&set.part.File)
		tokenizer, modules := model.Tokenizer(), model.Modules()
		if len(tokenizer) > 0 {
			files = replaced(files, set.Folder, tokenizer, func(name string) bool { return hf.IsSuperseded(name, tokenizer) })
			w.Report.Notice("the adapter's tokenizer takes the place of the model's: " + errs.SomeOf(tokenizer.Names()))
			if hf.HasChatTemplate(filesIn(w.model.copied, set.Folder)) && !hf.HasChatTemplate(filesIn(files, set.Folder)) {
				w.Report.Notice("the model has a chat template and the adapter's tokenizer has none, so the output has none; " +
					"to keep it, put it into the adapter's folder as chat_template.jinja, or give lora the option tokenizer: false")
			}
		}
		if len(modules) > 0 {
			files = replaced(files, set.Folder, modules, func(name string) bool { return modules[name] != nil })
			w.Report.Notice("the output has the adapter's settings for sentence-transformers: " + errs.SomeOf(modules.Names()))
		}
	}
	return files
}

// replaced adds new files to a subfolder, and removes those in it that give way to them.
func replaced(files []copiedFile, folder string, added hf.Files, givesWay func(name string) bool) []copiedFile {
	files = slices.DeleteFunc(slices.Clone(files), func(file copiedFile) bool {
		name, isInside := strings.CutPrefix(file.name, folder)
		return isInside && givesWay(name)
	})
	for _, name := range added.Names() {
		files = append(files, copiedFile{folder + name, added[name]})
	}
	return files
}

// filesIn picks the files of a subfolder.
func filesIn(files []copiedFile, folder string) hf.Files {
	inside := hf.Files{}
	for _, file := range files {
		if name, isInside := strings.CutPrefix(file.name, folder); isInside {
			inside[name] = file.OpenInput
		}
	}
	return inside
}

// checkNewTokenizer refuses an adapter's tokenizer that is too large for the set's config as it will be written.
func (w *writer) checkNewTokenizer(set *setWriter, config *hf.Config) error {
	return hf.CheckTokenizer(config, filesIn(w.model.copied, set.Folder), hf.ModelOf(&set.part.File).Tokenizer())
}
