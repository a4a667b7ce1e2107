package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

const (
	mostAttempts = 10
	// stallLimit is how long a connection may carry nothing before it counts as broken.
	stallLimit      = time.Minute
	idleConnections = 64
)

func (s *Store) connect(ctx context.Context) (*sdk.Client, error) {
	s.connecting.Lock()
	defer s.connecting.Unlock()
	if s.client != nil {
		return s.client, nil
	}
	web := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost = idleConnections, idleConnections
		t.IdleConnTimeout = stallLimit / 4
		t.DialContext = s.connections.dial
	})
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(web), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("the AWS configuration: %w", err)
	}
	s.client = sdk.NewFromConfig(settings, func(o *sdk.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.Credentials = discreetCredentials{o.Credentials}
		o.ContinueHeaderThresholdBytes = -1 // asking first costs each part a round trip
		o.APIOptions = append(o.APIOptions, unsignAcceptEncoding, removeOperationID)
		o.Retryer = retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxAttempts, r.RateLimiter = mostAttempts, ratelimit.None
			r.Retryables = append(r.Retryables, retry.IsErrorRetryableFunc(isBrokenAnswer), retry.IsErrorRetryableFunc(isThrottled))
			r.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) { return backoff(attempt), nil })
		})
		if o.BaseEndpoint != nil { // other servers often lack a name for each bucket, and checksums
			o.UsePathStyle = true
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
	})
	return s.client, nil
}

// isBrokenAnswer has the SDK also repeat a request whose answer broke off.
func isBrokenAnswer(err error) aws.Ternary {
	if _, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

// isThrottled has the SDK also repeat a request after status 429, which is how R2 says to slow down.
func isThrottled(err error) aws.Ternary {
	if statusOf(err) == http.StatusTooManyRequests {
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}

// backoff is the pause after a failed attempt: about 30 ms at first, and 15 s for all together.
func backoff(attempt int) time.Duration {
	most := 20 * time.Millisecond << min(attempt, 9)
	return most/2 + rand.N(most/2)
}

var errCredentials = errors.New("found no usable AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or log in again")

// discreetCredentials drops a provider's errors, which can quote the secrets it failed to parse.
type discreetCredentials struct{ provider aws.CredentialsProvider }

func (d discreetCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := d.provider.Retrieve(ctx)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), errCredentials)
	}
	return credentials, err
}

// connections is those of one Store. The SDK offers no way to close them.
type connections struct{ open sync.Map }

func (c *connections) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: awshttp.DefaultDialConnectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	watched := &connection{conn, c}
	c.open.Store(watched, nil)
	return watched, nil
}

func (c *connections) close() {
	for conn := range c.open.Range {
		_ = conn.(*connection).Close() // it is idle
	}
}

// connection fails once it stalls, so that the request is tried again.
type connection struct {
	net.Conn
	all *connections
}

func (c *connection) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallLimit)) // fails only if the read will
	return c.Conn.Read(p)
}

func (c *connection) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallLimit)) // fails only if the write will
	return c.Conn.Write(p)
}

var sendBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// ReadFrom sends a body in longer writes than io.Copy would.
func (c *connection) ReadFrom(body io.Reader) (int64, error) {
	buffer := sendBuffers.Get().(*[128 << 10]byte)
	defer sendBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c}, body, buffer[:])
}

func (c *connection) Close() error {
	c.all.open.Delete(c)
	return c.Conn.Close()
}
