//go:build !linux

package store

func (*fileInput) mapIfHuge()    {}
func (*fileInput) Unload([]byte) {}
func (*fileInput) unmap()        {}
