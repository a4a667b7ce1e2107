//go:build purego || !amd64

package layout

func moveRowsAhead(*byte, *byte, int, axis, int) { panic("layout: this build does not prefetch") }
