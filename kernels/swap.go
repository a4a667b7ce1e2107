package kernels

// Swap reverses the bytes of each element of width bytes. dst may be src.
func Swap(dst, src []byte, width int) {
	dst = dst[:len(src)]
	done := 0
	if n := vectorPart(len(src), 4*vectorStep); n > 0 && 16%width == 0 {
		var order [64]byte
		for i := range order {
			order[i] = byte(i%16 ^ (width - 1))
		}
		shuffleBytes.run(&arguments{dst: address(dst), src: address(src), first: address(order[:]), n: n / 4})
		done = n
	}
	for ; done+width <= len(src); done += width {
		for i, j := done, done+width-1; i <= j; i, j = i+1, j-1 {
			dst[i], dst[j] = src[j], src[i]
		}
	}
}
