package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	maxAttempts     = 10
	idleConnections = 64
	payerHeader     = "X-Amz-Request-Payer"
)

// connect returns the client for a bucket. Buckets do not share a client, because their regions may differ.
func (s *Store) connect(ctx context.Context, bucket string) (*sdk.Client, error) {
	s.connecting.Lock()
	defer s.connecting.Unlock()
	if s.settings == nil {
		settings, err := s.loadSettings(ctx)
		if err != nil {
			return nil, err
		}
		s.settings = &settings
	}
	if s.clients[bucket] == nil {
		region := newBucketRegion(bucket, sdk.NewFromConfig(*s.settings, s.configure))
		s.clients[bucket] = sdk.NewFromConfig(*s.settings, s.configure, region.install)
	}
	return s.clients[bucket], nil
}

// loadSettings reads what all clients share, credentials and connections included.
func (s *Store) loadSettings(ctx context.Context) (aws.Config, error) {
	web := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost = idleConnections, idleConnections
		t.IdleConnTimeout = stallLimit / 4
		t.DialContext = s.connections.dial
	})
	options := []func(*config.LoadOptions) error{config.WithHTTPClient(web), config.WithLogger(logging.Nop{})}
	if s.unsigned {
		options = append(options, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		//nolint:errorlint // not wrapped, so that a missing configuration file is not mistaken for a missing object
		return aws.Config{}, fmt.Errorf("the AWS configuration: %v", err)
	}
	// Do not follow redirects. The SDK's client would follow status 307 without the signature, and the region that the
	// answer names would be lost.
	settings.HTTPClient = &http.Client{
		// The transport of web, plus any AWS_CA_BUNDLE.
		Transport:     settings.HTTPClient.(*awshttp.BuildableClient).GetTransport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return settings, nil
}

func (s *Store) configure(o *sdk.Options) {
	o.Region = cmp.Or(o.Region, "us-east-1")
	if !s.unsigned { // the SDK recognizes anonymous credentials by their type, so they must not be wrapped
		o.Credentials = discreetCredentials{o.Credentials}
	}
	o.ContinueHeaderThresholdBytes = -1 // "Expect: 100-continue" would cost each part a round trip
	o.APIOptions = append(o.APIOptions, unsignAcceptEncoding, removeOperationID)
	if s.requesterPays {
		o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue(payerHeader, "requester"))
	}
	o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
		r.MaxAttempts = maxAttempts
		r.RateLimiter = ratelimit.None
		r.Retryables = append(r.Retryables, retry.IsErrorRetryableFunc(isBrokenAnswer), retry.IsErrorRetryableFunc(isThrottled))
		r.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return backoff(attempt), nil })
	})
	if o.BaseEndpoint != nil { // servers other than AWS often support neither a host name per bucket nor checksums
		o.UsePathStyle = true
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	}
}

// isBrokenAnswer tells the SDK to retry a request whose response was cut off.
func isBrokenAnswer(err error) aws.Ternary {
	if _, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

// isThrottled tells the SDK to retry after status 429, with which Cloudflare R2 asks clients to slow down.
func isThrottled(err error) aws.Ternary {
	if statusOf(err) == http.StatusTooManyRequests {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

// backoff returns the pause after a failed attempt. The first is about 30 ms, and all of them add up to about 15 s.
func backoff(attempt int) time.Duration {
	const maxDoublings = 9 // a pause is at most about 10 s
	longest := 20 * time.Millisecond << min(attempt, maxDoublings)
	return longest/2 + rand.N(longest/2)
}

var errCredentials = errors.New("found no usable AWS credentials; " +
	"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or log in again; " +
	"for a public bucket, pass --no-sign-request")

// discreetCredentials drops a provider's errors, which can quote the secrets it failed to parse.
type discreetCredentials struct{ provider aws.CredentialsProvider }

func (d discreetCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := d.provider.Retrieve(ctx)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), errCredentials)
	}
	return credentials, err
}
