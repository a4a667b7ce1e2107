package engine

import (
	"sync/atomic"

	"github.com/tproc/tproc/kernels/crc"
)

// crcSum is the CRC-32 of a range whose pieces come in any order, from any goroutine.
// A CRC is linear: that of the whole is the XOR of each piece's, advanced over the bytes after it.
type crcSum struct {
	end int64
	sum atomic.Uint32
}

func (c *crcSum) add(piece []byte, offset int64) {
	share := crc.Combine(crc.Sum(piece), 0, c.end-offset-int64(len(piece)))
	for {
		if old := c.sum.Load(); c.sum.CompareAndSwap(old, old^share) {
			return
		}
	}
}

func (c *crcSum) value() uint32 { return c.sum.Load() }
