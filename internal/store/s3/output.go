package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/tproc/tproc/internal/store"
)

const (
	parallelUploads = 16
	// spooledWeight is how many of the parallelUploads a part takes if it is held in scratch space. That bounds the
	// scratch space in use.
	spooledWeight = 4
	// cleanupLimit is how long requests may go on after a cancellation, so that no upload is left open.
	cleanupLimit = 10 * time.Second
	// uploadTag names the metadata that holds a random id of the upload. It shows whether an existing object is this
	// upload's own.
	uploadTag = "tproc-upload"
	labelTag  = "tproc-label"
)

var errTooLarge = errors.New("too large for one object; set split to write several")

// output is an object being written: by one request if it fits in a part, else in parts.
type output struct {
	location
	store  *Store
	ctx    context.Context // its cause is the output's first error
	cancel context.CancelCauseFunc
	size   int64             // -1 if unknown
	tags   map[string]string // the object's metadata

	mu      sync.Mutex
	sizes   partSizes
	filling *part
	parts   []*types.CompletedPart
	sending sync.WaitGroup
	upload  *string // the id of the open upload
}

// Create implements store.Store. The output cannot seek, and sends nothing until its first part is full. It is also a
// store.Estimator.
func (s *Store) Create(ctx context.Context, path string, size int64) (store.Pending, error) {
	at, err := s.locateObject(ctx, path)
	if err == nil && size > maxPart*maxParts {
		err = errTooLarge
	}
	if err != nil {
		return nil, failed("create", path, err)
	}
	out := s.newOutput(ctx, at, size)
	s.uncommitted.Add(out)
	return out, nil
}

func (s *Store) newOutput(ctx context.Context, at location, size int64) *output {
	out := &output{location: at, store: s, size: size, sizes: partsForSize(size), tags: map[string]string{uploadTag: rand.Text()}}
	if size < 0 {
		out.sizes = partsForEstimate(0)
	}
	out.ctx, out.cancel = context.WithCancelCause(ctx)
	out.startPart()
	return out
}

// Expect takes a rough estimate of the object's size, from which to choose the size of its parts.
// It does nothing if Create was given the size, or after the first write.
func (o *output) Expect(bytes int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	started := len(o.parts) > 0 || o.filling.size > 0
	if o.size >= 0 || started || o.ctx.Err() != nil {
		return
	}
	o.sizes = partsForEstimate(bytes)
	o.filling.free() // the new size may not fit in memory
	o.startPart()
}

func (o *output) SetLabel(label string) { o.tags[labelTag] = label }

func (o *output) Seekable() bool { return false }

func (o *output) WriteAt([]byte, int64) (int, error) {
	return 0, failed("write", o.url, errors.New("an object cannot be written out of order"))
}

func (o *output) Discard() { o.store.discard(o) }

func (o *output) name() string { return o.url }

func (o *output) fail(err error) {
	if err != nil {
		o.cancel(failed("write", o.url, err))
	}
}

func (o *output) err() error { return failed("write", o.url, context.Cause(o.ctx)) }

func (o *output) Write(p []byte) (done int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for done < len(p) && o.ctx.Err() == nil {
		room := o.sizes.after(len(o.parts)) - o.filling.size
		if room == 0 {
			o.fail(o.sendPart())
			continue
		}
		piece := p[done:][:min(int64(len(p)-done), room)]
		o.fail(o.filling.append(piece, o.store.scratch))
		done += len(piece)
	}
	return done, o.err()
}

func (o *output) startPart() {
	o.filling = &part{memory: o.store.writing}
	// Two such parts do not fit in memory, one being sent while the next is filled.
	if o.sizes.after(len(o.parts)) > o.store.writing.size/2 {
		o.filling.tail = o.store.scratch.NewScratch()
	}
}

// checksum returns the algorithm of the checksum that the SDK adds to each part. The upload must declare it when it is
// created.
func (o *output) checksum() types.ChecksumAlgorithm {
	if o.client.Options().RequestChecksumCalculation == aws.RequestChecksumCalculationWhenRequired {
		return ""
	}
	return types.ChecksumAlgorithmCrc32
}

// withGrace gives a context that ends cleanupLimit after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(cleanupLimit, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

