package zarr

import (
	"github.com/tproc/tproc/io/blosc"
	"github.com/tproc/tproc/tensor"
)

// A chunk that is not compressed can be read in sections, and so can one of Blosc, whose blocks are compressed on their own.
// The engine then takes each section for a chunk. So a slice reads less, a large chunk needs little memory, and more grids
// line up in one pass.

const (
	// leastSection is worth opening its file for.
	leastSection = 256 << 10
	// A section that cuts blocks has at least this many, since those at its ends are decoded twice.
	leastCutBlocks = 8
	// assumedBlock is the largest that c-blosc chooses. The smaller ones divide it.
	assumedBlock = 1 << 20
)

// sectionShape gives the smallest box that is a range of a chunk's bytes, divides the chunk, and is worth reading by itself.
// The shapes are in the order of the stored axes.
func (c *chunks) sectionShape(chunk tensor.Shape) tensor.Shape {
	canSeek := (c.compressor == noCompressor || c.compressor == bloscCompressor) && !c.checksum && !c.innerChecksum
	if !canSeek || c.chunkBytes() < 2*leastSection || c.shape.Count() == 0 {
		return chunk
	}
	block := int64(1)
	if c.compressor == bloscCompressor {
		block = c.sampleBlock()
	}
	section := make(tensor.Shape, len(chunk))
	for axis := range section {
		section[axis] = 1
	}
	inner := int64(c.typ.Size())
	for axis := len(chunk) - 1; axis >= 0; axis-- {
		for _, extent := range divisorsOf(chunk[axis]) {
			section[axis] = extent
			if bytes := extent * inner; bytes >= leastSection && (bytes%block == 0 || bytes >= leastCutBlocks*block) {
				return section
			}
		}
		inner *= chunk[axis]
	}
	return chunk
}

// divisorsOf lists them in order.
func divisorsOf(n int64) []int64 {
	var small, large []int64
	for d := int64(1); d*d <= n; d++ {
		if n%d == 0 {
			small = append(small, d)
			large = append([]int64{n / d}, large...)
		}
	}
	return append(small, large...)
}

// sampleBlock gives the size of Blosc's blocks in the first or the middle chunk. Only speed depends on it, and
// whoever reads a damaged chunk reports that.
func (c *chunks) sampleBlock() int64 {
	middle := c.shape.Clone()
	for axis := range middle {
		middle[axis] /= 2
	}
	for _, element := range []tensor.Shape{make(tensor.Shape, len(middle)), middle} {
		part, _ := c.openPart(element)
		if part == nil {
			continue
		}
		block, err := blosc.BlockSize(part, part.Size())
		_ = part.Close() // it was only read
		if err == nil {
			return block
		}
	}
	return assumedBlock
}
