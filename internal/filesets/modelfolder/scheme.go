package modelfolder

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/model/hf"
)

// checkScheme refuses a quantization scheme for a folder with weights that would not load in its layout.
func (f *found) checkScheme(stages inputs.Stages) error {
	refuses := slices.IndexFunc(f.sets, func(s hf.WeightSet) bool { return s.Loader.Schemes == hf.SchemeRefused })
	if refuses < 0 || !stages.HasFolderScheme() {
		return nil
	}
	set := f.sets[refuses]
	err := fmt.Errorf("these weights are for %s, and only transformers loads what a scheme writes; %s", set.Loader.Name, f.schemeAdvice(set))
	return errs.InvalidIn(f.folder+set.Entry(), err)
}

func (f *found) schemeAdvice(refused hf.WeightSet) string {
	if refused.Loader == hf.PEFT {
		return "cast the adapter instead, or give its base model as the input, and this folder to --lora"
	}
	for _, set := range f.sets {
		if set.Loader == hf.Transformers && set.Folder != "" {
			return fmt.Sprintf("cast the pipeline instead, and quantize a transformers component by itself, with %s as the input",
				f.folder+set.Folder)
		}
	}
	return "cast them instead"
}
