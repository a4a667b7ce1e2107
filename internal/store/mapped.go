package store

import "io"

// HugePage is the size of a huge page, the unit in which a MappedFile becomes resident in memory.
const HugePage = 2 << 20

// MappedFile is an input that may be memory-mapped, so that its bytes are used without being copied.
type MappedFile interface {
	// Mapped returns the whole file as read-only memory, valid until the file is closed. It returns nil if ordinary
	// reads are faster. Touching the memory faults if the file has been truncated or the disk fails.
	Mapped() []byte
	// Unload takes pages of the mapping out of the process's resident memory. They stay readable.
	Unload(pages []byte)
}

// FindMapped gives the mapped file that holds a range of an input, and the offset there; nil if there is none.
func FindMapped(in io.ReaderAt, offset, length int64) (MappedFile, int64) {
	in, at, held := Locate(in, offset, length)
	if file, ok := in.(MappedFile); ok && held == length && at+length <= int64(len(file.Mapped())) {
		return file, at
	}
	return nil, 0
}

// minMapped is the smallest file worth mapping. Below it, testing for huge pages costs more than mapping saves.
const minMapped = 8 * HugePage

// Mapped implements MappedFile. It maps only a file that is cached in huge pages, because small pages cost more to map
// than to copy. Linux caches a file that way if it was recently written in long writes.
func (f *fileInput) Mapped() []byte {
	f.probed.Do(func() {
		if f.state.size >= minMapped && f.seemsCached() {
			f.mapIfHuge()
		}
	})
	return f.mapping
}

// seemsCached looks at a few bytes from all over the file.
func (f *fileInput) seemsCached() bool {
	const samples = 16
	for i := range int64(samples) {
		if !f.InCache((f.state.size - 1) * (i + 1) / samples) {
			return false
		}
	}
	return true
}
