package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/sidecar"
)

// recordVersion goes into the hash of the plan, so a record of another version belongs to another plan.
const recordVersion = 2

// recordNames gives the paths of a plan's records. A record is the JSON file that says that one shard is done.
// It is stored beside the outputs as .tproc.OUTPUT.FILES.PLAN.I-of-N.json, for shard I of N.
// OUTPUT is a hash of Output.Path, which several jobs may share if it is a folder. FILES is a hash of the paths of
// the output files or, for a listing, of what decides those paths. PLAN is a hash of the whole plan.
type recordNames struct {
	output string // the prefix of the records of all plans with this Output.Path, up to FILES
	// The prefixes of this plan's records, up to I-of-N.json.
	planned string // used when each shard reads every input's header to divide the work
	listed  string // used when shards divide the inputs by file size alone; empty if listing is nil
	listing *listing
}

// recordNames returns the names of this plan's records. It reports false if no input was planned and there is no listing.
func (p *Plan) recordNames() (names recordNames, ok bool) {
	var firstOutput string
	var whole, files label.Digest
	for i := range p.Items {
		item := &p.Items[i]
		if !item.Planned {
			continue
		}
		whole = label.Hashf("%v %d %v %d %t", whole, i, item.Digest, p.loads[i].weight, p.loads[i].divisible)
		for _, path := range item.Paths {
			firstOutput = cmp.Or(firstOutput, path)
			if !sidecar.IsSidecar(path) {
				files = label.Hashf("%v %q", files, p.Stores.Canonical(path))
			}
		}
	}
	folder := storage.Folder(firstOutput)
	if p.listing != nil {
		folder = p.Destination.Folder
	}
	output := p.Stores.Canonical(strings.TrimRight(p.Destination.Path, "/"))
	names.output = fmt.Sprintf("%s.tproc.%.8s.", folder, label.Hash([]byte(output)))
	start := func(files, whole label.Digest) string {
		return fmt.Sprintf("%s%.16s.%.16s.", names.output, files, label.Hashf("%d %v", recordVersion, whole))
	}
	names.planned = start(files, whole)
	if p.listing != nil {
		names.listing = p.listing
		names.listed = start(p.listing.files, p.listing.digest)
	}
	return names, firstOutput != "" || p.listing != nil
}

const recordEnding = "%d-of-%d.json"

// prefix returns r.listed if this many shards can divide the inputs by file size alone, and otherwise r.planned.
func (r recordNames) prefix(shards int) string {
	if r.listing.divide(shards) != nil {
		return r.listed
	}
	return r.planned
}

func (r recordNames) path(shard job.Shard) string {
	return r.prefix(shard.Count) + fmt.Sprintf(recordEnding, shard.Index, shard.Count)
}

// done finds this plan's records among some paths. It returns the indexes of their shards, by the count of shards.
func (r recordNames) done(paths []string) map[int][]int {
	done := map[int][]int{}
	starts := map[int]string{} // caches the prefix for each count of shards
	for _, path := range paths {
		var index, count int
		cut := strings.LastIndexByte(strings.TrimSuffix(path, ".json"), '.') + 1
		_, err := fmt.Sscanf(path[cut:], recordEnding, &index, &count)
		if err != nil || path[cut:] != fmt.Sprintf(recordEnding, index, count) || index < 0 || index >= count || count > job.MostShards {
			continue
		}
		if starts[count] == "" {
			starts[count] = storage.Name(r.prefix(count))
		}
		if storage.Name(path[:cut]) == starts[count] {
			done[count] = append(done[count], index)
		}
	}
	return done
}

// superseded reports whether the finish should delete a record: it belongs to this plan, or to another that makes the same files.
func (r recordNames) superseded(path string) bool {
	filesOf := func(path string) string {
		files, _, _ := strings.Cut(strings.TrimPrefix(storage.Name(path), storage.Name(r.output)), ".")
		return files
	}
	return filesOf(path) == filesOf(r.planned) || r.listed != "" && filesOf(path) == filesOf(r.listed)
}

// list returns the paths of the records of all plans with this Output.Path.
func (r recordNames) list(ctx context.Context, stores *storage.Stores) ([]string, error) {
	paths, err := stores.Of(r.output).Glob(ctx, store.EscapePattern(r.output)+"*.json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return paths, err
}
