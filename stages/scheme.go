package stages

// Scheme names a runtime's way to quantize a model.
type Scheme string

// Choices lists the schemes.
func (Scheme) Choices() []string {
	return []string{"fp8-dynamic", "fp8-block", "w8a8", "w8a16", "w4a16", "q8_0", "q4_0", "q4_k_m", "q5_k_m", "q6_k"}
}
