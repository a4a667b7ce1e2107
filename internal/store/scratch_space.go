package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// A scratch file is a sequence of extents, whose sizes double from minExtent up to maxExtent. So a small file takes
// little room, and a huge one needs only a short table of extents.
const (
	minExtent = 4 << 10
	maxExtent = 1 << 30
)

// NewScratchSpace returns a ScratchSpace whose files share the given number of bytes of RAM. What does not fit goes to
// a single unlinked file, so any number of scratch files need one descriptor. That file is in dir, or its nearest
// existing ancestor. An empty dir means the system's temporary folder.
func NewScratchSpace(dir string, memory int64) *ScratchFolder {
	return &ScratchFolder{dir: dir, memory: memory}
}

// ScratchFolder is the ScratchSpace of a local folder.
type ScratchFolder struct {
	// Buffers, if set, lets a DiskScratch bypass the page cache.
	Buffers *WriteBuffers

	dir string

	mu     sync.Mutex
	memory int64    // bytes of RAM that are still free
	file   *os.File // open while any extent lies in it
	inFile int      // extents that lie in file
	end    int64
	vacant map[int64][]int64 // offsets of released extents in file, by their size
}

// extent is one stretch of a scratch file. It is held in data if it is in RAM, and otherwise at offset in file.
type extent struct {
	data         []byte
	file         *os.File
	offset, size int64
	start        int64 // in its scratch file
}

// NewScratch implements ScratchSpace.
func (s *ScratchFolder) NewScratch() Scratch {
	return &scratch{space: s}
}

func (s *ScratchFolder) take(size int64) (extent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size <= s.memory {
		s.memory -= size
		return extent{data: make([]byte, size), size: size}, nil
	}
	if s.file == nil {
		file, err := s.createFile()
		if err != nil {
			return extent{}, s.failed(err)
		}
		s.file = file
		s.end = 0
		s.vacant = map[int64][]int64{}
	}
	s.inFile++
	// Align the extent, so that aligned writes to it are aligned in the file too. Gaps cost nothing: the file is
	// sparse.
	alignment := min(size, HugePage)
	offset := (s.end + alignment - 1) &^ (alignment - 1)
	if vacant := s.vacant[size]; len(vacant) > 0 {
		offset, s.vacant[size] = vacant[len(vacant)-1], vacant[:len(vacant)-1]
	} else {
		s.end = offset + size
	}
	return extent{file: s.file, offset: offset, size: size}, nil
}

func (s *ScratchFolder) release(e extent) {
	if e.file != nil {
		punchHole(e.file, e.offset, e.size)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.file == nil {
		s.memory += e.size
		return
	}
	s.vacant[e.size] = append(s.vacant[e.size], e.offset)
	s.inFile--
	if s.inFile == 0 {
		_ = s.file.Close() // nobody wants its content
		s.file = nil
	}
}

func (s *ScratchFolder) createFile() (*os.File, error) {
	return createUnlinked(nearestFolder(cmp.Or(s.dir, os.TempDir())))
}

// failed returns nil if err is nil.
func (s *ScratchFolder) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("scratch space in %s: %w; choose another folder with --tmpdir", cmp.Or(s.dir, os.TempDir()), cause(err))
}

func nearestFolder(dir string) string {
	for {
		_, err := os.Stat(dir)
		parent := filepath.Dir(dir)
		if !errors.Is(err, fs.ErrNotExist) || parent == dir {
			return dir
		}
		dir = parent
	}
}

type scratch struct {
	space *ScratchFolder

	inUse    sync.RWMutex // keeps Close from releasing an extent that a read or write is using
	mu       sync.Mutex
	extents  []extent // in order of start
	closed   bool
	reserved int64
}

// extentAround returns the bounds of the extent that holds offset.
func extentAround(offset int64) (start, size int64) {
	if offset < minExtent {
		return 0, minExtent
	}
	size = min(int64(1)<<(bits.Len64(uint64(offset))-1), maxExtent)
	return offset &^ (size - 1), size
}

// ScratchOverhead estimates the heap memory that the bookkeeping for a scratch file of that size takes.
func ScratchOverhead(size int64) int64 {
	const fileBytes, extentBytes = 100, 80
	extents := int64(bits.Len64(uint64(min(size, maxExtent)/minExtent))) + 1 + size/maxExtent
	return fileBytes + extents*extentBytes
}

func (s *scratch) Reserve(size int64) { s.reserved = size }

func (s *scratch) ReadAt(p []byte, offset int64) (int, error)  { return s.transfer(p, offset, false) }
func (s *scratch) WriteAt(p []byte, offset int64) (int, error) { return s.transfer(p, offset, true) }

func (s *scratch) transfer(p []byte, offset int64, write bool) (done int, err error) {
	if offset < 0 {
		return 0, errNegativeOffset
	}
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	for done < len(p) {
		at := offset + int64(done)
		start, size := extentAround(at)
		e, err := s.extent(start, size, write)
		if err != nil {
			return done, err
		}
		at -= start
		piece := p[done:][:min(int64(len(p)-done), size-at)]
		switch {
		case e.file == nil && write:
			copy(e.data[at:], piece)
		case e.file == nil:
			copy(piece, e.data[at:])
		case write:
			_, err = e.file.WriteAt(piece, e.offset+at)
		default:
			_, err = e.file.ReadAt(piece, e.offset+at)
		}
		if err != nil {
			return done, s.space.failed(err)
		}
		done += len(piece)
	}
	return done, nil
}

func (s *scratch) extent(start, size int64, create bool) (extent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := slices.BinarySearchFunc(s.extents, start, func(e extent, start int64) int { return cmp.Compare(e.start, start) })
	switch {
	case found:
		return s.extents[i], nil
	case s.closed:
		return extent{}, fmt.Errorf("scratch space: %w", fs.ErrClosed)
	case !create:
		return extent{}, fmt.Errorf("scratch space: the bytes from %d on were never written", start)
	}
	e, err := s.space.take(size)
	if err == nil {
		e.start = start
		s.extents = slices.Insert(s.extents, i, e)
	}
	if e.file != nil && s.reserved > start {
		fillHole(e.file, e.offset, min(size, s.reserved-start))
	}
	return e, err
}

func (s *scratch) Close() error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	for _, e := range s.extents {
		s.space.release(e)
	}
	s.extents = nil
	s.closed = true
	return nil
}
