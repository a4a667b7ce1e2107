package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// failed returns err as an fs.PathError for path, reworded by explain. It returns nil if err is nil.
func failed(op, path string, err error) error {
	if _, named := err.(*fs.PathError); named || err == nil {
		return err
	}
	return &fs.PathError{Op: op, Path: path, Err: explain(err)}
}

// answerOf returns the HTTP response behind err, or nil if none came.
func answerOf(err error) *smithyhttp.Response {
	failure, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || failure.Response == nil || failure.Response.Response == nil {
		return nil
	}
	return failure.Response
}

// statusOf returns the HTTP status behind err, or 0 if no answer came.
func statusOf(err error) int {
	answer := answerOf(err)
	if answer == nil {
		return 0
	}
	return answer.StatusCode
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
	return statusOf(err) == http.StatusNotFound && (code == "NoSuchKey" || code == "NotFound")
}

// explain turns an error of the SDK into a message for users. It never includes the server's own message, which can
// quote keys, tokens and signatures.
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
			"some, such as Cloudflare R2, do so when an object far outgrows its expected size; " +
			"set split to write several, or else run again")
	case isWrongRegion(err):
		return fmt.Errorf("the bucket seems to be in another region, which could not be found (%.64q); "+
			"check AWS_REGION and AWS_ENDPOINT_URL", code)
	case status == http.StatusForbidden || status == http.StatusUnauthorized || code == "ExpiredToken" || code == "InvalidToken":
		return kind{fmt.Sprintf("access refused (%.64q); %s", code, accessAdvice(err)), fs.ErrPermission}
	}
	return fmt.Errorf("the server answered with status %d (%.64q)", status, code)
}

// accessAdvice says what to try after a refusal, given how the request was sent.
func accessAdvice(err error) string {
	const check = "check the credentials and what they allow"
	answer := answerOf(err)
	switch {
	case answer == nil || answer.Request == nil:
		return check
	case answer.Request.Header.Get("Authorization") == "":
		return "the bucket does not allow this without credentials; leave out --no-sign-request"
	case answer.Request.Header.Get(payerHeader) != "":
		return check
	}
	return check + ", or pass --no-sign-request for a public bucket, or --request-payer requester for a requester-pays one"
}

// kind is an error with a custom message, which errors.Is matches to a standard error, such as fs.ErrNotExist.
type kind struct {
	text string
	is   error
}

func (k kind) Error() string { return k.text }
func (k kind) Unwrap() error { return k.is }
