package s3

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

var redirects = map[string]s3test.Redirect{
	"301": s3test.PermanentRedirect, "307": s3test.TemporaryRedirect,
	"malformed": s3test.MalformedAuthorization, "opt-in": s3test.IllegalLocation,
}

func isHeadBucket(r *http.Request) bool {
	return r.Method == http.MethodHead && !strings.Contains(strings.Trim(r.URL.Path, "/"), "/")
}

func TestAnyFirstRequestFindsTheRegion(t *testing.T) {
	for way, redirect := range redirects {
		t.Run(way, func(t *testing.T) {
			server, s := start(t)
			t.Setenv("AWS_MAX_ATTEMPTS", "1") // a redirect is no retry
			ctx := t.Context()
			for first, use := range map[string]func(url string) error{
				"head":   func(url string) error { _, err := s.Stat(ctx, url); return err },
				"get":    func(url string) error { _, err := get(ctx, s, url); return err },
				"list":   func(url string) error { _, err := s.Glob(ctx, url+"*"); return err },
				"put":    func(url string) error { return put(ctx, s, url, noise()[:100], -1) },
				"long":   func(url string) error { return put(ctx, s, url, noise()[:minPart], -1) },
				"upload": func(url string) error { return put(ctx, s, url, noise()[:twoParts], -1) },
			} {
				bucket := server.AddBucket(first, s3test.BucketOptions{Region: "af-south-1", WrongRegion: redirect})
				bucket.Put("x", noise()[:10])
				must.OK(t, use(bucket.URL("x")))
				learning, data := server.Traffic().Requests, bucket.Get("x")
				must.OK(t, use(bucket.URL("x")))
				extra, want := learning-server.Traffic().Requests, 1
				if redirect == s3test.IllegalLocation || redirect == s3test.MalformedAuthorization && first == "head" {
					want++ // HeadBucket
				}
				if extra != want || !bytes.Equal(data, bucket.Get("x")) || !bytes.HasPrefix(noise(), data) {
					t.Errorf("%s: wrong content, or %d extra requests", first, extra)
				}
			}
		})
	}
}

func TestRightRegionCostsNothing(t *testing.T) {
	server, s := start(t)
	bucket := server.AddBucket("near", s3test.BucketOptions{Region: "us-east-1"})
	waits := 0
	server.Inject(func(r *http.Request) s3test.Fault {
		if r.Header.Get("Expect") != "" {
			waits++
		}
		return s3test.Fault{}
	})
	for range 3 {
		must.OK(t, put(t.Context(), s, bucket.URL("x"), noise()[:1<<20], -1))
	}
	if traffic := server.Traffic(); traffic.Requests != 3 || waits != 1 {
		t.Errorf("%+v, and %d asked before sending", traffic, waits)
	}
}

func TestManyFirstRequestsAtOnce(t *testing.T) {
	server, s := start(t)
	for way, redirect := range redirects {
		bucket := server.AddBucket("far-"+way, s3test.BucketOptions{Region: "eu-west-1", WrongRegion: redirect})
		bucket.Put("x", nil)
		lookups := 0
		server.Inject(func(r *http.Request) s3test.Fault {
			if isHeadBucket(r) {
				lookups++
			}
			return s3test.Fault{Delay: 10 * time.Millisecond}
		})
		var group errgroup.Group
		for i := range 16 {
			group.Go(func() error { return put(t.Context(), s, bucket.URL(fmt.Sprint(i)), noise()[:100_000], -1) })
			group.Go(func() error { _, err := s.Stat(t.Context(), bucket.URL("x")); return err })
		}
		must.OK(t, group.Wait())
		if lookups > 1 || len(bucket.Keys()) != 17 {
			t.Errorf("%s: %d lookups, and keys %q", way, lookups, bucket.Keys())
		}
	}
}

func TestMoveBetweenRegions(t *testing.T) {
	server, s := start(t)
	from := server.AddBucket("from", s3test.BucketOptions{Region: "eu-west-1"})
	to := server.AddBucket("other", s3test.BucketOptions{Region: "ap-east-1", WrongRegion: s3test.IllegalLocation})
	from.Put("x", []byte("abc"))
	must.OK(t, commitAndWait(t.Context(), s, store.Step{Path: from.URL("x"), RenameTo: to.URL("y")}))
	if string(to.Get("y")) != "abc" || len(from.Keys()) > 0 {
		t.Errorf("left %q and %q", from.Keys(), to.Keys())
	}
	useEveryRequest(t, s, from.URL(""))
}

// With AWS a body goes over TLS, in chunks with a checksum at the end, so it is wrapped anew for each region.
func TestRedirectedBodyWithTrailingChecksum(t *testing.T) {
	server, s := start(t)
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(must.Get(url.Parse(os.Getenv("AWS_ENDPOINT_URL")))))
	t.Cleanup(front.Close)
	t.Cleanup(http.DefaultClient.CloseIdleConnections) // the proxy's
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	must.OK(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	t.Setenv("AWS_ENDPOINT_URL", front.URL)
	server.Inject(func(r *http.Request) s3test.Fault {
		if r.Header.Get("X-Amz-Trailer") == "" {
			t.Error("no trailing checksum")
		}
		return s3test.Fault{}
	})
	bucket := server.AddBucket("far", s3test.BucketOptions{Region: "eu-west-1"})
	at := must.Get(s.locate(t.Context(), bucket.URL("x")))
	data := noise()[:1000]
	must.Get(at.client.PutObject(t.Context(), &sdk.PutObjectInput{
		Bucket: at.bucket, Key: at.key, Body: bytes.NewReader(data), ChecksumAlgorithm: types.ChecksumAlgorithmCrc32,
	}))
	if !bytes.Equal(bucket.Get("x"), data) {
		t.Error("wrong content")
	}
}

func TestBadRegionNameIsNotUsed(t *testing.T) {
	server, s := start(t)
	for i, name := range []string{"a.b", "a/b", "a b", "a@b", strings.Repeat("a", 64)} {
		bucket := server.AddBucket(fmt.Sprint("bad", i), s3test.BucketOptions{Region: name})
		_, err := s.Open(t.Context(), bucket.URL("x"))
		requests := server.Traffic().Requests
		if err == nil || !strings.Contains(err.Error(), "check AWS_REGION") || requests != 2 { // with HeadBucket
			t.Errorf("%q: %v, after %d requests", name, err, requests)
		}
	}
}

// The test server has one address for all regions, so this looks at the host without a request.
func TestRegionChoosesTheHost(t *testing.T) {
	resolver := regionResolver{sdk.NewDefaultEndpointResolverV2()}
	parameters := sdk.EndpointParameters{Bucket: new("data"), Region: new("us-east-1")}
	endpoint := must.Get(resolver.ResolveEndpoint(withRegion(t.Context(), "eu-west-1"), parameters))
	if endpoint.URI.Host != "data.s3.eu-west-1.amazonaws.com" {
		t.Errorf("got %s", endpoint.URI.Host)
	}
}
