package store

import "io"

// HugePage is the unit in which a MappedFile takes up memory.
const HugePage = 2 << 20

// MappedFile is an input whose bytes may be used where they lie in the page cache.
type MappedFile interface {
	// Mapped gives the whole file, read-only and until it is closed, or nil if reading it is faster.
	// Touching bytes that the file has lost, or that the disk cannot give, is a memory fault.
	Mapped() []byte
	// Unload takes pages of the mapping out of the process's resident memory. They stay readable.
	Unload(pages []byte)
}

// Scattered is an input whose bytes lie in ranges of others.
type Scattered interface {
	// Locate gives where a range lies, or nil if that is not in one piece.
	Locate(offset, length int64) (in io.ReaderAt, at int64)
}

// FindMapped gives the mapped file that holds a range of an input, and the offset there; nil if there is none.
func FindMapped(in io.ReaderAt, offset, length int64) (MappedFile, int64) {
	switch in := in.(type) {
	case Scattered:
		part, at := in.Locate(offset, length)
		return FindMapped(part, at, length)
	case MappedFile:
		if offset+length <= int64(len(in.Mapped())) {
			return in, offset
		}
	}
	return nil, 0
}

// leastMapped is the size below which finding out costs more than mapping saves.
const leastMapped = 8 * HugePage

// Mapped maps only a file that is cached in huge pages, as Linux keeps one that was lately written in long writes.
// Small pages cost more to map than to copy.
func (f *fileInput) Mapped() []byte {
	f.probed.Do(func() {
		if f.state.size >= leastMapped && f.InCache(0, f.state.size) {
			f.mapIfHuge()
		}
	})
	return f.mapping
}
