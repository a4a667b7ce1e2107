package s3

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tproc/tproc/internal/store"
)

var _ store.TreeReader = (*Store)(nil)

// OpenTree implements store.TreeReader. It makes no request.
func (s *Store) OpenTree(ctx context.Context, path string) (store.Tree, error) {
	at, err := s.locateTree(ctx, path)
	if err != nil {
		return nil, failed("open", path, err)
	}
	t := &treeInput{at: at, cache: s.cache, ahead: s.ahead}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	t.Watcher = store.NewWatcher(path, strings.TrimSuffix(at.url, "/"), t.list)
	return t, nil
}

// treeInput is a prefix that is read as a tree.
type treeInput struct {
	*store.Watcher
	at     treeLocation
	cache  *cache
	ahead  *readAhead
	ctx    context.Context
	cancel context.CancelCauseFunc
	// usual is about the size of the largest of the latest parts. A buffer is set aside before the size is known.
	usual atomic.Int64
}

func (t *treeInput) Close() error {
	t.cancel(fs.ErrClosed)
	t.ahead.forget(t)
	return nil
}

func (t *treeInput) List(folder string) (folders, files []string, err error) {
	at := t.at.file(folder)
	if err := store.CheckFolder(folder); err != nil {
		return nil, nil, failed("list", at.url, err)
	}
	add := func(names []string, key *string) []string {
		name := strings.TrimSuffix(strings.TrimPrefix(aws.ToString(key), *at.key), "/")
		if store.CheckKey(name) != nil || store.IsOwnName(name) {
			return names
		}
		return append(names, name)
	}
	request := &sdk.ListObjectsV2Input{Bucket: at.bucket, Prefix: at.key, Delimiter: aws.String("/")}
	for page, err := range at.listPages(t.ctx, request) {
		if err != nil {
			return nil, nil, failed("list", at.url, err)
		}
		for _, below := range page.CommonPrefixes {
			folders = add(folders, below.Prefix)
		}
		for _, object := range page.Contents {
			files = add(files, object.Key)
		}
	}
	slices.SortFunc(folders, store.NaturalCompare)
	slices.SortFunc(files, store.NaturalCompare)
	return slices.Compact(folders), files, nil
}

// list sums up the files below some folders, and some other files, as they are now.
func (t *treeInput) list(folders, files []string) (listing store.Listing, err error) {
	var mu sync.Mutex
	add := func(file treeObject) {
		mu.Lock()
		defer mu.Unlock()
		file.addTo(&listing)
	}
	err = inParallel(t.ctx, len(folders), func(ctx context.Context, i int) error { return t.at.eachFile(ctx, folders[i], add) })
	if err != nil {
		return listing, err
	}
	err = inParallel(t.ctx, len(files), func(ctx context.Context, i int) error {
		at := t.at.file(files[i])
		head, err := at.head(ctx)
		if isMissing(err) {
			return nil
		}
		if err == nil {
			add(treeObject{files[i], aws.ToInt64(head.ContentLength), head.ETag})
		}
		return failed("stat", at.url, err)
	})
	return listing, err
}

func (t *treeInput) Prefetch(part store.Part) {
	if store.CheckKey(part.Key) == nil && t.ctx.Err() == nil {
		t.ahead.add(treePart{t, part})
	}
}

func (t *treeInput) Open(part store.Part) (store.OpenPart, error) {
	url := t.at.url + part.Key
	if err := store.CheckKey(part.Key); err != nil {
		return nil, failed("open", url, err)
	}
	p, err := t.ahead.open(treePart{t, part})
	if !isMissing(err) {
		err = store.NeverMissing(failed("open", url, err))
	} else if codeOf(err) != "NoSuchKey" { // a proxy, or a wrong endpoint, says so of every path
		err = errors.New(`the server answered with status 404, but not with "NoSuchKey"; check AWS_ENDPOINT_URL`)
	}
	if err != nil {
		return nil, failed("open", url, err)
	}
	t.usual.Store(max(p.in.size, t.usual.Load()/8*7))
	return p, nil
}

// treePart names a part of some tree.
type treePart struct {
	tree *treeInput
	store.Part
}

// firstSize is how many bytes the first request for a part asks for. For most parts that is the only request.
func (p treePart) firstSize() int64 {
	c := p.tree.cache
	size := p.Length
	if p.Offset < 0 && (size < 0 || size > -p.Offset) {
		size = -p.Offset
	}
	if size < 0 {
		size = int64(pagesFor(p.tree.usual.Load()/4*5+1)) * pageSize
	}
	if size <= c.large {
		return max(size, 1)
	}
	// The rest is read in large blocks, so this ends where one of them starts.
	return min((size-1)/c.large+1, c.capacity/8) * c.large
}

// start makes no request yet.
func (p treePart) start(firstSize int64) *openPart {
	in := newInput(p.tree.ctx, p.tree.cache, p.tree.at.file(p.Key), p.Part)
	return &openPart{in: in, first: blockKey{in, firstSize, 0}}
}

// openPart is a range of one version of an object.
type openPart struct {
	in    *input
	first blockKey
}

func (p *openPart) Size() int64     { return p.in.size }
func (p *openPart) Version() uint64 { return versionOf(p.in.etag) }
func (p *openPart) Close() error    { return p.in.Close() }

func (p *openPart) ReadAt(b []byte, offset int64) (int, error) {
	if offset < 0 || offset >= p.first.end() {
		return p.in.ReadAt(b, offset)
	}
	n, err := p.in.cache.copyFrom(p.first, b, offset)
	if err != nil || n == len(b) {
		return n, failed("read", p.in.url, err)
	}
	rest, err := p.in.ReadAt(b[n:], offset+int64(n))
	return n + rest, err
}