func (o *output) openUpload() error {
	// Let the request finish even if the output is cancelled. An abandoned request could still open an upload, which
	// could not be aborted without its id.
	ctx, cancel := withGrace(o.ctx)
	defer cancel()
	answer, err := o.client.CreateMultipartUpload(ctx, &sdk.CreateMultipartUploadInput{
		Bucket: o.bucket, Key: o.key, ChecksumAlgorithm: o.checksum(), Metadata: o.tags,
	})
	if err == nil {
		o.upload = answer.UploadId
	}
	return err
}

// sendPart starts to send the part being filled.
func (o *output) sendPart() error {
	if len(o.parts) == maxParts {
		return errTooLarge
	}
	if o.upload == nil {
		if err := o.openUpload(); err != nil {
			return err
		}
	}
	body := o.filling
	weight := int64(1)
	if body.tail != nil {
		weight = spooledWeight
	}
	if err := o.store.uploads.Acquire(o.ctx, weight); err != nil {
		return err
	}
	sent := &types.CompletedPart{PartNumber: aws.Int32(int32(len(o.parts) + 1))}
	o.parts = append(o.parts, sent)
	body.leave()
	o.sending.Go(func() {
		defer o.store.uploads.Release(weight)
		defer body.free()
		answer, err := o.client.UploadPart(o.ctx, &sdk.UploadPartInput{
			Bucket: o.bucket, Key: o.key, UploadId: o.upload, PartNumber: sent.PartNumber,
			Body: body.body(), ContentLength: &body.size, ChecksumAlgorithm: o.checksum(),
		})
		o.fail(err)
		if err == nil {
			sent.ETag, sent.ChecksumCRC32 = answer.ETag, answer.ChecksumCRC32
		}
	})
	o.startPart()
	return nil
}

// flush sends all that can be sent without publishing the object.
func (o *output) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.upload != nil && o.ctx.Err() == nil {
		o.fail(o.sendPart())
	}
	o.sending.Wait()
	if o.upload == nil {
		o.filling.leave()
	}
	return o.err()
}

func (o *output) publish(ctx context.Context, noReplace bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var unlessExists *string
	if noReplace {
		unlessExists = aws.String("*")
	}
	err := o.complete(ctx, unlessExists)
	if noReplace && statusOf(err) == http.StatusNotImplemented {
		err = o.complete(ctx, nil) // the server has no conditional writes; rely on the caller's recent check
	}
	exists := statusOf(err) == http.StatusPreconditionFailed
	if exists || codeOf(err) == "NoSuchUpload" { // an earlier attempt may have worked, and only its response was lost
		if head, headErr := o.head(ctx); headErr == nil && head.Metadata[uploadTag] == o.tags[uploadTag] {
			err = nil
		} else if exists {
			err = fs.ErrExist
		}
	}
	if err == nil {
		o.upload = nil
	}
	return failed("write", o.url, err)
}

// complete sends the request that makes the object.
func (o *output) complete(ctx context.Context, ifNoneMatch *string) error {
	if o.upload == nil {
		_, err := o.client.PutObject(ctx, &sdk.PutObjectInput{
			Bucket: o.bucket, Key: o.key, Body: o.filling.body(), ContentLength: &o.filling.size,
			Metadata: o.tags, IfNoneMatch: ifNoneMatch,
		})
		return err
	}
	parts := make([]types.CompletedPart, len(o.parts))
	for i, part := range o.parts {
		parts[i] = *part
	}
	_, err := o.client.CompleteMultipartUpload(ctx, &sdk.CompleteMultipartUploadInput{
		Bucket: o.bucket, Key: o.key, UploadId: o.upload,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: parts}, IfNoneMatch: ifNoneMatch,
	})
	return err
}

// drop frees the output, and aborts its upload if that is still open.
func (o *output) drop() {
	o.cancel(fs.ErrClosed)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sending.Wait()
	o.filling.free()
	if o.upload == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(o.ctx), cleanupLimit)
	defer cancel()
	_, err := o.client.AbortMultipartUpload(ctx, &sdk.AbortMultipartUploadInput{Bucket: o.bucket, Key: o.key, UploadId: o.upload})
	if code := codeOf(err); err != nil && code != "NoSuchUpload" && code != "NoSuchBucket" {
		o.store.mu.Lock()
		defer o.store.mu.Unlock()
		o.store.abortErr = fmt.Errorf("%w; its parts take up space until the upload is aborted",
			failed("abort the upload of", o.url, err))
	}
}
