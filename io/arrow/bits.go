package arrow

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sort"

	"github.com/tproc/tproc/io/format"
)

// bitReader reads a column of packed booleans as one byte each.
type bitReader struct {
	packed format.Data
	runs   []bitRun
}

// bitRun says that the elements [start, end) are stored from the given bit of the packed bytes on. Each batch has one.
type bitRun struct{ start, end, bit int64 }

func (r *bitReader) ReadAt(p []byte, offset int64) (done int, err error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	block := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(block)
	for done < len(p) {
		i := sort.Search(len(r.runs), func(i int) bool { return r.runs[i].end > offset })
		if i == len(r.runs) {
			return done, io.EOF
		}
		bit := r.runs[i].bit + offset - r.runs[i].start
		n := min(int64(len(p)-done), r.runs[i].end-offset, int64(len(block)))
		packed := block[:(bit%8+n+7)/8]
		if err := format.ReadFull(r.packed.Source, packed, r.packed.Offset+bit/8, "a batch"); err != nil {
			return done, err
		}
		unpackBits(p[done:][:n], packed, int(bit%8))
		done += int(n)
		offset += n
	}
	return done, nil
}

// lowBits has the lowest bit of each byte set.
const lowBits = 0x0101010101010101

// unpackBits fills to with a 0 or a 1 for each bit of packed, from the given bit on.
func unpackBits(to, packed []byte, bit int) {
	for len(to) > 0 {
		if bit%8 == 0 && len(to) >= 8 {
			// Copy the byte eight times, keep bit i in byte i, and turn each byte that is not 0 into 1.
			spread := uint64(packed[bit/8]) * lowBits & 0x8040201008040201
			binary.LittleEndian.PutUint64(to, (spread+0x7f*lowBits)>>7&lowBits)
			to = to[8:]
			bit += 8
		} else {
			to[0] = packed[bit/8] >> (bit % 8) & 1
			to = to[1:]
			bit++
		}
	}
}

// bitWriter packs bits, the lowest first. Its Write takes one byte for each bit.
type bitWriter struct {
	to      *bufio.Writer
	pending byte
	count   uint8
}

func (w *bitWriter) put(bit bool) error {
	if bit {
		w.pending |= 1 << w.count
	}
	w.count++
	if w.count < 8 {
		return nil
	}
	return w.flush()
}

func (w *bitWriter) flush() error {
	if w.count == 0 {
		return nil
	}
	last := w.pending
	w.pending, w.count = 0, 0
	return w.to.WriteByte(last)
}

func (w *bitWriter) Write(p []byte) (done int, err error) {
	for done < len(p) && err == nil {
		if w.count == 0 && len(p)-done >= 8 {
			// Turn each of eight bytes that is not 0 into 1. The product then collects those bits in its top byte.
			word := binary.LittleEndian.Uint64(p[done:])
			nonzero := (word | (word&(0x7f*lowBits) + 0x7f*lowBits)) >> 7 & lowBits
			err = w.to.WriteByte(byte(nonzero * 0x0102040810204080 >> 56))
			done += 8
		} else {
			err = w.put(p[done] != 0)
			done++
		}
	}
	return done, err
}
