package kernels

// Dequantize writes (codes[i] - zero[i/group]) * scale[i/group]. A nil zero is all zero, and dst may be codes.
func Dequantize(dst, codes, scale, zero []float32, group int) {
	g := groups[float32]{scale, zero, group}
	i, _ := groupKernels{dequantize, dequantizeEach}.run(view[byte](dst), 4, Float32s(codes), g, constants{})
	for index := i / group; i < len(codes); index++ {
		s, z, end := g.run(index, i, len(codes))
		for ; i < end; i++ {
			dst[i] = (codes[i] - z) * s
		}
	}
}

// Normalize writes (x[i] - mean[i/group]) / std[i/group]. A nil mean is all zero, and dst may be x.
func Normalize(dst, x, mean, std []float32, group int) {
	g := groups[float32]{std, mean, group}
	done, _ := groupKernels{normalize, normalizeEach}.run(view[byte](dst), 4, Float32s(x), g, constants{})
	normalizePlain(dst, x, g, done)
}

// Normalize64 is Normalize for float64.
func Normalize64(dst, x, mean, std []float64, group int) {
	normalizePlain(dst, x, groups[float64]{std, mean, group}, 0)
}

// normalizePlain normalizes the values from index i on, in plain Go.
func normalizePlain[T float](dst, x []T, g groups[T], i int) {
	for index := i / g.size; i < len(x); index++ {
		std, mean, end := g.run(index, i, len(x))
		for ; i < end; i++ {
			dst[i] = (x[i] - mean) / std
		}
	}
}
