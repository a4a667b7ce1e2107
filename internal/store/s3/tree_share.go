package s3

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"

	"github.com/tproc/tproc/internal/store"
)

// Shards write their files in place, under a marker that names their job. Each then leaves a receipt. They hold no
// lock, so none of them ever removes anything: it could be what another has just written.

var errOtherJob = errors.New("it holds the unfinished objects of another job; remove them, or write elsewhere")

func jobOf(tree store.SharedFile) string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(tree.Key)))
}

func (t treeLocation) receipt(shard int) location { return t.file(receiptPrefix + strconv.Itoa(shard)) }

func receiptText(job string, share store.Share) string {
	return fmt.Sprintf("%s %d %d", job, share.Files, share.Bytes)
}

// claimShared is claim for a tree whose leftovers are kept, and so must be of the same job.
func (s *Store) claimShared(ctx context.Context, tree store.SharedFile) (treeLocation, *marker, error) {
	at, err := s.locateTree(ctx, tree.Output)
	if err != nil {
		return at, nil, failed("create", tree.Output, err)
	}
	leftover, err := at.claim(ctx)
	if err == nil && leftover != nil && leftover.Job != jobOf(tree) {
		err = failed("create", tree.Output, errOtherJob)
	}
	return at, leftover, err
}

// CreateShare implements store.TreeStore. For a tree that is finished, it fails with an error that is fs.ErrExist.
func (s *Store) CreateShare(ctx context.Context, tree store.SharedFile, shard int) (store.TreeShare, error) {
	at, leftover, err := s.claimShared(ctx, tree)
	if err == nil && leftover == nil {
		err = at.writeMarker(ctx, marker{Job: jobOf(tree)})
	}
	if err != nil {
		return nil, err
	}
	share := &shareOutput{treeWriter: s.newTreeWriter(ctx, at), job: jobOf(tree), shard: shard}
	s.uncommitted.Add(share)
	return share, nil
}

// shareOutput is a share that is being written.
type shareOutput struct {
	*treeWriter
	job   string
	shard int
}

// Discard leaves the files that were sent. The shard's next run writes them again.
func (s *shareOutput) Discard() { s.store.discard(s) }
func (s *shareOutput) drop()    { s.stop() }

func (s *shareOutput) Keep() (store.Share, error) {
	if !s.store.uncommitted.Take(s) {
		return store.Share{}, failed("write", s.at.path, errNotPending)
	}
	defer s.drop()
	if err := s.flush(); err != nil {
		return store.Share{}, err
	}
	now, err := s.at.readMarker(s.ctx)
	if err != nil {
		return store.Share{}, err
	}
	if now == nil || now.Job != s.job {
		return store.Share{}, failed("write", s.at.path, errors.New("another run finished or removed it while this shard wrote"))
	}
	share := store.Share{Shard: s.shard, Files: s.files.Load(), Bytes: s.bytes.Load()}
	_, err = s.at.receipt(s.shard).write(s.ctx, []byte(receiptText(s.job, share)))
	return share, err
}

// HasShare implements store.TreeStore. It goes by the shard's receipt. Only JoinShares counts the files.
func (s *Store) HasShare(ctx context.Context, tree store.SharedFile, share store.Share) (bool, error) {
	at, err := s.locateTree(ctx, tree.Output)
	if err != nil {
		return false, failed("stat", tree.Output, err)
	}
	text, err := at.receipt(share.Shard).read(ctx, pageSize)
	return err == nil && string(text) == receiptText(jobOf(tree), share), err
}

// JoinShares implements store.TreeStore. The shares stay if the tree is discarded, so a commit that fails can be tried
// again.
func (s *Store) JoinShares(ctx context.Context, tree store.SharedFile, shares []store.Share) (store.PendingTree, error) {
	if len(shares) == 0 {
		return s.CreateTree(ctx, tree.Output)
	}
	at, leftover, err := s.claimShared(ctx, tree)
	if err == nil && leftover != nil {
		err = at.removeLast(ctx, *leftover) // an earlier commit may have been killed
	}
	if err != nil {
		return nil, err
	}
	var files, bytes int64
	for _, share := range shares {
		files += share.Files
		bytes += share.Bytes
	}
	listing, err := at.listFiles(ctx)
	if err != nil {
		return nil, err
	}
	// An earlier attempt may have added files. The commit makes the exact check, once those have been written again.
	if listing.Files < files || listing.Bytes < bytes {
		return nil, failed("read", tree.Output, listing.Check(files, bytes))
	}
	if leftover == nil { // no shard had any files
		if err := at.writeMarker(ctx, marker{Job: jobOf(tree)}); err != nil {
			return nil, err
		}
	}
	out := s.newTreeOutput(ctx, at, jobOf(tree))
	out.files.Store(files)
	out.bytes.Store(bytes)
	return out, nil
}
