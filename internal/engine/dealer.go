package engine

import (
	"encoding/binary"
	"sync/atomic"
	"unsafe"

	"github.com/tproc/tproc/kernels/rows"
	"github.com/tproc/tproc/tensor"
)

// dealer adds records to a range of buckets, for many workers at once.
type dealer struct {
	*pileWriter
	keys  interval // rows with other keys are dropped
	turns atomic.Int64
}

// newDealer deals to the buckets [first, end). The caller closes it.
func newDealer(to *buckets, first, end int, memory []byte) *dealer {
	return &dealer{pileWriter: newPileWriter(to, first, end, memory), keys: interval{to.firstKey(first), to.firstKey(end)}}
}

// hand is the memory in which a worker sorts the rows of a tile by their buckets.
type hand struct {
	keys    []int64  // by row
	offsets []uint32 // by row: where it lies
	entries []rows.Entry
	ends    []uint32 // by bucket, in entries; the last one is for the rows that are dropped
}

func (w *worker) newHand(count int64, buckets int) hand {
	keys, offsets, entries, ends := w.bytes(8*count), w.bytes(4*count), w.bytes(8*count), w.bytes(4*int64(buckets+1))
	if w.isDry() {
		return hand{}
	}
	return hand{
		keys: tensor.As[int64](keys), offsets: tensor.As[uint32](offsets), ends: tensor.As[uint32](ends),
		entries: unsafe.Slice((*rows.Entry)(unsafe.Pointer(&entries[0])), count),
	}
}

// deal adds the rows that start at every stride bytes of data, with the keys in the hand.
func (d *dealer) deal(h hand, data []byte, stride int) error {
	for i := range h.offsets {
		h.offsets[i] = uint32(i * stride)
	}
	return d.dealHand(h, data)
}

// dealRecords adds the records of a larger bucket, which has the same first key.
func (d *dealer) dealRecords(h hand, records []byte) error {
	size := int(d.to.recordBytes())
	for i := range h.keys {
		h.keys[i] = d.keys.start + int64(rows.Key(records[i*size:])-uint32(d.keys.start))
	}
	return d.deal(h, records[rows.KeyBytes:], size)
}

// dealRequested adds the rows that some requests ask of a part of the input, which starts at the row first.
// See takenRows.dealRequests.
func (d *dealer) dealRequested(h hand, requests, part []byte, first int64) error {
	for i := range h.keys {
		request := requests[i*(rows.KeyBytes+indexBytes):]
		h.offsets[i] = (rows.Key(request) - uint32(first)) * uint32(d.to.rowBytes)
		h.keys[i] = int64(binary.NativeEndian.Uint64(request[rows.KeyBytes:]))
	}
	return d.dealHand(h, part)
}

func (d *dealer) dealHand(h hand, data []byte) error {
	d.sort(h)
	// Workers start at different piles, so that they seldom wait for each other.
	start := int(uint64(uint32(d.turns.Add(1)*0x9e3779b9)) * uint64(len(d.piles)) >> 32)
	for turn := range d.piles {
		i := (start + turn) % len(d.piles)
		first := uint32(0)
		if i > 0 {
			first = h.ends[i-1]
		}
		if entries := h.entries[first:h.ends[i]]; len(entries) > 0 {
			if err := d.add(&d.piles[i], entries, data); err != nil {
				return err
			}
		}
	}
	return nil
}

// sort fills the hand's entries and ends by a counting sort.
func (d *dealer) sort(h hand) {
	first, count, shift := d.keys.start, uint64(d.keys.length()), d.to.shift&63
	dropped := uint64(len(d.piles))
	bucketOf := func(key int64) uint64 {
		bucket := uint64(key-first) >> shift
		if uint64(key-first) >= count {
			bucket = dropped
		}
		return bucket
	}
	next := h.ends
	clear(next)
	for _, key := range h.keys {
		next[bucketOf(key)]++
	}
	total := uint32(0)
	for i, entries := range next {
		next[i] = total
		total += entries
	}
	offsets, entries := h.offsets[:len(h.keys)], h.entries
	for i, key := range h.keys {
		at := &next[bucketOf(key)]
		entries[*at] = rows.Entry{Key: uint32(key), Offset: offsets[i]}
		*at++
	}
}
