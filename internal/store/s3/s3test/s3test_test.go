package s3test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tproc/tproc/internal/must"
)

// send makes a request that the server accepts as signed, and closes the response's body.
func send(t *testing.T, method, path, body string, header map[string]string) http.Response {
	url := os.Getenv("AWS_ENDPOINT_URL") + "/" + Bucket + "/" + path
	r := must.Get(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	r.Header.Set("Authorization", signedWith("host"))
	for name, value := range header {
		r.Header.Set(name, value)
	}
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		panic(err)
	}
	_ = answer.Body.Close() // only the headers matter
	return *answer
}

func signedWith(headers string) string {
	return "AWS4-HMAC-SHA256 Credential=" + AccessKey + "/20260101/us-east-1/s3/aws4_request, SignedHeaders=" +
		headers + ", Signature=0"
}

func TestWhatGoogleRefusesIsRefused(t *testing.T) {
	Start(t).Put("x", nil)
	for want, got := range map[int]http.Response{
		http.StatusOK:         send(t, http.MethodGet, "x", "", nil),
		http.StatusForbidden:  send(t, http.MethodGet, "x", "", map[string]string{"Authorization": signedWith("accept-encoding;host")}),
		http.StatusBadRequest: send(t, http.MethodGet, "x?x-id=GetObject", "", nil),
	} {
		if got.StatusCode != want {
			t.Errorf("got %s, want %d", got.Status, want)
		}
	}
}

func TestOneConditionalWriteWins(t *testing.T) {
	server := Start(t)
	race := func(key, condition, value string) {
		var winners atomic.Int32
		var writers sync.WaitGroup
		for i := range 16 {
			writers.Go(func() {
				body := fmt.Sprint(condition, i)
				answer := send(t, http.MethodPut, key, body, map[string]string{condition: value})
				if answer.StatusCode == http.StatusPreconditionFailed {
					return
				}
				winners.Add(1)
				if answer.StatusCode != http.StatusOK || !bytes.Equal(server.Get(key), []byte(body)) {
					t.Errorf("%s: %s left %q", condition, answer.Status, server.Get(key))
				}
			})
		}
		writers.Wait()
		if winners.Load() != 1 {
			t.Errorf("%s: %d writers won", condition, winners.Load())
		}
	}
	for round := range 10 {
		key := fmt.Sprint(round)
		race(key, "If-None-Match", "*")
		race(key, "If-Match", send(t, http.MethodHead, key, "", nil).Header.Get("ETag"))
	}
	answer := send(t, http.MethodPut, "none", "", map[string]string{"If-Match": `"0"`})
	if answer.StatusCode != http.StatusPreconditionFailed {
		t.Errorf("If-Match without an object: %s", answer.Status)
	}
}

func TestAnswersTellTheTime(t *testing.T) {
	Start(t).Put("direct", nil)
	send(t, http.MethodPut, "sent", "abc", nil)
	for _, key := range []string{"direct", "sent"} {
		header := send(t, http.MethodHead, key, "", nil).Header
		now, dateErr := http.ParseTime(header.Get("Date"))
		modified, modifiedErr := http.ParseTime(header.Get("Last-Modified"))
		must.OK(t, errors.Join(dateErr, modifiedErr))
		if age := now.Sub(modified); age < 0 || age > time.Minute {
			t.Errorf("%s is %v old", key, age)
		}
	}
}
