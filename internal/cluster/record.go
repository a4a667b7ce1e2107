package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"github.com/tproc/tproc/internal/store"
)

// record says that a shard is done. Inputs that it did alone need no entry, since the labels of their outputs show that.
type record struct {
	Inputs map[int]*inputNote `json:"shared_inputs"`
}

// inputNote is a shard's work on an input that it shares with others.
type inputNote struct {
	Key      string            `json:"key"`                // see task.key
	Files    map[int]*fileNote `json:"files"`              // by the index of the output
	Sidecars map[int]*fileNote `json:"sidecars,omitempty"` // by the index of the output
}

// fileNote is a shard's work on one shared file. The CRCs of all shards XOR to those of the whole tensors.
type fileNote struct {
	Witness     *witness       `json:"witness,omitempty"`
	CRCs        map[int]uint32 `json:"crc32,omitempty"` // by position in the Fill
	Fingerprint uint32         `json:"fingerprint,omitempty"`
	// Share is all that there is for an output that is a folder.
	Share *store.Share `json:"share,omitempty"`
}

// witness is a byte other than zero that a shard wrote. A shared file that was removed and made again lacks it.
type witness struct {
	Offset int64 `json:"offset"`
	Value  byte  `json:"value"`
}

// readRecord returns an empty record for one that is missing or damaged.
func (p *Plan) readRecord(ctx context.Context, path string) (read record, err error) {
	in, err := p.Stores.Of(path).Open(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	} else if err != nil {
		return record{}, err
	}
	defer in.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.NewSectionReader(in, 0, min(in.Entry().Size, p.Budget.Formats)))
	if err != nil || json.Unmarshal(text, &read) != nil {
		return record{}, err
	}
	return read, nil
}

// isIntact reports whether the shared files of a task, which has a key, still hold the work that a shard's note describes.
func (p *Plan) isIntact(ctx context.Context, t *task, key string, note *inputNote) (bool, error) {
	if note == nil || note.Key != key {
		return false, nil
	}
	for which, notes := range []map[int]*fileNote{note.Files, note.Sidecars} {
		for i, file := range notes {
			if file == nil || i < 0 || i >= len(t.Files) || which >= len(t.Files[i].Paths()) {
				return false, nil
			}
			if t.kept[i] {
				continue
			}
			shared := store.SharedFile{Output: t.Files[i].Paths()[which], Key: key}
			if found, err := p.hasWork(ctx, shared, file, writerOf(t.Files[i])); !found {
				return false, err
			}
		}
	}
	return true, nil
}

func (p *Plan) hasWork(ctx context.Context, shared store.SharedFile, note *fileNote, how writer) (bool, error) {
	if how == byChunks {
		return p.hasShare(ctx, shared, note.Share)
	}
	return p.hasWitness(ctx, shared, note.Witness)
}

// hasWitness reports whether a shared file exists, and holds the witness if there is one.
func (p *Plan) hasWitness(ctx context.Context, file store.SharedFile, w *witness) (bool, error) {
	var want []byte
	var offset int64
	if w != nil {
		want, offset = []byte{w.Value}, w.Offset
	}
	found := make([]byte, len(want))
	err := p.Stores.Sharing().ReadShared(ctx, file, found, offset)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && bytes.Equal(found, want), err
}
