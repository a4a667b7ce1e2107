package torch

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/pickle"
)

// The legacy form is five pickles: a magic number, a version, facts about the machine, the value, and the keys of the
// storages. Then comes each storage in that order, after its count of elements. All is little-endian on every machine.
const (
	binaryMagic   = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19."
	decimalMagic  = "L119547037146038801333356L\n." // the same in protocol 1
	legacyVersion = 1001
	countBytes    = 8
)

func isLegacy(head []byte) bool {
	const longestStart = 11 // the opcodes PROTO and FRAME
	start := head[:min(len(head), longestStart+len(binaryMagic))]
	return bytes.HasPrefix(head, []byte(decimalMagic)) || bytes.HasPrefix(head, []byte{0x80}) && bytes.Contains(start, []byte(binaryMagic))
}

// legacy is the form that torch.save wrote before PyTorch 1.6.
type legacy struct {
	source   io.ReaderAt
	storages map[string]*placed
}

// placed is the first reference to a storage, and where its count is.
type placed struct {
	*storage
	offset int64 // 0 until it is known
}

func loadLegacy(ctx context.Context, source io.ReaderAt, size int64, options format.ReadOptions) (*saved, error) {
	l := &legacy{source: source, storages: map[string]*placed{}}
	var pickles [5]pickle.Loaded
	var offset, held int64
	for i := range pickles {
		from := func(read func(io.Reader) error) error { return read(io.NewSectionReader(source, offset, size-offset)) }
		loaded, err := pickle.Load(ctx, from, pickle.Options{Afford: affordPickle(options.Holding(held)), Persistent: l.parseID})
		if err != nil {
			return nil, err
		}
		pickles[i] = loaded
		offset += loaded.Length
		held += loaded.Held
	}
	version, value, keys := pickles[1], pickles[3], pickles[4]
	if version.Value != pickle.Int(legacyVersion) {
		return nil, fmt.Errorf("it starts as the legacy form of torch.save does, but its version is not %d", legacyVersion)
	}
	value.Held = held
	return &saved{value, l}, l.place(keys.Value, offset, size)
}

func (l *legacy) parseID(id pickle.Value) (pickle.Value, error) {
	value, err := parseID(id)
	if s, ok := value.(*storage); ok && l.storages[s.key] == nil {
		l.storages[s.key] = &placed{storage: s}
	}
	return value, err
}

// place lays out the storages from an offset, and checks that they fill the rest of the file.
func (l *legacy) place(list pickle.Value, offset, size int64) error {
	errKeys := errors.New("the file is damaged: its list of storages is not that of its tensors")
	keys, _ := pickle.Items(list)
	if len(keys) != len(l.storages) {
		return errKeys
	}
	for _, value := range keys {
		key, _ := value.(pickle.String)
		p := l.storages[string(key)]
		if p == nil || p.offset != 0 {
			return errKeys
		}
		p.offset = offset
		offset += countBytes + p.bytes
		if offset > size {
			return fmt.Errorf("the file is cut short: a storage ends at byte %d, and the file at %d", offset, size)
		}
	}
	if offset < size {
		return fmt.Errorf("the file has %d bytes after its last storage, as if several were laid end to end; give each as its own input", size-offset)
	}
	return nil
}

func (l *legacy) prefetch(s *storage) {
	format.Prefetch(l.source, l.storages[s.key].offset, countBytes)
}

func (l *legacy) open(s *storage) (format.Data, io.Closer, error) {
	p := l.storages[s.key]
	var count [countBytes]byte
	if err := format.ReadFull(l.source, count[:], p.offset, "a storage"); err != nil {
		return format.Data{}, nil, err
	}
	if s.bytes != p.bytes || binary.LittleEndian.Uint64(count[:]) != uint64(p.bytes/int64(p.dtype.Size())) {
		return format.Data{}, nil, errors.New("the file is damaged: the storage does not have the size that the pickle gives")
	}
	return format.Data{Source: l.source, Offset: p.offset + countBytes}, nil, nil
}
