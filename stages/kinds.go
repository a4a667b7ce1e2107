package stages

// Kind describes a built-in stage. The keys of a pipeline file, the flags, the help and the schema are derived from it.
//
// A stage's options are the fields of its struct that have a yaml tag and a help tag. Three more tags are optional:
//
//   - short:"yes" lets the short form, as in "cast: float16", set the option; the first one that accepts the value is set.
//     short:"ambiguous" makes a short form that would suit the option an error.
//   - offer names the subset of values that help and completion suggest: "codes", "floats" or "nearest".
//   - syntax:"index" marks a string that is a NumPy index, which may be written without quotes.
type Kind struct {
	New     func() Stage // a pointer to the zero options
	Summary string
	Example string // a value for the stage's key or flag
}

// Kinds lists the built-in stages.
func Kinds() []Kind {
	return []Kind{
		{func() Stage { return &Reverse{} }, "flip axes, as np.flip does", "[0, -1]"},
		{func() Stage { return &Transpose{} }, "permute axes, as np.transpose does", "[0, 3, 1, 2]"},
		{func() Stage { return &Cast{} }, "change the element type, with one rounding", "float16"},
		{func() Stage { return &Quantize{} }, "turn values into codes with scales", "{to: int8, axis: 0}"},
		{func() Stage { return &Dequantize{} }, "turn codes back into values", "bfloat16"},
		{func() Stage { return &Expect{} }, "fail the plan unless the tensor has this shape and type",
			"{shape: [-1, 768], dtype: float32}"},
		{func() Stage { return &Slice{} }, "index as NumPy's basic indexing does", `"[:1000, ::2]"`},
		{func() Stage { return &Take{} }, "keep the listed indices, as np.take does, or those of a mask", "[2, 0, 1]"},
		{func() Stage { return &Shuffle{} }, "put the rows in a random order that a seed chooses", "{seed: 0}"},
		{func() Stage { return &Reshape{} }, "change the shape, keeping C order", "[-1, 784]"},
		{func() Stage { return &Normalize{} }, "compute (x - mean) / std, or scale rows to unit length", "{norm: l2}"},
		{func() Stage { return &Clip{} }, "limit values, as np.clip does", "{min: -1, max: 1}"},
		{func() Stage { return &Pad{} }, "lengthen axes at their end, and make a tensor of ragged lists", "{shape: [-1, 512], value: 0}"},
		{func() Stage { return &NanToNum{} }, "replace NaN and the infinities, as np.nan_to_num does", "{nan: 0}"},
		{func() Stage { return &DropNulls{} }, "drop the rows of a table that have a null", "{only: embedding}"},
		{func() Stage { return &Rename{} }, "rename tensors by a regular expression", `{from: '^module\.', to: ''}`},
		{func() Stage { return &LoRA{} }, "merge a PEFT adapter into its base model", "runs/adapter"},
		{func() Stage { return &Fuse{} }, "concatenate tensors by their names", "{from: ['*.gate.*', '*.up.*'], to: '*.gate_up.*'}"},
		{func() Stage { return &Unfuse{} }, "cut tensors into several, as torch.split does",
			"{from: '*.gate_up.*', to: ['*.gate.*', '*.up.*'], sizes: [64, 64]}"},
	}
}
