package parquet

import (
	"cmp"
	"encoding/binary"
	"io"
	"math"

	"github.com/parquet-go/bitpack"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"
)

// This file has the hybrid encoding of levels and of dictionary indexes. It is a series of runs, each of which either
// repeats one number or packs groups of 8 numbers into bits.

// unpackCount is how many numbers are packed or unpacked at once.
const unpackCount = 512

// hybridReader hands out a repeated number as one run, which is what makes checking levels quick.
type hybridReader struct {
	in       *cursor
	width    int // in bits
	repeats  int // what is left of a run of value
	value    int32
	packed   int     // what is left of a packed run, after unpacked
	unpacked []int32 // the next numbers of that run
	buffers  *unpackBuffers
}

type unpackBuffers struct {
	numbers [unpackCount]int32
	bits    [4*unpackCount + bitpack.PaddingInt32]byte
}

// reset starts on new numbers. Those of width 0 without a cursor are all zero.
func (h *hybridReader) reset(in *cursor, width int) {
	*h = hybridReader{in: in, width: width, buffers: h.buffers}
	if in == nil {
		h.repeats = math.MaxInt
	}
}

// prepare makes sure that there are repeats or unpacked numbers.
func (h *hybridReader) prepare() error {
	for h.repeats == 0 && len(h.unpacked) == 0 {
		if h.packed > 0 {
			return h.unpack()
		}
		header, err := binary.ReadUvarint(h.in)
		if err != nil {
			return err
		}
		count := int(min(header>>1, math.MaxInt32))
		if header&1 != 0 {
			h.packed = 8 * count
			continue
		}
		value, err := h.in.take((h.width + 7) / 8)
		if err != nil {
			return err
		}
		var word [4]byte
		copy(word[:], value)
		h.repeats, h.value = count, int32(binary.LittleEndian.Uint32(word[:]))
	}
	return nil
}

func (h *hybridReader) unpack() error {
	if h.buffers == nil {
		h.buffers = new(unpackBuffers)
	}
	count := min(h.packed, unpackCount)
	h.packed -= count
	if h.width == 0 {
		h.repeats, h.value = count, 0
		return nil
	}
	bits, err := h.in.upTo(count * h.width / 8)
	count = len(bits) * 8 / h.width // some writers do not pad the last group
	if count == 0 {
		return cmp.Or(err, io.ErrUnexpectedEOF)
	}
	copy(h.buffers.bits[:], bits)
	h.unpacked = h.buffers.numbers[:count]
	bitpack.Unpack(h.unpacked, h.buffers.bits[:], uint(h.width))
	return nil
}

// next gives up to most numbers: either a list of them, or else count repeats of value.
func (h *hybridReader) next(most int) (numbers []int32, value int32, count int, err error) {
	if err := h.prepare(); err != nil {
		return nil, 0, 0, err
	}
	if h.repeats > 0 {
		count = min(most, h.repeats)
		h.repeats -= count
		return nil, h.value, count, nil
	}
	count = min(most, len(h.unpacked))
	numbers, h.unpacked = h.unpacked[:count], h.unpacked[count:]
	return numbers, 0, count, nil
}

// run gives a number, and how many times in a row it comes, up to most.
func (h *hybridReader) run(most int) (value int32, count int, err error) {
	if err := h.prepare(); err != nil {
		return 0, 0, err
	}
	if h.repeats > 0 {
		count = min(most, h.repeats)
		h.repeats -= count
		return h.value, count, nil
	}
	numbers := h.unpacked[:min(most, len(h.unpacked))]
	count = 1
	for count < len(numbers) && numbers[count] == numbers[0] {
		count++
	}
	h.unpacked = h.unpacked[count:]
	return numbers[0], count, nil
}

var errBadLevel = tables.Damaged("a level does not fit the schema")

// fill reads small numbers, none of which may be above most.
func (h *hybridReader) fill(dst []uint8, most uint8) error {
	for len(dst) > 0 {
		value, count, err := h.run(len(dst))
		if err != nil {
			return err
		}
		if uint32(value) > uint32(most) {
			return errBadLevel
		}
		dst[0] = uint8(value)
		repeatStart(dst[:count], 1)
		dst = dst[count:]
	}
	return nil
}

// repeatStart fills a buffer with copies of its first bytes.
func repeatStart(buffer []byte, length int) {
	for length < len(buffer) {
		length += copy(buffer[length:], buffer[:length])
	}
}

// hybridWriter encodes numbers of some width.
type hybridWriter struct {
	width   int // in bits
	encoded []byte
	loose   []int32 // numbers that are yet to be packed; they come before the run
	value   int32
	repeats int // the run so far
}

// add appends count copies of a number.
func (h *hybridWriter) add(value int32, count int) {
	if value != h.value && count > 0 {
		h.endRun()
		h.value = value
	}
	h.repeats += count
}

func (h *hybridWriter) endRun() {
	const shortestRun = 8
	// Only the last group may be padded, so the run first fills the group before it.
	toPack := -len(h.loose) & 7
	if h.repeats-toPack < shortestRun {
		toPack = h.repeats
	}
	for range toPack {
		h.loose = append(h.loose, h.value)
	}
	h.repeats -= toPack
	if h.repeats > 0 || len(h.loose) >= unpackCount {
		h.pack()
	}
	if h.repeats > 0 {
		h.encoded = binary.AppendUvarint(h.encoded, uint64(h.repeats)<<1)
		h.encoded = integers.Append(h.encoded, int64(h.value), int64(h.width+7)/8)
		h.repeats = 0
	}
}

// pack packs the whole groups of the loose numbers.
func (h *hybridWriter) pack() {
	groups := len(h.loose) / 8
	if groups == 0 {
		return
	}
	h.encoded = appendPackedHeader(h.encoded, groups)
	start := len(h.encoded)
	h.encoded = append(h.encoded, make([]byte, groups*h.width)...)
	bitpack.Pack(h.encoded[start:], h.loose[:8*groups], uint(h.width))
	h.loose = h.loose[:copy(h.loose, h.loose[8*groups:])]
}

func appendPackedHeader(dst []byte, groups int) []byte {
	return binary.AppendUvarint(dst, uint64(groups)<<1|1)
}

// finish gives the encoded numbers, which are valid until the next add, and starts afresh.
func (h *hybridWriter) finish() []byte {
	h.endRun()
	h.loose = append(h.loose, make([]int32, -len(h.loose)&7)...)
	h.pack()
	encoded := h.encoded
	h.encoded = h.encoded[:0]
	return encoded
}
