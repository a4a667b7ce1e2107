//go:build unix && !linux

package engine

func preferHugePages([]byte) {}
