package engine

import (
	"sync/atomic"

	"github.com/tproc/tproc/kernels/crc"
)

// crcSum is the CRC-32 of a range whose runs come in any order, from any goroutine. A CRC is linear: the CRC of the whole
// is the XOR of the runs' CRCs, each advanced over the bytes that follow its run.
type crcSum struct {
	end int64
	sum atomic.Uint32
}

func (c *crcSum) add(run []byte, offset int64) {
	share := crc.Combine(crc.Sum(run), 0, c.end-offset-int64(len(run)))
	for {
		if old := c.sum.Load(); c.sum.CompareAndSwap(old, old^share) {
			return
		}
	}
}

func (c *crcSum) value() uint32 { return c.sum.Load() }
