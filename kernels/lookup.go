package kernels

// Lookup writes the table's entry for the low four bits of each code.
func Lookup(dst []float32, codes []byte, table *[16]float32) {
	dst = dst[:len(codes)]
	done := vectorPart(len(codes), vectorStep)
	if done > 0 {
		lookup.run(&arguments{dst: address(dst), src: address(codes), first: address(table[:]), n: done})
	}
	for i := done; i < len(codes); i++ {
		dst[i] = table[codes[i]&15]
	}
}
