package pipeline

// Choices lists the formats.
func (Format) Choices() []string {
	return []string{"npy", "npz", "arrow", "arrow-stream", "arrow-tensor", "safetensors", "raw", "fbin", "fvecs", "gguf"}
}
