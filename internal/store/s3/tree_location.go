package s3

import (
	"bytes"
	"context"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tproc/tproc/internal/store"
)

// treeLocation is the prefix of a tree. Its URL ends in a slash, and so does its key unless the tree is a whole bucket.
type treeLocation struct {
	location
	path string // as the user wrote it
}

func (s *Store) locateTree(ctx context.Context, path string) (treeLocation, error) {
	at, err := s.locate(ctx, strings.TrimSuffix(path, "/")+"/")
	return treeLocation{at, path}, err
}

func (t treeLocation) file(key string) location {
	return location{t.client, t.url + key, t.bucket, aws.String(*t.key + key)}
}

// treeObject is an object of a tree, by its key in the tree.
type treeObject struct {
	key  string
	size int64
	etag *string
}

// isFile is false for tproc's own objects, and for the empty ones that stand for folders.
func (o treeObject) isFile() bool {
	names := strings.Split(o.key, "/")
	return names[len(names)-1] != "" && !slices.ContainsFunc(names, store.IsOwnName)
}

func (o treeObject) addTo(listing *store.Listing) { listing.Add(o.key, o.size, versionOf(o.etag)) }

// versionOf drops the quotes of an ETag, which some servers leave out of listings.
func versionOf(etag *string) uint64 {
	return store.Digest([]byte(strings.Trim(aws.ToString(etag), `"`)))
}

// objects yields all whose keys in the tree start with prefix.
func (t treeLocation) objects(ctx context.Context, prefix string) iter.Seq2[treeObject, error] {
	return func(yield func(treeObject, error) bool) {
		for object, err := range t.list(ctx, &sdk.ListObjectsV2Input{Bucket: t.bucket, Prefix: t.file(prefix).key}) {
			key := strings.TrimPrefix(aws.ToString(object.Key), *t.key)
			if !yield(treeObject{key, aws.ToInt64(object.Size), object.ETag}, failed("list", t.url+prefix, err)) {
				return
			}
		}
	}
}

// eachFile visits the files below a folder of the tree.
func (t treeLocation) eachFile(ctx context.Context, folder string, visit func(treeObject)) error {
	for object, err := range t.objects(ctx, folder) {
		if err != nil {
			return err
		}
		if object.isFile() {
			visit(object)
		}
	}
	return nil
}

func (t treeLocation) listFiles(ctx context.Context) (listing store.Listing, err error) {
	err = t.eachFile(ctx, "", func(file treeObject) { file.addTo(&listing) })
	return listing, err
}

func (t treeLocation) hasFiles(ctx context.Context) (bool, error) {
	for object, err := range t.objects(ctx, "") {
		if err != nil || object.isFile() {
			return err == nil, err
		}
	}
	return false, nil
}

// mostDeleted is how many keys one request may delete.
const mostDeleted = 1000

// removeKeys deletes up to mostDeleted objects of the tree.
func (t treeLocation) removeKeys(ctx context.Context, keys []string) error {
	if len(keys) > 1 {
		batch := &types.Delete{Quiet: aws.Bool(true)}
		for _, key := range keys {
			batch.Objects = append(batch.Objects, types.ObjectIdentifier{Key: t.file(key).key})
		}
		answer, err := t.client.DeleteObjects(ctx, &sdk.DeleteObjectsInput{Bucket: t.bucket, Delete: batch})
		if err == nil && len(answer.Errors) == 0 {
			return nil
		}
	}
	// Some servers, such as Google's, delete only one object at a time. This also shows which one a failure belongs to.
	return inParallel(ctx, len(keys), func(ctx context.Context, i int) error {
		at := t.file(keys[i])
		return failed("remove", at.url, at.delete(ctx))
	})
}

// removeMatching deletes the objects that start with prefix and that doomed accepts.
func (t treeLocation) removeMatching(ctx context.Context, prefix string, doomed func(treeObject) bool) error {
	var keys []string
	for object, err := range t.objects(ctx, prefix) {
		if err != nil {
			return err
		}
		if doomed(object) {
			keys = append(keys, object.key)
		}
		if len(keys) == mostDeleted {
			if err := t.removeKeys(ctx, keys); err != nil {
				return err
			}
			keys = keys[:0]
		}
	}
	return t.removeKeys(ctx, keys)
}

// exists reports whether there is an object here.
func (l location) exists(ctx context.Context) (bool, error) {
	_, err := l.head(ctx)
	if isMissing(err) {
		return false, nil
	}
	return err == nil, failed("stat", l.url, err)
}

// read returns up to limit bytes of a small object, or nil if it is missing.
func (l location) read(ctx context.Context, limit int64) (content []byte, err error) {
	for range l.client.Options().Retryer.MaxAttempts() { // the SDK does not retry a body that breaks off
		var answer *sdk.GetObjectOutput
		if answer, err = l.client.GetObject(ctx, &sdk.GetObjectInput{Bucket: l.bucket, Key: l.key}); isMissing(err) {
			return nil, nil
		} else if err != nil {
			break
		}
		content, err = io.ReadAll(io.LimitReader(answer.Body, limit))
		_ = answer.Body.Close() // only read
		if err == nil {
			break
		}
	}
	return content, failed("read", l.url, err)
}

// write makes a small object, and returns its ETag. It lets the request finish even if ctx is cancelled, because an
// abandoned one could make the object after the clean-up.
func (l location) write(ctx context.Context, content []byte) (etag *string, err error) {
	if err := context.Cause(ctx); err != nil {
		return nil, failed("write", l.url, err)
	}
	ctx, cancel := withGrace(ctx)
	defer cancel()
	answer, err := l.client.PutObject(ctx, &sdk.PutObjectInput{Bucket: l.bucket, Key: l.key, Body: bytes.NewReader(content)})
	if err != nil {
		return nil, failed("write", l.url, err)
	}
	return answer.ETag, nil
}
