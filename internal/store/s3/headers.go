package s3

import (
	"context"
	"errors"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// signingStep is the SDK's name for the middleware that signs each attempt.
const signingStep = "Signing"

// editRequest returns a middleware that changes a request and passes it on.
func editRequest(name string, edit func(*smithyhttp.Request)) middleware.FinalizeMiddleware {
	return middleware.FinalizeMiddlewareFunc(name, func(
		ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
	) (middleware.FinalizeOutput, middleware.Metadata, error) {
		edit(in.Request.(*smithyhttp.Request))
		return next.HandleFinalize(ctx, in)
	})
}

// unsignAcceptEncoding keeps Accept-Encoding out of the signature, since Google Cloud Storage changes
// the header before it checks. It must still be sent, or net/http asks for gzip and unpacks the answer.
func unsignAcceptEncoding(stack *middleware.Stack) error {
	remove := editRequest("RemoveAcceptEncoding", func(r *smithyhttp.Request) { r.Header.Del("Accept-Encoding") })
	restore := editRequest("RestoreAcceptEncoding", func(r *smithyhttp.Request) { r.Header.Set("Accept-Encoding", "identity") })
	return errors.Join(
		stack.Finalize.Insert(remove, signingStep, middleware.Before),
		stack.Finalize.Insert(restore, signingStep, middleware.After),
	)
}

// removeOperationID drops the query parameter x-id, in which the SDK names the operation.
// AWS does not need it, and some other servers refuse it.
func removeOperationID(stack *middleware.Stack) error {
	remove := editRequest("RemoveOperationID", func(r *smithyhttp.Request) {
		query := r.URL.Query()
		if query.Has("x-id") {
			query.Del("x-id")
			r.URL.RawQuery = query.Encode()
		}
	})
	return stack.Finalize.Insert(remove, signingStep, middleware.Before)
}
