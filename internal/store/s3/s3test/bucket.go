package s3test

import (
	"bytes"
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/johannesboyne/gofakes3"
)

// BucketOptions says which requests a bucket serves. With the zero value it serves all that are signed.
type BucketOptions struct {
	// Region, if set, is the only one that a request may be signed for.
	// All regions share one address here, so an unsigned request is never in the wrong one.
	Region string
	// WrongRegion is the answer to a request for another region.
	WrongRegion Redirect
	// Public lets unsigned requests read and list.
	Public bool
	// RequesterPays refuses requests that do not agree to pay.
	RequesterPays bool
}

// BucketHandle reaches the objects of one bucket without a request.
type BucketHandle struct {
	server *Server
	name   string
}

// AddBucket makes an empty bucket.
func (s *Server) AddBucket(name string, options BucketOptions) *BucketHandle {
	s.t.Helper()
	s.check(s.backend.CreateBucket(name))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buckets[name] = options
	return &BucketHandle{s, name}
}

func (s *Server) optionsOf(bucket string) BucketOptions {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.buckets[bucket]
}

// URL returns the path of key in the bucket.
func (b *BucketHandle) URL(key string) string { return "s3://" + b.name + "/" + key }

// Put stores an object.
func (b *BucketHandle) Put(key string, data []byte) {
	b.server.t.Helper()
	headers := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
	_, err := b.server.backend.PutObject(b.name, key, headers, bytes.NewReader(data), int64(len(data)), nil)
	b.server.check(err)
}

// Get returns an object, which must exist.
func (b *BucketHandle) Get(key string) []byte {
	b.server.t.Helper()
	object, err := b.server.backend.GetObject(b.name, key, nil)
	b.server.check(err)
	data, err := io.ReadAll(object.Contents)
	b.server.check(err)
	return data
}

// Keys lists the bucket in byte order.
func (b *BucketHandle) Keys() (keys []string) {
	b.server.t.Helper()
	list, err := b.server.backend.ListBucket(b.name, nil, gofakes3.ListBucketPage{})
	b.server.check(err)
	for _, object := range list.Contents {
		keys = append(keys, object.Key)
	}
	return keys
}

// OpenUploads counts the multipart uploads, in all buckets, that were neither completed nor aborted.
func (s *Server) OpenUploads() (count int) {
	s.t.Helper()
	s.mu.Lock()
	names := slices.Collect(maps.Keys(s.buckets))
	s.mu.Unlock()
	for _, name := range names {
		answer := httptest.NewRecorder()
		s.s3.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/"+name+"?uploads", nil))
		var list struct{ Upload []struct{} }
		s.check(xml.Unmarshal(answer.Body.Bytes(), &list))
		count += len(list.Upload)
	}
	return count
}
