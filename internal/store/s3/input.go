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

var errReplaced = kind{"the object was replaced or removed during the run; run again once nothing writes to it", store.ErrChanged}

// input is one version of an object.
type input struct {
	location
	cache  *cache
	ctx    context.Context
	cancel context.CancelCauseFunc
	size   int64 // -1 until the first answer
	etag   *string
}

// Open implements store.Store. It fetches the first 64 KiB, where headers usually are.
func (s *Store) Open(ctx context.Context, path string) (store.OpenInput, error) {
	at, err := s.locateObject(ctx, path)
	if err != nil {
		return nil, failed("open", path, err)
	}
	in := &input{location: at, cache: s.cache, size: -1}
	in.ctx, in.cancel = context.WithCancelCause(ctx)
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

// download fills buffer with the bytes from start to before end, or the object's end. The SDK
// repeats requests that fail; this resumes bodies that break.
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
				at, failures = at+int64(n), 0
			}
		}
		_ = body.Close() // only read
		if at == end {
			return nil
		}
		failures++
		if failures >= in.client.Options().Retryer.MaxAttempts() {
			return fmt.Errorf("the connection keeps breaking at byte %d: %v", at, err) //nolint:errorlint // it must not pass for the end
		}
		select {
		case <-time.After(backoff(failures)):
		case <-in.ctx.Done():
			return context.Cause(in.ctx)
		}
	}
}

// request asks for a range. The first answer fixes the size and the version.
func (in *input) request(start, end int64) (io.ReadCloser, error) {
	get := &sdk.GetObjectInput{Bucket: in.bucket, Key: in.key, IfMatch: in.etag, Range: aws.String(fmt.Sprintf("bytes=%d-%d", start, end-1))}
	answer, err := in.client.GetObject(in.ctx, get)
	if in.size < 0 && statusOf(err) == http.StatusRequestedRangeNotSatisfiable { // it is empty
		get.Range = nil
		answer, err = in.client.GetObject(in.ctx, get)
	}
	if in.size >= 0 && (isMissing(err) || statusOf(err) == http.StatusPreconditionFailed || statusOf(err) == http.StatusRequestedRangeNotSatisfiable) {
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

// accept trusts no server to heed Range and If-Match.
func (in *input) accept(answer *sdk.GetObjectOutput, start int64) error {
	var first, last int64
	size := int64(-1)
	if answer.ContentRange != nil {
		_, _ = fmt.Sscanf(*answer.ContentRange, "bytes %d-%d/%d", &first, &last, &size) // a failure leaves size at -1
	} else if answer.ContentLength != nil {
		size = *answer.ContentLength
	}
	switch {
	case size < 0 || first != start:
		return errors.New("the server does not send the ranges of bytes asked for")
	case in.size < 0:
		in.size, in.etag = size, answer.ETag
	case size != in.size || aws.ToString(answer.ETag) != aws.ToString(in.etag):
		return errReplaced
	}
	return nil
}
