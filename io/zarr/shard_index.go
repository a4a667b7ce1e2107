package zarr

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	// entryBytes holds a chunk's offset and its length. Both have all their bits set if it is missing.
	entryBytes = 16
	// indexCacheBytes is how much of the indexes of a store's shards stays in memory, besides the latest.
	indexCacheBytes = 4 << 20
	indexOverhead   = 256
)

// indexLayout is how a shard lists its chunks.
type indexLayout struct {
	order                        []int // of the axes along which the chunks are counted
	atStart, bigEndian, checksum bool
}

func (a *array) indexBytes() int64 {
	if a.index.checksum {
		return a.chunksInFile()*entryBytes + checksumBytes
	}
	return a.chunksInFile() * entryBytes
}

// entryOf gives where in its shard's index the chunk is that holds an element.
func (a *array) entryOf(element tensor.Shape) (offset int64) {
	for _, axis := range a.index.order {
		offset = offset*(a.file[axis]/a.chunk[axis]) + element[axis]%a.file[axis]/a.chunk[axis]
	}
	return offset * entryBytes
}

func (a *array) indexPart(key string) store.Part {
	if a.index.atStart {
		return store.Part{Key: key, Length: a.indexBytes()}
	}
	return store.Part{Key: key, Offset: -a.indexBytes(), Length: -1}
}

// shardIndex is the index of one shard.
type shardIndex struct {
	once    sync.Once
	ready   atomic.Bool
	entries []byte // nil if the shard is missing
	version uint64
	err     error
	cost    int64
}

func (s *shardIndex) read(tree store.Tree, a *array, key string) error {
	part, err := tree.Open(a.indexPart(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = part.Close() }() // it was only read
	s.version = part.Version()
	entries := make([]byte, a.indexBytes())
	if err := format.ReadFull(part, entries, 0, "its index"); err != nil {
		return err
	}
	s.entries = entries[:a.chunksInFile()*entryBytes]
	if a.index.checksum && crc32.Checksum(s.entries, castagnoli()) != binary.LittleEndian.Uint32(entries[len(s.entries):]) {
		return errors.New("its index fails its checksum; the shard is damaged or cut short")
	}
	return nil
}

// partOf gives the range of the shard that has an element's chunk, or false if that is missing.
func (s *shardIndex) partOf(a *array, key string, element tensor.Shape) (part store.Part, found bool, err error) {
	if s.err != nil || s.entries == nil {
		return part, false, s.err
	}
	var order binary.ByteOrder = binary.LittleEndian
	if a.index.bigEndian {
		order = binary.BigEndian
	}
	entry := s.entries[a.entryOf(element):]
	offset, length := order.Uint64(entry), order.Uint64(entry[entryBytes/2:])
	switch {
	case offset == math.MaxUint64 && length == math.MaxUint64:
		return part, false, nil
	case offset > tensor.MaxBytes || length > tensor.MaxBytes:
		return part, false, fmt.Errorf("its index puts %d bytes at offset %d", length, offset)
	}
	return store.Part{Key: key, Offset: int64(offset), Length: int64(length)}, true, nil
}

// indexCache keeps the indexes of a store that were read last.
type indexCache struct {
	mu    sync.Mutex
	byKey map[string]*shardIndex
	keys  []string // oldest first
	bytes int64
}

// get reads the index of a shard, unless it is there.
func (c *indexCache) get(tree store.Tree, a *array, key string) *shardIndex {
	index := c.entry(key, a.indexBytes()+indexOverhead)
	index.once.Do(func() {
		index.err = index.read(tree, a, key)
		index.ready.Store(true)
	})
	return index
}

func (c *indexCache) entry(key string, cost int64) *shardIndex {
	c.mu.Lock()
	defer c.mu.Unlock()
	if index := c.byKey[key]; index != nil {
		return index
	}
	for ; c.bytes > indexCacheBytes && len(c.keys) > 1; c.keys = c.keys[1:] {
		c.bytes -= c.byKey[c.keys[0]].cost
		delete(c.byKey, c.keys[0])
	}
	if c.byKey == nil {
		c.byKey = map[string]*shardIndex{}
	}
	c.byKey[key] = &shardIndex{cost: cost}
	c.keys = append(c.keys, key)
	c.bytes += cost
	return c.byKey[key]
}

// ifReady gives the index of a shard if that takes no read, and otherwise nil.
func (c *indexCache) ifReady(key string) *shardIndex {
	c.mu.Lock()
	defer c.mu.Unlock()
	if index := c.byKey[key]; index != nil && index.ready.Load() {
		return index
	}
	return nil
}
