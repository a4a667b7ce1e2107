package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/internal/store"
)

// This file asks the system two things: which sources are cold (not in the page cache), and how fast their disk is.

const (
	// minColdBytes is the least that a pass must read from a source for its place to matter. The page cache reads
	// ahead across smaller tensors.
	minColdBytes = 1 << 20
	// minPiece is the same for each piece of a source that lies in many.
	minPiece = 64 << 10
	// defaultFastDisk is the bytes per second from which moving data to and from the disk again is cheaper than keeping it
	// in the page cache.
	defaultFastDisk = 3.5e9
)

// sampleCold samples the bytes that a pass reads from a source. If most are cold, it returns a file that holds some of them.
func sampleCold(use sourceUse) store.CachedFile {
	const bytesPerSample, maxSamples = 8 << 20, 15
	read := interval{use.source.low, use.source.high}
	if use.calls == 1 {
		read = interval{use.start, use.start + use.bytes}
	}
	samples := min(read.length()/bytesPerSample|1, maxSamples) // an odd number has a majority
	step := read.length() / samples
	var cold, cached int64
	for i := int64(0); step > 0 && cached <= samples/2; i++ {
		// A sample brings its byte into the cache, so another run must not look in the same places.
		offset := read.start + i*step + rand.Int64N(step)
		file := coldAt(use.source, offset)
		if file == nil {
			cached++
			continue
		}
		cold++
		if cold > samples/2 {
			return file
		}
	}
	return nil
}

// coldAt returns the file that holds a byte of a source, if that byte is cold and lies in a long piece.
func coldAt(s *source, offset int64) store.CachedFile {
	in, at, after := store.Locate(s.reader, offset, minPiece/2)
	file, local := in.(store.CachedFile)
	if !local {
		return nil
	}
	_, _, before := store.Locate(s.reader, max(offset-minPiece/2, 0), minPiece/2)
	if max(before, after) < minPiece/2 || file.InCache(at) {
		return nil
	}
	return file
}

// diskSpeeds remembers which disks are fast.
type diskSpeeds struct {
	threshold float64
	mu        sync.Mutex
	fast      map[store.Disk]bool
}

// isFast times a few direct reads of a file, once for each disk. Speeds differ a hundredfold between disks.
func (e *Engine) isFast(ctx context.Context, file store.CachedFile) bool {
	d := &e.disks
	d.mu.Lock()
	defer d.mu.Unlock()
	fast, known := d.fast[file.Disk()]
	if !known {
		fast = e.readsAt(ctx, file, cmp.Or(d.threshold, defaultFastDisk))
		d.fast[file.Disk()] = fast
	}
	return fast
}

// readsAt reports whether a file can be read at a speed. The reads take only milliseconds, so one that is not far too slow
// gets further tries. After an error it reports false, and the pass meets that error for itself.
func (e *Engine) readsAt(ctx context.Context, file store.CachedFile, bytesPerSecond float64) bool {
	const tries, hopeless = 4, 8
	size := store.AlignDown(min(store.MinDirectFile, e.slabs.size))
	fileSize, err := file.Size()
	if err != nil || size == 0 {
		return false
	}
	memory, giveBack, err := e.slabs.take(ctx, size)
	if err != nil {
		return false
	}
	defer giveBack()
	clear(memory) // so that the time leaves out the page faults
	for try := range min(tries, fileSize/size) {
		var reads errgroup.Group
		start := time.Now()
		// Each try reads other bytes, since the disk may have a cache of its own.
		for _, r := range (request{from: file, direct: true, buffer: memory, offset: try * size, need: len(memory)}).appendCut(nil) {
			reads.Go(r.run)
		}
		err := reads.Wait()
		speed := float64(size) / time.Since(start).Seconds()
		if err != nil || speed < bytesPerSecond/hopeless {
			return false
		}
		if speed >= bytesPerSecond {
			return true
		}
	}
	return false
}
