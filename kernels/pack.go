package kernels

import (
	"encoding/binary"

	"github.com/tproc/tproc/tensor"
)

// packedRows is the geometry of a kernel that works row by row. Sizes are in bytes.
type packedRows struct {
	dstRow, srcRow   int
	dstStep, srcStep int // what one vector step writes and reads
}

// run applies k to as much of src as it can. It finishes the first whole rows, except for any padding in their last
// byte, and then the given number of vector steps of the next row. The caller does the rest.
//
// The last step of a row may write into the following rows, which their own steps then overwrite.
func (p packedRows) run(k kernel, dst, src []byte, c constants) (whole, steps int, flagged bool) {
	if vectorPart(len(src), p.srcStep) == 0 {
		return 0, 0, false
	}
	rows := len(src) / p.srcRow
	dst = dst[:rows*p.dstRow]
	c[len(c)-1] = uint64(p.dstRow)
	apply := func(first, n, steps int) {
		a := arguments{
			dst: address(dst[first*p.dstRow:]), src: address(src[first*p.srcRow:]),
			n: n, group: steps * vectorStep, step: p.srcRow, constants: c,
		}
		flagged = n > 0 && steps > 0 && k.run(&a) || flagged
	}
	steps = tensor.CeilDiv(p.srcRow, p.srcStep)
	whole = max(0, rows+1-max(tensor.CeilDiv(steps*p.srcStep, p.srcRow), tensor.CeilDiv(steps*p.dstStep, p.dstRow)))
	apply(0, whole, steps)
	if whole < rows {
		steps = min(p.srcRow/p.srcStep, p.dstRow/p.dstStep)
		apply(whole, 1, steps)
	}
	return whole, steps, flagged
}

// PackNibbles packs 4-bit codes two to a byte, low nibble first. Each row has row codes, and a row of odd length ends
// in a zero nibble. Every packed byte is then XORed with flip, which is 0, or 0x88 for offset binary.
func PackNibbles(dst, src []byte, row int, flip byte) {
	if len(src) == 0 {
		return
	}
	if row%2 == 0 {
		row = len(src)
	} else if row < 8 {
		dst, src = packTinyRows(dst, src, row, flip)
	}
	packed := tensor.CeilDiv(row, 2)
	rows := len(src) / row
	k := constants{uint64(flip) * 0x00010001}
	whole, steps, _ := packedRows{packed, row, vectorStep, 2 * vectorStep}.run(packNibbles, dst, src, k)
	for r, start := whole, steps*vectorStep; r < rows; r, start = r+1, 0 {
		in, out := src[r*row:][:row], dst[r*packed:][:packed]
		for i := start; i < row/2; i++ {
			out[i] = (in[2*i]&15 | in[2*i+1]<<4) ^ flip
		}
	}
	for r := 1; r <= rows && row%2 == 1; r++ {
		dst[r*packed-1] = src[r*row-1]&15 ^ flip
	}
}

// packTinyRows packs rows of fewer than 8 codes, one 64-bit word at a time, since a vector per row would be mostly
// wasted. It returns the rows that are left.
func packTinyRows(dst, src []byte, row int, flip byte) (restDst, restSrc []byte) {
	packed := tensor.CeilDiv(row, 2)
	codes := uint64(0x0f0f0f0f0f0f0f0f) >> (64 - 8*row)
	flips := uint32(flip) * 0x01010101
	dst = dst[:len(src)/row*packed]
	from, to := 0, 0
	for ; from+8 <= len(src) && to+4 <= len(dst); from, to = from+row, to+packed {
		x := binary.LittleEndian.Uint64(src[from:from+8]) & codes
		x = (x | x>>4) & 0x00ff00ff00ff00ff
		x = (x | x>>8) & 0x0000ffff0000ffff
		binary.LittleEndian.PutUint32(dst[to:to+4], uint32(x|x>>16)^flips)
	}
	return dst[to:], src[from:]
}

// UnpackNibbles undoes PackNibbles for all of src. Signed codes are extended to int8.
func UnpackNibbles(dst, src []byte, row int, signed bool, flip byte) {
	if len(src) == 0 {
		return
	}
	if row%2 == 0 {
		row = 2 * len(src)
	}
	packed := tensor.CeilDiv(row, 2)
	sign := nibbleSign(signed)
	k := constants{uint64(flip), uint64(sign) * 0x0101}
	whole, steps, _ := packedRows{row, packed, 2 * vectorStep, vectorStep}.run(unpackNibbles, dst, src, k)
	for r, start := whole, steps*2*vectorStep; r < len(src)/packed; r, start = r+1, 0 {
		in, out := src[r*packed:][:packed], dst[r*row:][:row]
		for i := start; i < row; i++ {
			out[i] = extendNibble((in[i/2]^flip)>>(i%2*4), sign)
		}
	}
}

func nibbleSign(signed bool) byte {
	if signed {
		return 8
	}
	return 0
}

// extendNibble widens the low four bits of code to a byte.
func extendNibble(code, sign byte) byte { return (code&15 ^ sign) - sign }

// PackSigns packs x > 0 eight to a byte, high bit first, each run of row values padded to a whole byte.
// It returns the index of the first NaN, or -1.
func PackSigns(dst []byte, x []float32, row int) (nan int) {
	if len(x) == 0 {
		return -1
	}
	if row%8 == 0 {
		row = len(x)
	} else if row < vectorStep {
		return packShortSigns(dst, x, row)
	}
	return packSignRows(dst, x, row)
}

func packSignRows(dst []byte, x []float32, row int) (nan int) {
	packed := tensor.CeilDiv(row, 8)
	geometry := packedRows{packed, 4 * row, vectorStep / 8, 4 * vectorStep}
	whole, steps, flagged := geometry.run(packSigns, dst, view[byte](x), constants{})
	for r := 1; r <= whole; r++ {
		dst[r*packed-1] &= 0xff << (-row & 7)
	}
	for r, start := whole, steps*vectorStep; r < len(x)/row; r, start = r+1, 0 {
		in, out := x[r*row:][:row], dst[r*packed:][:packed]
		clear(out[start/8:])
		for i := start; i < row; i++ {
			if in[i] > 0 {
				out[i/8] |= 0x80 >> (i % 8)
			}
			flagged = flagged || in[i] != in[i]
		}
	}
	if flagged {
		return firstNaN(x)
	}
	return -1
}

// packShortSigns handles rows shorter than a vector. It packs many rows as if they were one, and then separates their
// bits into padded rows.
func packShortSigns(dst []byte, x []float32, row int) (nan int) {
	const rows = 8 * vectorStep
	var flat [rows*vectorStep/8 + 8]byte
	var padded [rows*4 + 4]byte
	packed := tensor.CeilDiv(row, 8)
	mask := ^uint32(0) << (32 - row)
	for start := 0; start < len(x); start += rows * row {
		values := x[start:min(len(x), start+rows*row)]
		if nan := packSignRows(flat[:], values, len(values)); nan >= 0 {
			return start + nan
		}
		to := 0
		for bit := uint(0); bit < uint(len(values)); bit, to = bit+uint(row), to+packed {
			binary.BigEndian.PutUint32(padded[to:to+4], uint32(binary.BigEndian.Uint64(flat[bit/8:bit/8+8])<<(bit%8)>>32)&mask)
		}
		copy(dst[start/row*packed:][:to], padded[:])
	}
	return -1
}
