//go:build purego || !amd64

package layout

func moveAhead(*byte, *byte, int, int, int, int, uintptr, int) {
	panic("layout: this build does not prefetch")
}
