package s3

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/internal/store"
)

// A run's lock file is one object, .tproc-lock-RANDOM, in the deepest folder that contains all its outputs. So a run
// looks for the locks of other runs in each folder that it writes to, and in all the folders above. This relies on
// listings being strongly consistent: a listing must show every write that has completed.
const (
	lockPrefix = ".tproc-lock-"
	// forgottenAfter is the age at which any run removes a lock, even one that is not in its way.
	forgottenAfter   = time.Hour
	parallelListings = 16
)

// Lock implements store.Store. The paths lie in one bucket.
func (s *Store) Lock(ctx context.Context, names []store.LockName, waiting func(output string)) error {
	folders := map[string]bool{}
	root := folderOf(names[0].Name)
	for _, locked := range names {
		path := locked.Name
		for folder := folderOf(path); folder != scheme && !folders[folder]; folder = folderAbove(folder) {
			folders[folder] = true
		}
		for !strings.HasPrefix(path, root) {
			root = folderAbove(root)
		}
	}
	at, err := s.locateObject(ctx, root+lockPrefix+rand.Text())
	if err != nil {
		return failed("lock", root, err)
	}
	delete(folders, root)
	files := &lockObject{
		location: at, root: root, folders: slices.Collect(maps.Keys(folders)),
		outputs: store.NewLockList(names),
	}
	lock, err := store.AcquireLock(ctx, files, waiting)
	s.lock.Store(lock)
	return err
}

func folderOf(url string) string { return url[:strings.LastIndexByte(url, '/')+1] }

func folderAbove(folder string) string { return folderOf(folder[:len(folder)-1]) }

// lockObject implements store.LockFiles. The time of its last change shows whether its run is alive.
type lockObject struct {
	location
	root    string
	folders []string // the folders other than root in which to look for locks
	outputs store.LockList
}

func (k *lockObject) Renew(ctx context.Context) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// Let the request finish even if ctx is cancelled. An abandoned request could still create the object after Remove.
	ctx, cancel := withGrace(ctx)
	defer cancel()
	return failed("lock", k.root, k.put(ctx, k.key, k.outputs.Bytes()))
}

func (k *lockObject) put(ctx context.Context, key *string, content []byte) error {
	_, err := k.client.PutObject(ctx, &sdk.PutObjectInput{Bucket: k.bucket, Key: key, Body: bytes.NewReader(content)})
	return err
}

func (k *lockObject) Post(ctx context.Context) (taken string, err error) {
	if err := k.Renew(ctx); err != nil {
		return "", err
	}
	locks, err := k.listLocks(ctx, k.root)
	if err != nil {
		return "", failed("lock", k.root, err)
	}
	// Measure ages by the server's clock. Its current time is the timestamp of the lock that this run has just written.
	now := time.Now()
	if own := slices.IndexFunc(locks, k.isOwn); own >= 0 {
		now = aws.ToTime(locks[own].LastModified)
	}
	others, err := k.listLocks(ctx, k.folders...)
	if err != nil {
		return "", failed("lock", k.root, err)
	}
	locks = append(slices.DeleteFunc(locks, k.isOwn), others...)
	overlaps := make([]string, len(locks))
	err = inParallel(ctx, len(locks), func(ctx context.Context, i int) (err error) {
		overlaps[i], err = k.judge(ctx, locks[i].Key, now.Sub(aws.ToTime(locks[i].LastModified)))
		return err
	})
	return slices.Max(append(overlaps, "")), failed("lock", k.root, err)
}

func (k *lockObject) isOwn(lock types.Object) bool { return aws.ToString(lock.Key) == *k.key }

func inParallel(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelListings)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// listLocks lists the lock objects in folders. It leaves out empty ones: a run that may not delete objects releases its
// lock by emptying it.
func (k *lockObject) listLocks(ctx context.Context, folders ...string) (locks []types.Object, err error) {
	var mu sync.Mutex
	err = inParallel(ctx, len(folders), func(ctx context.Context, i int) error {
		prefix := strings.TrimPrefix(folders[i], scheme+*k.bucket+"/") + lockPrefix
		for lock, err := range k.list(ctx, &sdk.ListObjectsV2Input{Bucket: k.bucket, Prefix: &prefix}) {
			if statusOf(err) == http.StatusForbidden && len(folders[i]) < len(k.root) {
				return nil // the credentials may cover only a prefix, and not the folders above it
			}
			if err != nil {
				return err
			}
			if aws.ToInt64(lock.Size) > 0 {
				mu.Lock()
				locks = append(locks, lock)
				mu.Unlock()
			}
		}
		return nil
	})
	return locks, err
}

// judge reads another run's lock, and returns an output that both runs want, or "". If the lock is in the way but has
// expired, judge removes it and returns "".
func (k *lockObject) judge(ctx context.Context, key *string, age time.Duration) (taken string, err error) {
	if age > forgottenAfter {
		_ = k.remove(ctx, key) // a lock this old blocks nobody, even if it stays
		return "", nil
	}
	answer, err := k.client.GetObject(ctx, &sdk.GetObjectInput{Bucket: k.bucket, Key: key})
	if isMissing(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer answer.Body.Close() //nolint:errcheck // only read
	taken, err = k.outputs.Overlap(answer.Body)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return k.root, nil // the response was cut off, so report a conflict: the run backs off and looks again
	}
	if err != nil || taken == "" || age <= store.LockExpiry {
		return taken, err
	}
	// If that run is only suspended, it will find its lock gone, and stop.
	return "", k.remove(ctx, key)
}

// remove deletes a lock object, or empties it if it cannot be deleted.
func (k *lockObject) remove(ctx context.Context, key *string) error {
	_, err := k.client.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: k.bucket, Key: key})
	if err == nil || isMissing(err) {
		return nil
	}
	return k.put(ctx, key, nil)
}

func (k *lockObject) Intact(ctx context.Context) (bool, error) {
	head, err := k.head(ctx)
	if isMissing(err) {
		return false, nil
	}
	return err == nil && aws.ToInt64(head.ContentLength) > 0, failed("lock", k.root, err)
}

func (k *lockObject) Remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
	defer cancel()
	_ = k.remove(ctx, k.key) // it expires if it stays
}
