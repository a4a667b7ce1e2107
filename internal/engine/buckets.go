package engine

import (
	"context"
	"io"
	"math/bits"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels/rows"
	"github.com/tproc/tproc/tensor"
)

// buckets holds records in scratch space. A record is the low 32 bits of a key, and then a row.
// Each bucket has the records of a range of keys, in no set order.
type buckets struct {
	keys     interval
	shift    uint    // a bucket has 1<<shift keys
	starts   []int64 // how many records lie before each bucket, and then how many there are
	rowBytes int64
	onDisk   bool // the file bypasses the page cache
	file     bucketFile
}

type bucketFile interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
}

// evenBuckets lays out buckets for one record of each key.
func evenBuckets(keys interval, shift uint, rowBytes int64) *buckets {
	b := &buckets{keys: keys, shift: shift, rowBytes: rowBytes}
	for start := int64(0); start < keys.length(); start += 1 << shift {
		b.starts = append(b.starts, start)
	}
	b.starts = append(b.starts, keys.length())
	return b
}

func (b *buckets) count() int           { return len(b.starts) - 1 }
func (b *buckets) length(i int) int64   { return b.starts[i+1] - b.starts[i] }
func (b *buckets) recordBytes() int64   { return rows.KeyBytes + b.rowBytes }
func (b *buckets) firstKey(i int) int64 { return min(b.keys.start+int64(i)<<b.shift, b.keys.end) }
func (b *buckets) holding(key int64) int {
	return int((key - b.keys.start) >> b.shift)
}

// offset gives where a bucket starts in the file, which is on a page of its own.
func (b *buckets) offset(i int) int64 {
	return store.AlignDown(b.starts[i]*b.recordBytes()) + int64(i)*store.Alignment
}

// records gives a bucket as an array with an element for each record.
func (b *buckets) records(i int) Array {
	records := inCOrder(tensor.Opaque("", int(b.recordBytes())), tensor.Shape{b.length(i)}, b.file)
	records.offset = b.offset(i)
	records.source.onDisk = b.onDisk
	return records
}

// merged lays out buckets that each have the keys of 1<<levelBits of these.
func (b *buckets) merged(levelBits uint) *buckets {
	wide := &buckets{keys: b.keys, shift: b.shift + levelBits, rowBytes: b.rowBytes, onDisk: b.onDisk}
	for i := 0; i < b.count(); i += 1 << levelBits {
		wide.starts = append(wide.starts, b.starts[i])
	}
	wide.starts = append(wide.starts, b.starts[b.count()])
	return wide
}

func (b *buckets) close() {
	if b.file != nil {
		_ = b.file.Close() // it holds nothing that is still needed
		b.file = nil
	}
}

// leastPile is the shortest write that a dealer should make. With shorter ones, a further pass would be faster.
func (b *buckets) leastPile() int64 {
	if b.onDisk {
		return 48 << 10
	}
	return 16 << 10
}

// fillBuckets gives buckets their file, and has feed deal all their records. If memory is too small for a pile for each
// bucket, feed deals to fewer, larger buckets, and those are then dealt again.
func (s *Session) fillBuckets(ctx context.Context, b *buckets, memory []byte, feed func(*dealer) error) (_ *buckets, err error) {
	if err := s.createFile(b); err != nil {
		return nil, err
	}
	mostPiles := max(2, int64(len(memory))/(b.leastPile()+store.AlignUp(b.recordBytes())))
	levelBits := min(log2(mostPiles), uint(bits.Len(uint(b.count())))/2, 32-b.shift)
	if int64(b.count()) <= mostPiles || levelBits == 0 {
		d := newDealer(b, 0, b.count(), memory)
		err = d.close(feed(d))
	} else {
		err = s.fillFromMerged(ctx, b, levelBits, memory, feed)
	}
	if disk, ok := b.file.(store.DiskScratch); ok && err == nil {
		err = disk.Flush()
	}
	if err != nil {
		return nil, err
	}
	s.engine.written.Add(b.starts[b.count()] * b.recordBytes())
	return b, nil
}

func (s *Session) fillFromMerged(ctx context.Context, b *buckets, levelBits uint, memory []byte, feed func(*dealer) error) error {
	wide, err := s.fillBuckets(ctx, b.merged(levelBits), memory, feed)
	if err != nil {
		return err
	}
	defer wide.close()
	for i := range wide.count() {
		d := newDealer(b, i<<levelBits, min((i+1)<<levelBits, b.count()), memory)
		err := s.visitRows(ctx, wide.records(i), Destination{}, len(d.piles), func(h hand, _ int64, records []byte) error {
			return d.dealRecords(h, records)
		})
		if err := d.close(err); err != nil {
			return err
		}
	}
	return nil
}

// createFile gives buckets a file, which is closed with the session at the latest.
func (s *Session) createFile(b *buckets) error {
	size := b.offset(b.count())
	if !b.onDisk {
		b.file = s.newFullScratch(size)
		return nil
	}
	file, err := s.newDiskScratch(size, 0)
	if err != nil {
		return err
	}
	b.file = file
	s.onClose(b.close)
	return nil
}
