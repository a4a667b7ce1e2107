package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/tproc/tproc/internal/store"
)

var errReplaced = kind{
	"the object was replaced or removed during the run; run again once nothing writes to it", store.ErrChanged,
}

// input is one version of an object, or of a range of one. Its size and its offsets are those of the range.
type input struct {
	location
	cache  *cache
	ctx    context.Context
	cancel context.CancelCauseFunc
	part   store.Part
	size   int64 // -1 until the first answer, which also sets the fields below
	etag   *string
	// base is where the range starts in the object.
	base, objectSize int64
}

func newInput(ctx context.Context, c *cache, at location, part store.Part) *input {
	in := &input{location: at, cache: c, part: part, size: -1}
	in.ctx, in.cancel = context.WithCancelCause(ctx)
	return in
}

// Open implements store.Store. It fetches the first 64 KiB, where headers usually are.
func (s *Store) Open(ctx context.Context, path string) (store.OpenInput, error) {
	at, err := s.locateObject(ctx, path)
	if err != nil {
		return nil, failed("open", path, err)
	}
	in := newInput(ctx, s.cache, at, store.WholeFile(""))
	if err := s.cache.open(in); err != nil {
		in.cancel(err)
		return nil, failed("open", path, err)
	}
	return in, nil
}

func (in *input) Name() string         { return in.url }
func (in *input) Size() (int64, error) { return in.size, nil }
func (in *input) Piped() bool          { return false }
func (in *input) Entry() store.Entry   { return in.entry(in.size, in.etag) }

func (in *input) Close() error {
	in.cancel(fs.ErrClosed)
	in.cache.forget(in)
	return nil
}

func (in *input) Verify() error {
	head, err := in.head(in.ctx)
	if isMissing(err) || err == nil && aws.ToString(head.ETag) != aws.ToString(in.etag) {
		err = errReplaced
	}
	return failed("read", in.url, err)
}

func (in *input) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, failed("read", in.url, errors.New("negative offset"))
	}
	n, err := in.cache.read(in, p[:min(int64(len(p)), max(in.size-offset, 0))], offset)
	if err == nil && n < len(p) {
		return n, io.EOF
	}
	return n, failed("read", in.url, err)
}

// Prefetch implements store.Prefetcher.
func (in *input) Prefetch(offset, length int64) {
	in.cache.expect(in, max(offset, 0), min(offset+length, in.size))
}

// download fills buffer with the bytes [start, end) of the object, or fewer if the object ends first. The SDK retries
// failed requests, but not a response body that breaks off, so download resumes those.
func (in *input) download(buffer pages, start, end int64) error {
	for at, failures := start, 0; ; {
		body, err := in.request(at, end)
		if err != nil {
			return err
		}
		end = min(end, in.size)
		for at < end && err == nil {
			page := buffer.from(at - start)
			var n int
			if n, err = body.Read(page[:min(int64(len(page)), end-at)]); n > 0 {
				at += int64(n)
				failures = 0
			}
		}
		_ = body.Close() // only read
		if at == end {
			return nil
		}
		failures++
		if failures >= in.client.Options().Retryer.MaxAttempts() {
			//nolint:errorlint // not wrapped, so that an io.EOF is not mistaken for the end of the object
			return fmt.Errorf("the connection keeps breaking at byte %d: %v", at, err)
		}
		select {
		case <-time.After(backoff(failures)):
		case <-in.ctx.Done():
			return context.Cause(in.ctx)
		}
	}
}

// request asks for the bytes [start, end). The first response sets the input's size and ETag, and later ones must
// match.
func (in *input) request(start, end int64) (io.ReadCloser, error) {
	byteRange := in.rangeHeader(start, end)
	get := &sdk.GetObjectInput{Bucket: in.bucket, Key: in.key, IfMatch: in.etag, Range: &byteRange}
	answer, err := in.client.GetObject(in.ctx, get)
	if in.size < 0 && statusOf(err) == http.StatusRequestedRangeNotSatisfiable { // the object ends before the range
		get.Range = nil
		answer, err = in.client.GetObject(in.ctx, get)
	}
	status := statusOf(err)
	changed := isMissing(err) || status == http.StatusPreconditionFailed || status == http.StatusRequestedRangeNotSatisfiable
	if in.size >= 0 && changed {
		return nil, errReplaced
	}
	if err != nil {
		return nil, err
	}
	if err := in.accept(answer, start); err != nil {
		_ = answer.Body.Close() // only read
		return nil, err
	}
	return answer.Body, nil
}

func (in *input) rangeHeader(start, end int64) string {
	base := in.base
	if in.size < 0 {
		base = in.part.Offset
	}
	if base < 0 {
		return fmt.Sprintf("bytes=%d", base) // the object's last bytes
	}
	return fmt.Sprintf("bytes=%d-%d", base+start, base+end-1)
}

// accept checks a response's range, size and ETag, because some servers ignore the Range and If-Match headers.
func (in *input) accept(answer *sdk.GetObjectOutput, start int64) error {
	var first, last int64
	size := int64(-1)
	if answer.ContentRange != nil {
		_, _ = fmt.Sscanf(*answer.ContentRange, "bytes %d-%d/%d", &first, &last, &size) // a failure leaves size at -1
	} else if answer.ContentLength != nil {
		size = *answer.ContentLength
	}
	base, length := in.part.Within(size)
	switch {
	case in.size >= 0 && size >= 0 && (size != in.objectSize || aws.ToString(answer.ETag) != aws.ToString(in.etag)):
		return errReplaced
	case size < 0 || length > 0 && first != base+start:
		return errors.New("the server does not send the ranges of bytes asked for")
	case in.size < 0:
		in.size = length
		in.base = base
		in.objectSize = size
		in.etag = answer.ETag
	}
	return nil
}
