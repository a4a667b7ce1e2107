package parquet

import (
	"encoding/binary"
	"io"
)

// cursor reads a payload in order. It is a bufio.Reader that need not copy a payload which is already in memory.
type cursor struct {
	data     []byte    // the next bytes
	more     io.Reader // those after data; nil if there are none
	buffer   []byte
	position int64 // of data in the payload
}

const cursorBytes = 4 << 10

func (c *cursor) reset(data []byte, more io.Reader) {
	*c = cursor{data: data, more: more, buffer: c.buffer}
}

// upTo gives the next n bytes, or fewer if the payload ends first. They are valid until the next call. n is at most cursorBytes.
func (c *cursor) upTo(n int) ([]byte, error) {
	if len(c.data) < n && c.more != nil {
		if c.buffer == nil {
			c.buffer = make([]byte, cursorBytes)
		}
		kept := copy(c.buffer, c.data)
		added, err := io.ReadAtLeast(c.more, c.buffer[kept:], n-kept)
		if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF {
			return nil, err
		}
		c.data = c.buffer[:kept+added]
	}
	return c.advance(min(n, len(c.data))), nil
}

func (c *cursor) advance(n int) []byte {
	taken := c.data[:n]
	c.data = c.data[n:]
	c.position += int64(n)
	return taken
}

// take is upTo for bytes that must be there.
func (c *cursor) take(n int) ([]byte, error) {
	if n <= len(c.data) {
		return c.advance(n), nil
	}
	taken, err := c.upTo(n)
	if err == nil && len(taken) < n {
		err = io.ErrUnexpectedEOF
	}
	return taken, err
}

// ReadByte implements io.ByteReader.
func (c *cursor) ReadByte() (byte, error) {
	taken, err := c.take(1)
	if err != nil {
		return 0, err
	}
	return taken[0], nil
}

func (c *cursor) uint32() (uint32, error) {
	taken, err := c.take(4)
	if err != nil {
		return 0, err
	}
	return binary.LittleEndian.Uint32(taken), nil
}

// fill fills a buffer of any length.
func (c *cursor) fill(dst []byte) error {
	dst = dst[copy(dst, c.advance(min(len(dst), len(c.data)))):]
	if len(dst) <= cursorBytes || c.more == nil {
		taken, err := c.take(len(dst))
		copy(dst, taken)
		return err
	}
	c.position += int64(len(dst))
	_, err := io.ReadFull(c.more, dst)
	return err
}

func (c *cursor) skip(n int64) error {
	n -= int64(len(c.advance(int(min(n, int64(len(c.data)))))))
	for ; n > 0; n -= cursorBytes {
		if _, err := c.take(int(min(n, cursorBytes))); err != nil {
			return err
		}
	}
	return nil
}
