package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// failed names the path in err, if there is one, and puts it in plain words.
func failed(op, path string, err error) error {
	if _, named := err.(*fs.PathError); named || err == nil {
		return err
	}
	return &fs.PathError{Op: op, Path: path, Err: explain(err)}
}

// statusOf returns the HTTP status behind err, or 0 if no answer came.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && answer.Response != nil && answer.Response.Response != nil {
		return answer.Response.StatusCode
	}
	return 0
}

func codeOf(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

// isMissing reports whether err says that there is no such object.
func isMissing(err error) bool {
	code := codeOf(err)
	return code == "NoSuchKey" || code == "NotFound"
}

// explain never repeats the server's message, which can quote keys, tokens and signatures.
func explain(err error) error {
	for _, plain := range []error{context.Canceled, errCredentials} {
		if errors.Is(err, plain) {
			return plain
		}
	}
	status, code := statusOf(err), codeOf(err)
	switch {
	case code == "":
		if unanswered, ok := errors.AsType[*url.Error](err); ok {
			return fmt.Errorf("no answer from the server: %w; check the network and AWS_ENDPOINT_URL", unanswered.Err)
		}
		return err
	case isMissing(err):
		return kind{"no such object", fs.ErrNotExist}
	case code == "NoSuchBucket":
		return errors.New("the bucket does not exist; check its name, or make it first")
	case code == "InvalidPart":
		return errors.New(`the server refused the upload's parts ("InvalidPart"); ` +
			"some, such as Cloudflare R2, do so when an object far outgrows its expected size; set split to write several, or else run again")
	case status == http.StatusMovedPermanently || code == "AuthorizationHeaderMalformed":
		return fmt.Errorf("the bucket is in another region; set AWS_REGION to %s", regionOf(err))
	case status == http.StatusForbidden || status == http.StatusUnauthorized || code == "ExpiredToken" || code == "InvalidToken":
		return kind{fmt.Sprintf("access refused (%.64q); check the credentials and what they allow", code), fs.ErrPermission}
	}
	return fmt.Errorf("the server answered with status %d (%.64q)", status, code)
}

func regionOf(err error) string {
	var region string
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		if name := answer.Response.Header.Get("X-Amz-Bucket-Region"); name != "" {
			region = fmt.Sprintf("%.64q", name)
		}
	}
	return cmp.Or(region, "that one")
}

// kind is one of the errors of package fs, in other words.
type kind struct {
	text string
	is   error
}

func (k kind) Error() string { return k.text }
func (k kind) Unwrap() error { return k.is }
