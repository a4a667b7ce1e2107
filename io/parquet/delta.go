package parquet

import (
	"cmp"
	"encoding/binary"
	"io"
	"math"

	"github.com/parquet-go/bitpack"

	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// This file reads the three DELTA encodings.

// deltaReader decodes DELTA_BINARY_PACKED. After the first number come blocks, each with its least difference and the widths
// of its miniblocks. A miniblock packs what each difference has on top of the least.
type deltaReader struct {
	in              *cursor
	miniblockLength int
	left            int64 // counts the numbers that are not yet decoded
	last, least     int64
	widths          []byte // of the miniblocks left in this block, the current one first
	inMiniblock     int    // how many of its numbers are decoded
	decoded         []int64

	widthBuffer []byte
	numbers     [deltaGroup]int64
	bits        [8*deltaGroup + bitpack.PaddingInt64]byte
}

// deltaGroup divides the length of every miniblock.
const deltaGroup = 32

var errBadDeltas = tables.Damaged("a page of deltas has impossible sizes")

func newDeltaReader(in *cursor) (*deltaReader, error) {
	const longestBlock = 1 << 20
	var header [3]uint64
	for i := range header {
		var err error
		if header[i], err = binary.ReadUvarint(in); err != nil {
			return nil, err
		}
	}
	blockLength, miniblocks, total := header[0], header[1], header[2]
	if miniblocks == 0 || miniblocks > blockLength || blockLength > longestBlock || blockLength%(miniblocks*deltaGroup) != 0 || total > math.MaxInt32 {
		return nil, errBadDeltas
	}
	first, err := binary.ReadVarint(in)
	d := &deltaReader{in: in, miniblockLength: int(blockLength / miniblocks), widthBuffer: make([]byte, miniblocks), last: first}
	if total > 0 {
		d.left = int64(total) - 1
		d.decoded = append(d.numbers[:0], first)
	}
	return d, err
}

// next gives between one and most numbers.
func (d *deltaReader) next(most int) ([]int64, error) {
	if len(d.decoded) == 0 {
		if err := d.decodeGroup(); err != nil {
			return nil, err
		}
	}
	numbers := d.decoded[:min(most, len(d.decoded))]
	d.decoded = d.decoded[len(numbers):]
	return numbers, nil
}

func (d *deltaReader) decodeGroup() (err error) {
	if d.left == 0 {
		return io.ErrUnexpectedEOF
	}
	if len(d.widths) == 0 {
		if d.least, err = binary.ReadVarint(d.in); err != nil {
			return err
		}
		d.widths = d.widthBuffer
		if err := d.in.fill(d.widths); err != nil {
			return err
		}
	}
	width := int(d.widths[0])
	if width > 64 {
		return errBadDeltas
	}
	count := int(min(d.left, deltaGroup))
	bits, err := d.in.upTo(deltaGroup * width / 8)
	if len(bits)*8 < count*width {
		return cmp.Or(err, io.ErrUnexpectedEOF)
	}
	clear(d.numbers[:])
	if width > 0 {
		copy(d.bits[:], bits)
		bitpack.Unpack(d.numbers[:], d.bits[:], uint(width))
	}
	d.decoded = d.numbers[:count]
	for i, extra := range d.decoded {
		d.last += d.least + extra
		d.decoded[i] = d.last
	}
	d.left -= int64(count)
	d.inMiniblock += deltaGroup
	if d.inMiniblock == d.miniblockLength {
		d.widths, d.inMiniblock = d.widths[1:], 0
	}
	return nil
}

// skipPadding moves to the end of the last miniblock, where whatever follows the numbers starts.
func (d *deltaReader) skipPadding() error {
	if d.inMiniblock == 0 {
		return nil
	}
	return d.in.skip(int64(d.miniblockLength-d.inMiniblock) * int64(d.widths[0]) / 8)
}

func deltaIntegers(in *cursor, width int) (valueReader, error) {
	d, err := newDeltaReader(in)
	return func(into *values, count int) error {
		added, err := into.grow(count * width)
		for len(added) > 0 && err == nil {
			var numbers []int64
			numbers, err = d.next(len(added) / width)
			if width == 8 {
				copy(added, tensor.AsBytes(numbers))
			}
			for i := 0; width == 4 && i < len(numbers); i++ {
				binary.LittleEndian.PutUint32(added[4*i:], uint32(numbers[i]))
			}
			added = added[len(numbers)*width:]
		}
		return err
	}, err
}

// readLengths decodes all the lengths of a page's byte arrays, since their bytes come after them.
func (v pageValues) readLengths() ([]int32, error) {
	d, err := newDeltaReader(v.in)
	if err != nil {
		return nil, err
	}
	total := int(d.left) + len(d.decoded)
	if total > int(v.page.entries) {
		return nil, errBadDeltas
	}
	if err := v.file.options.Afford(8*int64(total), "the lengths in a page"); err != nil {
		return nil, err
	}
	lengths := make([]int32, 0, total)
	for len(lengths) < total {
		numbers, err := d.next(deltaGroup)
		if err != nil {
			return nil, err
		}
		for _, length := range numbers {
			if uint32(length) > uint32(v.page.size) {
				return nil, errBadDeltas
			}
			lengths = append(lengths, int32(length))
		}
	}
	return lengths, d.skipPadding()
}

// deltaArrays reads byte arrays after their lengths. With prefixes, each starts with some bytes of the one before.
func (v pageValues) deltaArrays(hasPrefixes bool) (_ valueReader, err error) {
	var prefixes, lengths []int32
	if hasPrefixes {
		if prefixes, err = v.readLengths(); err != nil {
			return nil, err
		}
	}
	if lengths, err = v.readLengths(); err != nil {
		return nil, err
	}
	if hasPrefixes && len(prefixes) != len(lengths) {
		return nil, errBadDeltas
	}
	var previous []byte
	done := 0
	readOne := func(into *values) error {
		shared := 0
		if hasPrefixes {
			shared = int(prefixes[done])
		}
		length := shared + int(lengths[done])
		if shared > len(previous) || v.leaf.width > 0 && length != v.leaf.width {
			return errBadDeltas
		}
		added, err := into.growArray(length)
		if err != nil {
			return err
		}
		copy(added, previous[:shared])
		err = v.in.fill(added[shared:])
		if hasPrefixes {
			previous = append(previous[:shared], added[shared:]...)
		}
		return err
	}
	return func(into *values, count int) error {
		if done+count > len(lengths) {
			return io.ErrUnexpectedEOF
		}
		for end := done + count; done < end; done++ {
			if err := readOne(into); err != nil {
				return err
			}
		}
		return nil
	}, nil
}
