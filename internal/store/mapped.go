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

// Scattered is an input that is made up of ranges of other inputs.
type Scattered interface {
	// Locate returns the input that holds a range, and the offset there. It returns nil if the range is not contiguous.
	Locate(offset, length int64) (in io.ReaderAt, at int64)
}

// FindMapped gives the mapped file that holds a range of an input, and the offset there; nil if there is none.
func FindMapped(in io.ReaderAt, offset, length int64) (MappedFile, int64) {
	switch in := in.(type) {
	case Scattered:
		source, at := in.Locate(offset, length)
		return FindMapped(source, at, length)
	case MappedFile:
		if offset+length <= int64(len(in.Mapped())) {
			return in, offset
		}
	}
	return nil, 0
}

// minMapped is the smallest file worth mapping. Below it, testing for huge pages costs more than mapping saves.
const minMapped = 8 * HugePage

// Mapped implements MappedFile. It maps only a file that is cached in huge pages, because small pages cost more to map
// than to copy. Linux caches a file that way if it was recently written in long writes.
func (f *fileInput) Mapped() []byte {
	f.probed.Do(func() {
		if f.state.size >= minMapped && f.InCache(0, f.state.size) {
			f.mapIfHuge()
		}
	})
	return f.mapping
}
