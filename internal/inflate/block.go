package inflate

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// History is how far back a BlockReader can copy from. LZ4 and Google's snappy never go past 64 KiB.
	History = 1 << 20
	// stepBytes is the most that one Read inflates.
	stepBytes = 256 << 10
	// BlockMemory is the most that a BlockReader holds.
	BlockMemory = 2*History + 2*stepBytes
)

// BlockReader inflates one raw block of snappy or LZ4 as a stream. Their libraries only inflate a block whole,
// which is too much for one that is larger than memory, or of which only the start is wanted.
//
// In both formats a block is a series of literals and of copies from earlier output.
type BlockReader struct {
	// Earlier, if set, holds all that has been read so far. Copies from beyond History are then served from it.
	Earlier io.ReaderAt

	source  *bufio.Reader
	parse   func(*BlockReader) error // finds the next literal or copy
	output  []byte                   // the latest output
	dropped int64                    // how many bytes came before it

	literal, copied, distance int64 // what is left of the current literal or copy
	lz4Token                  byte
}

// ResetSnappy starts on a snappy block.
func (r *BlockReader) ResetSnappy(source io.Reader) error {
	r.reset(source, (*BlockReader).parseSnappy)
	_, err := binary.ReadUvarint(r.source) // the inflated length
	return err
}

// ResetLZ4 starts on an LZ4 block.
func (r *BlockReader) ResetLZ4(source io.Reader) { r.reset(source, (*BlockReader).parseLZ4Literal) }

func (r *BlockReader) reset(source io.Reader, parse func(*BlockReader) error) {
	if r.source == nil {
		r.source = bufio.NewReaderSize(nil, 8<<10)
	}
	r.source.Reset(source)
	*r = BlockReader{source: r.source, parse: parse, output: r.output[:0]}
}

// Read inflates no more than p holds.
func (r *BlockReader) Read(p []byte) (n int, err error) {
	if extra := len(r.output) - History; extra >= History {
		r.output = r.output[:copy(r.output, r.output[extra:])]
		r.dropped += int64(extra)
	}
	start := len(r.output)
	end := start + min(len(p), stepBytes)
	r.output = slices.Grow(r.output, end-start)
	for err == nil && len(r.output) < end {
		room := int64(end - len(r.output))
		switch {
		case r.literal > 0:
			err = r.addLiteral(min(r.literal, room))
		case r.copied > 0:
			err = r.addCopy(min(r.copied, room))
		default:
			err = r.parse(r)
		}
	}
	return copy(p, r.output[start:]), err
}

func (r *BlockReader) addLiteral(count int64) error {
	start := len(r.output)
	n, err := io.ReadFull(r.source, r.output[start:][:count])
	r.output = r.output[:start+n]
	r.literal -= count
	return unexpected(err)
}

var errBadCopy = errors.New("a block copies from before its start")

func (r *BlockReader) addCopy(count int64) error {
	end := int64(len(r.output))
	from := end - r.distance
	switch {
	case r.distance == 0 || r.dropped+from < 0:
		return errBadCopy
	case r.distance <= History:
		// A copy may overlap its own output, which then repeats.
		for int64(len(r.output)) < end+count {
			r.output = append(r.output, r.output[from:min(int64(len(r.output)), from+end+count-int64(len(r.output)))]...)
		}
	case r.Earlier == nil:
		return fmt.Errorf("a large snappy block copies from %d bytes back, past the limit of 1 MiB", r.distance)
	default:
		if n, err := r.Earlier.ReadAt(r.output[end:][:count], r.dropped+from); int64(n) < count {
			return unexpected(err)
		}
		r.output = r.output[:end+count]
	}
	r.copied -= count
	return nil
}

// unexpected is for an error in the middle of a literal or copy.
func unexpected(err error) error {
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}

// readInt reads a little-endian integer.
func (r *BlockReader) readInt(width int) (value int64, err error) {
	for i := range width {
		b, err := r.source.ReadByte()
		if err != nil {
			return 0, unexpected(err)
		}
		value |= int64(b) << (8 * i)
	}
	return value, nil
}

func (r *BlockReader) parseSnappy() error {
	const longestInTag = 60
	tag, err := r.source.ReadByte()
	if err != nil {
		return err
	}
	length := int64(tag>>2) + 1
	switch kind := tag & 3; {
	case kind == 0 && length <= longestInTag:
		r.literal = length
	case kind == 0:
		r.literal, err = r.readInt(int(length - longestInTag))
		r.literal++
	case kind == 1:
		r.copied = int64(tag>>2&7) + 4
		r.distance, err = r.readInt(1)
		r.distance |= int64(tag>>5) << 8
	default:
		r.copied = length
		r.distance, err = r.readInt(2 * int(kind-1))
	}
	return err
}

// In LZ4, literals and copies alternate, and one token starts the lengths of each pair.
func (r *BlockReader) parseLZ4Literal() (err error) {
	if r.lz4Token, err = r.source.ReadByte(); err != nil {
		return err
	}
	r.parse = (*BlockReader).parseLZ4Copy
	r.literal, err = r.lz4Length(r.lz4Token >> 4)
	return err
}

func (r *BlockReader) parseLZ4Copy() (err error) {
	const shortestCopy = 4
	if _, err := r.source.Peek(1); err != nil {
		return err // a block ends with a literal
	}
	if r.distance, err = r.readInt(2); err != nil {
		return err
	}
	r.parse = (*BlockReader).parseLZ4Literal
	r.copied, err = r.lz4Length(r.lz4Token & 15)
	r.copied += shortestCopy
	return err
}

// lz4Length reads the bytes that continue a length whose four bits in the token are all set.
func (r *BlockReader) lz4Length(inToken byte) (int64, error) {
	length := int64(inToken)
	for more := inToken == 15; more; {
		part, err := r.readInt(1)
		if err != nil {
			return 0, err
		}
		length += part
		more = part == 255
	}
	return length, nil
}
