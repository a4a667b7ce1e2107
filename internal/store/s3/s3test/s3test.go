// Package s3test runs an S3 server inside a test, which can be made slow or faulty.
// It refuses what AWS, Google Cloud Storage or Cloudflare R2 is known to refuse.
package s3test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// The server's first bucket, and the dummy keys that Start sets.
const (
	Bucket    = "bucket"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
)

// URL returns the path of key in Bucket.
func URL(key string) string { return "s3://" + Bucket + "/" + key }

// Fault is what goes wrong with one request. The zero value is nothing.
type Fault struct {
	Delay time.Duration
	// Status, if set, is the answer, with Code as its S3 error code.
	Status int
	Code   string
	// Body, if set, is the answer, with status 200.
	Body string
	// Drop closes the connection without serving the request.
	Drop bool
	// Cut serves the request, and closes the connection halfway through the answer.
	Cut bool
}

// Traffic is what the server has seen.
type Traffic struct {
	Requests, MostAtOnce int
	// Sent counts the bytes of the bodies of answers.
	Sent int64
}

// Server is an S3 server that keeps its objects in memory. Put, Get and Keys act on Bucket.
type Server struct {
	*BucketHandle
	t       testing.TB
	backend *s3mem.Backend
	s3      http.Handler

	mu        sync.Mutex
	inject    func(*http.Request) Fault
	traffic   Traffic
	active    int
	buckets   map[string]BucketOptions
	partSizes map[partID]int64
}

// Start runs a server until the test ends. It points the environment, which child processes inherit,
// at that server and away from all real credentials, so the test cannot be parallel.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, backend: s3mem.New(), buckets: map[string]BucketOptions{}, partSizes: map[partID]int64{}}
	s.s3 = gofakes3.New(s.backend).Server()
	s.BucketHandle = s.AddBucket(Bucket, BucketOptions{})
	web := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(web.Close)

	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": web.URL, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": AccessKey, "AWS_SECRET_ACCESS_KEY": SecretKey,
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	return s
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Inject sets a function that chooses the fault for each later request. Calls to it never overlap. Nil turns faults
// off.
func (s *Server) Inject(choose func(*http.Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inject = choose
}

// Delete removes objects of Bucket.
func (s *Server) Delete(keys ...string) {
	s.t.Helper()
	_, err := s.backend.DeleteMulti(Bucket, keys...)
	s.check(err)
}

// Traffic returns what the server has seen since the last call.
func (s *Server) Traffic() Traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	traffic := s.traffic
	s.traffic = Traffic{}
	return traffic
}

func (s *Server) arrive(r *http.Request) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active++
	s.traffic.Requests++
	s.traffic.MostAtOnce = max(s.traffic.MostAtOnce, s.active)
	if s.inject == nil {
		return Fault{}
	}
	return s.inject(r)
}

func (s *Server) leave(sent int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active--
	s.traffic.Sent += int64(sent)
}

func (s *Server) respond(w http.ResponseWriter, r *http.Request) {
	refused := s.judge(r)
	if refused != nil {
		refused.write(w) // without reading the body, as on AWS
		return
	}
	s.notePart(r)
	s.s3.ServeHTTP(w, r)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	fault := s.arrive(r)
	time.Sleep(fault.Delay)
	answer := httptest.NewRecorder()
	switch {
	case fault.Drop:
	case fault.Body != "":
		answer.Body.WriteString(fault.Body)
	case fault.Status != 0:
		_, _ = io.Copy(io.Discard, r.Body) // lets the client see the answer
		// Real servers quote the request's credentials too.
		injected := refusal{status: fault.Status, Code: fault.Code, Message: r.Header.Get("Authorization")}
		injected.write(answer)
	default:
		s.respond(answer, r)
	}
	body := answer.Body.Bytes()
	s.leave(len(body))
	if fault.Drop || fault.Cut && len(body) == 0 {
		panic(http.ErrAbortHandler)
	}
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
	if !fault.Cut {
		_, _ = w.Write(body) // the client may have left
		return
	}
	_, _ = w.Write(body[:len(body)/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}
