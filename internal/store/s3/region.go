package s3

import (
	"context"
	"net/http"
	"regexp"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	smithyendpoints "github.com/aws/smithy-go/endpoints"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/semaphore"
)

const regionHeader = "X-Amz-Bucket-Region"

// bucketRegion is a middleware that sends the requests for one bucket to its region. It starts
// with the configured region, and learns a better one from the answer to a request that went wrong.
type bucketRegion struct {
	bucket string
	plain  *sdk.Client         // a client without this middleware
	asking *semaphore.Weighted // lets requests that fail together share one HeadBucket

	mu        sync.Mutex
	name      string
	confirmed bool // whether the server has confirmed name
}

// newBucketRegion starts from the region of plain.
func newBucketRegion(bucket string, plain *sdk.Client) *bucketRegion {
	return &bucketRegion{bucket: bucket, plain: plain, asking: semaphore.NewWeighted(1), name: plain.Options().Region}
}

func (b *bucketRegion) install(o *sdk.Options) {
	o.EndpointResolverV2 = &regionResolver{o.EndpointResolverV2}
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		// Outside the retry loop, a redirect does not count as a failed attempt.
		return stack.Finalize.Add(b, middleware.Before)
	})
}

func (b *bucketRegion) current() (name string, confirmed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.name, b.confirmed
}

func (b *bucketRegion) confirm(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.name = name
	b.confirmed = true
}

// ID implements middleware.FinalizeMiddleware.
func (*bucketRegion) ID() string { return "BucketRegion" }

// HandleFinalize implements middleware.FinalizeMiddleware. It redirects a request at most once.
func (b *bucketRegion) HandleFinalize(
	ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (middleware.FinalizeOutput, middleware.Metadata, error) {
	request := in.Request.(*smithyhttp.Request)
	tried, confirmed := b.current()
	if !confirmed && request.ContentLength > pageSize {
		// A server in the wrong region closes the connection during a long body, and its response can be lost. So ask
		// before sending the body.
		request.Header.Set("Expect", "100-continue")
		request.ProtoMajor, request.ProtoMinor = 1, 1 // the SDK leaves these 0, and net/http then sends the body at once
	}
	out, metadata, err := next.HandleFinalize(withRegion(ctx, tried), in)
	if !confirmed && (err == nil || isMissing(err)) {
		b.confirm(tried)
	}
	if !mayBeWrongRegion(request.Method, err) {
		return out, metadata, err
	}
	region := b.learn(ctx, err)
	if region == tried || request.RewindStream() != nil {
		return out, metadata, err
	}
	return next.HandleFinalize(withRegion(ctx, region), in)
}

// learn returns the best guess at the region after a request failed with refusal.
func (b *bucketRegion) learn(ctx context.Context, refusal error) string {
	named := regionNamedBy(refusal)
	if named != "" {
		b.confirm(named)
	} else {
		b.ask(ctx)
	}
	name, _ := b.current()
	return name
}

// ask learns the region from HeadBucket. That needs no permission, as a refusal names the region too.
func (b *bucketRegion) ask(ctx context.Context) {
	if b.asking.Acquire(ctx, 1) != nil {
		return
	}
	defer b.asking.Release(1)
	_, confirmed := b.current()
	if confirmed {
		return
	}
	answer, err := b.plain.HeadBucket(ctx, &sdk.HeadBucketInput{Bucket: &b.bucket})
	named := regionNamedBy(err)
	if err == nil {
		named = validRegion(aws.ToString(answer.BucketRegion))
	}
	if named != "" {
		b.confirm(named)
	}
}

// isWrongRegion reports whether err says that the bucket is in another region.
func isWrongRegion(err error) bool {
	switch statusOf(err) {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect:
		return true
	case http.StatusBadRequest:
		code := codeOf(err)
		return code == "AuthorizationHeaderMalformed" || code == "IllegalLocationConstraintException"
	}
	return false
}

// mayBeWrongRegion is like isWrongRegion, but also accepts any status 400 that names a region or that answers a HEAD
// request. The response to a HEAD has no body, and so cannot give its reason.
func mayBeWrongRegion(method string, err error) bool {
	if isWrongRegion(err) {
		return true
	}
	return statusOf(err) == http.StatusBadRequest && (method == http.MethodHead || regionNamedBy(err) != "")
}

// expectedRegion matches the message of AuthorizationHeaderMalformed. The SDK drops its Region element.
var expectedRegion = regexp.MustCompile(`expecting '([^']*)'`)

// regionNamedBy returns the region that the answer behind err gives for the bucket, or "".
func regionNamedBy(err error) string {
	answer := answerOf(err)
	if answer == nil {
		return ""
	}
	name := answer.Header.Get(regionHeader)
	match := expectedRegion.FindStringSubmatch(err.Error())
	if name == "" && match != nil {
		name = match[1]
	}
	return validRegion(name)
}

// validRegion returns name if it is valid as one label of a host name, and otherwise "". The region comes from the
// server, and becomes part of the endpoint's host name.
func validRegion(name string) string {
	if !smithyhttp.ValidHostLabel(name) {
		return ""
	}
	return name
}

type regionKey struct{}

func withRegion(ctx context.Context, name string) context.Context {
	return middleware.WithStackValue(ctx, regionKey{}, name)
}

// regionResolver gives the endpoint of the region set by withRegion. The SDK takes both the host
// and the region of the signature from the endpoint.
type regionResolver struct{ standard sdk.EndpointResolverV2 }

func (r *regionResolver) ResolveEndpoint(
	ctx context.Context, parameters sdk.EndpointParameters,
) (smithyendpoints.Endpoint, error) {
	name, ok := middleware.GetStackValue(ctx, regionKey{}).(string)
	if ok {
		parameters.Region = &name
	}
	return r.standard.ResolveEndpoint(ctx, parameters)
}
