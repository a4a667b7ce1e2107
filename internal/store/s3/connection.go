package s3

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

// stallLimit is how long a connection may carry nothing before it counts as broken.
const stallLimit = time.Minute

// connections tracks the open connections of one Store, because the SDK offers no way to close them.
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

// connection is a net.Conn that fails after stallLimit without traffic, so that the SDK retries the request.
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
