//go:build purego || !amd64

package rows

// No tier of this build is AVX-512, so these are never called.

func encryptAVX512([]int64, *[rounds]uint64, uint64, uint64, uint64) { panic("rows: no vector kernel") }
func decryptAVX512([]int64, *[rounds]uint64, uint64, uint64, uint64) { panic("rows: no vector kernel") }
