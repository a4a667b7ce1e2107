package pipeline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/sidecar"
)

// recordVersion is part of the plan's digest, so a record of another version belongs to another plan.
const recordVersion = 2

// record says that a shard is done. Whole units need no entry: their outputs' labels speak for them.
type record struct {
	Units map[int]*unitNote `json:"shared_inputs"`
}

// unitNote is a shard's work on a unit that it shares with others.
type unitNote struct {
	Key      string            `json:"key"`
	Files    map[int]*fileNote `json:"files"`              // by output
	Sidecars map[int]*fileNote `json:"sidecars,omitempty"` // by output
}

// fileNote is a shard's work on one shared file. The CRCs of all shards XOR to those of the whole tensors.
type fileNote struct {
	Witness     *witness       `json:"witness,omitempty"`
	CRCs        map[int]uint32 `json:"crc32,omitempty"` // by position in the Fill
	Fingerprint uint32         `json:"fingerprint,omitempty"`
}

// witness is a byte other than zero that a shard wrote. A shared file that was removed and made again lacks it.
type witness struct {
	Offset int64 `json:"offset"`
	Value  byte  `json:"value"`
}

// records names the records of a plan, which lie among its outputs: .tproc.OUTPUT.FILES.PLAN.I-of-N.json.
// OUTPUT stands for Output.Path, which other jobs may have too if it is a folder, and FILES for the files made there.
type records struct {
	output string // the start of the paths of all plans with this Output.Path
	// The starts of this plan's, for shards that read all headers and for those that go by the listing.
	surveyed, listed string
	listing          *listing
}

// recordsOf reports false if no input can be read.
func (r *run) recordsOf(s *survey) (rs records, ok bool) {
	first, plan, files := "", digest{}, digest{}
	for _, u := range s.units {
		if u.unit != nil {
			plan = digestOf(fmt.Appendf(nil, "%v %d %v %d %t", plan, u.index, u.digest, u.load.weight, u.load.divisible))
			first = cmp.Or(first, u.load.first)
			for _, path := range u.paths {
				if !sidecar.IsSidecar(path) {
					files = digestOf(fmt.Appendf(nil, "%v %q", files, r.placeOf(path)))
				}
			}
		}
	}
	folder := folderOf(first)
	if s.listing != nil {
		folder = r.destination.folder
	}
	rs.output = fmt.Sprintf("%s.tproc.%.8s.", folder, digestOf([]byte(r.placeOf(strings.TrimRight(r.destination.path, "/")))))
	name := func(files, plan digest) string {
		return fmt.Sprintf("%s%.16s.%.16s.", rs.output, files, digestOf(fmt.Appendf(nil, "%d %v", recordVersion, plan)))
	}
	if rs.surveyed, rs.listing = name(files, plan), s.listing; s.listing != nil {
		rs.listed = name(s.listing.files, s.listing.digest)
	}
	return rs, first != "" || s.listing != nil
}

const recordName = "%d-of-%d.json"

func (rs records) start(shards int) string {
	if rs.listing.divide(shards) != nil {
		return rs.listed
	}
	return rs.surveyed
}

func (rs records) path(shard Shard) string {
	return rs.start(shard.Count) + fmt.Sprintf(recordName, shard.Index, shard.Count)
}

// done sorts the shards that have left this plan's record at one of paths by their number.
func (rs records) done(paths []string) map[int][]int {
	done, starts := map[int][]int{}, map[int]string{}
	for _, path := range paths {
		var index, count int
		stem := strings.TrimSuffix(path, ".json")
		cut := strings.LastIndexByte(stem, '.') + 1
		_, err := fmt.Sscanf(path[cut:], recordName, &index, &count)
		if err != nil || path[cut:] != fmt.Sprintf(recordName, index, count) || index < 0 || index >= count || count > maxShards {
			continue
		}
		if starts[count] == "" {
			starts[count] = nameOf(rs.start(count))
		}
		if nameOf(path[:cut]) == starts[count] {
			done[count] = append(done[count], index)
		}
	}
	return done
}

// superseded reports whether a record is of this plan, or of another that makes the same files.
func (rs records) superseded(path string) bool {
	filesOf := func(path string) string {
		files, _, _ := strings.Cut(strings.TrimPrefix(nameOf(path), nameOf(rs.output)), ".")
		return files
	}
	return filesOf(path) == filesOf(rs.surveyed) || rs.listed != "" && filesOf(path) == filesOf(rs.listed)
}

// listRecords gives those of all plans with this Output.Path.
func (r *run) listRecords(ctx context.Context, rs records) ([]string, error) {
	paths, err := r.storeOf(rs.output).Glob(ctx, store.EscapePattern(rs.output)+"*.json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return paths, err
}

// readRecord gives an empty record for one that is missing or damaged.
func (r *run) readRecord(ctx context.Context, path string) (read record, err error) {
	in, err := r.storeOf(path).Open(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	} else if err != nil {
		return record{}, err
	}
	defer in.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.NewSectionReader(in, 0, min(in.Entry().Size, r.budget.formats)))
	if err != nil || json.Unmarshal(text, &read) != nil {
		return record{}, err
	}
	return read, nil
}

func (r *run) writeRecord(path string, done record) error {
	text, err := json.Marshal(done)
	if err != nil {
		return err
	}
	out, err := r.storeOf(path).Create(r.lasting, path, int64(len(text)))
	if err != nil {
		return err
	}
	if _, err := out.Write(text); err != nil {
		return err
	}
	return r.commitNow(path, store.Step{Publish: out})
}

// holds reports whether the shared files of a task have the work that a shard's note tells of.
func (r *run) holds(ctx context.Context, t *task, key string, note *unitNote) (bool, error) {
	if note == nil || note.Key != key {
		return false, nil
	}
	for which, notes := range []map[int]*fileNote{note.Files, note.Sidecars} {
		for i, file := range notes {
			if file == nil || i < 0 || i >= len(t.outputs) || which >= len(t.outputs[i].paths()) {
				return false, nil
			}
			if ok, err := r.witnessed(ctx, t.outputs[i].paths()[which], key, file.Witness); !ok {
				return false, err
			}
		}
	}
	return true, nil
}

func (r *run) witnessed(ctx context.Context, path, key string, w *witness) (bool, error) {
	var want []byte
	var offset int64
	if w != nil {
		want, offset = []byte{w.Value}, w.Offset
	}
	found := make([]byte, len(want))
	err := r.local.ReadShared(ctx, store.SharedFile{Output: path, Key: key}, found, offset)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && bytes.Equal(found, want), err
}
