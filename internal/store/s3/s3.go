// Package s3 is the store.Store of s3://bucket/key paths, on AWS or any server with its protocol.
// Credentials, region and endpoint come from where the AWS SDK usually finds them.
package s3

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/semaphore"

	"github.com/tproc/tproc/internal/store"
)

const (
	scheme = "s3://"

	// LeastMemory is the smallest Options.Memory that takes effect.
	LeastMemory = 20 << 20
	// DefaultMemory is what an Options.Memory of zero means.
	DefaultMemory = 100 << 20
)

// IsURL reports whether path is for this package.
func IsURL(path string) bool { return strings.HasPrefix(path, scheme) }

// Options configures a Store.
type Options struct {
	// Memory bounds all of the Store's buffers together, which it allocates as it needs them.
	Memory int64
	// Scratch holds the parts of uploads that do not fit in Memory. The default is the system's temporary folder.
	Scratch store.ScratchSpace
	// KeepListings has Glob remember the sizes of its matches, for Listed.
	KeepListings bool
	// NoSignRequest sends requests unsigned, as public buckets allow, and looks for no credentials.
	NoSignRequest bool
	// RequesterPays agrees, in every request, to pay what a requester-pays bucket charges.
	RequesterPays bool
}

// Store implements store.Store. The context given to Open or Create governs the input or output for
// as long as it is in use, and the one given to Commit must last until the commit is done.
type Store struct {
	scratch     store.ScratchSpace
	cache       *cache
	ahead       *readAhead
	writing     *writeMemory
	uploads     *semaphore.Weighted
	commits     *semaphore.Weighted
	puts        *semaphore.Weighted
	background  sync.WaitGroup
	uncommitted store.Uncommitted[unfinished]
	lock        atomic.Pointer[store.Lock]

	unsigned      bool
	requesterPays bool

	connecting  sync.Mutex
	settings    *aws.Config            // nil until the first use
	clients     map[string]*sdk.Client // by bucket
	connections connections

	mu       sync.Mutex
	abortErr error
	listed   map[string]int64 // nil unless listings are kept
}

var _ store.Store = (*Store)(nil)

// New returns a Store, which must be closed. It does no work until it is used.
func New(options Options) *Store {
	if options.Memory == 0 {
		options.Memory = DefaultMemory
	}
	if options.Scratch == nil {
		options.Scratch = store.NewScratchSpace("", 0)
	}
	// Uploads get half, the cache two fifths, and the rest is for the connections' own buffers.
	pages := int(max(options.Memory, LeastMemory) / pageSize)
	s := &Store{
		scratch:       options.Scratch,
		cache:         newCache(pages * 2 / 5),
		writing:       newWriteMemory(pages / 2),
		uploads:       semaphore.NewWeighted(parallelUploads),
		commits:       semaphore.NewWeighted(parallelCommits),
		puts:          semaphore.NewWeighted(parallelPuts),
		unsigned:      options.NoSignRequest,
		requesterPays: options.RequesterPays,
		clients:       map[string]*sdk.Client{},
	}
	s.ahead = newReadAhead(s.cache)
	if options.KeepListings {
		s.listed = map[string]int64{}
	}
	return s
}

// location is an object, or a prefix, and the client that reaches its bucket.
type location struct {
	client      *sdk.Client
	url         string
	bucket, key *string
}

func (s *Store) locate(ctx context.Context, url string) (location, error) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(url, scheme), "/")
	if !IsURL(url) || bucket == "" {
		return location{}, errors.New("not of the form s3://bucket/key")
	}
	client, err := s.connect(ctx, bucket)
	return location{client, url, &bucket, &key}, err
}

func (s *Store) locateObject(ctx context.Context, url string) (location, error) {
	at, err := s.locate(ctx, url)
	if err == nil && at.isFolder() {
		err = errors.New("is a folder")
	}
	return at, err
}

func (l location) isFolder() bool { return *l.key == "" || strings.HasSuffix(*l.key, "/") }

func (l location) head(ctx context.Context) (*sdk.HeadObjectOutput, error) {
	return l.client.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: l.bucket, Key: l.key})
}

func (l location) delete(ctx context.Context) error {
	_, err := l.client.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: l.bucket, Key: l.key})
	if isMissing(err) { // Google Cloud Storage answers so when an earlier attempt worked but its response was lost
		return nil
	}
	return err
}

func (l location) entry(size int64, etag *string) store.Entry {
	return store.Entry{Size: size, Identity: l.url, Version: aws.ToString(etag)}
}

// Stat implements store.Store. A bucket, or a prefix that has objects below it, is a folder.
func (s *Store) Stat(ctx context.Context, path string) (store.Entry, error) {
	entry, err := s.stat(ctx, path)
	return entry, failed("stat", path, err)
}

func (s *Store) stat(ctx context.Context, path string) (store.Entry, error) {
	at, err := s.locate(ctx, path)
	if err != nil {
		return store.Entry{}, err
	}
	prefix := *at.key
	absence := fs.ErrNotExist
	if !at.isFolder() {
		head, err := at.head(ctx)
		if err == nil {
			return at.entry(aws.ToInt64(head.ContentLength), head.ETag), nil
		}
		if !isMissing(err) { // the object may exist, so do not go on to look for a folder of that name
			return store.Entry{}, at.withReason(ctx, err)
		}
		prefix += "/"
		absence = err
	}
	// The answer to a listing also tells a missing bucket from a missing key.
	found, err := at.hasObjects(ctx, prefix)
	if err == nil && !found && prefix != "" {
		err = absence
	}
	return store.Entry{IsDir: err == nil}, err
}

// withReason finds a better error for a refused HEAD request, whose response has no body to give the reason. It tries a
// listing: if that is refused with the same status, its error does give the reason, such as an expired token.
func (l location) withReason(ctx context.Context, refusal error) error {
	status := statusOf(refusal)
	if status != http.StatusBadRequest && status != http.StatusForbidden {
		return refusal
	}
	_, err := l.hasObjects(ctx, *l.key)
	if statusOf(err) == status {
		return err
	}
	return refusal
}

// Existing implements store.Store. The label is in the object's metadata, so it disappears when the object is replaced.
func (s *Store) Existing(ctx context.Context, path string) (store.Existing, error) {
	at, err := s.locateObject(ctx, path)
	if err != nil {
		return store.Existing{}, failed("stat", path, err)
	}
	head, err := at.head(ctx)
	if isMissing(err) {
		return store.Existing{}, nil
	}
	if err != nil {
		return store.Existing{}, failed("stat", path, at.withReason(ctx, err))
	}
	entry := at.entry(aws.ToInt64(head.ContentLength), head.ETag)
	return store.Existing{Found: true, Entry: entry, Label: head.Metadata[labelTag]}, nil
}

// Close implements store.Store. It fails if an upload could not be aborted.
func (s *Store) Close() error {
	s.background.Wait()
	for out := range s.uncommitted.TakeAll() {
		s.background.Go(out.drop)
	}
	s.background.Wait()
	s.lock.Swap(nil).Release() // only now, because a tree is removed under the lock
	s.cache.close()
	s.connections.close()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.abortErr
}
