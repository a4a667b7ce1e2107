//go:build purego || !amd64

package crc

func canFold() bool { return false }

func foldBlocks(*[256]byte, []byte) { panic("crc: this build has no vector kernel") }
