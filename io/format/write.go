package format

import "fmt"

// OnlyTensor gives the file's one tensor, or an error that says that the named single-tensor format cannot hold several.
func (f *File) OnlyTensor(formatName string) (*Tensor, error) {
	if len(f.Tensors) != 1 {
		return nil, fmt.Errorf("%s holds one tensor, not %d; pick one with tensors, put {name} in the output path, "+
			"or write npz or safetensors", formatName, len(f.Tensors))
	}
	return f.Tensors[0], nil
}

// Uncompressed refuses any compression, on behalf of the named format.
func (o WriteOptions) Uncompressed(formatName string) error {
	if o.Compression != "" && o.Compression != "none" {
		return fmt.Errorf("%s has no compression %q; npz, arrow, parquet and zarr can be compressed", formatName, o.Compression)
	}
	return nil
}
