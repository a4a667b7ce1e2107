package s3

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

var lastingFaults = []s3test.Fault{
	{Status: 400, Code: "InvalidRequest"}, {Status: 401}, {Status: 403, Code: "AccessDenied"}, {Status: 403, Code: "NoSuchKey"},
	{Status: 429, Code: "SlowDown"}, {Status: 500, Code: "NotFound"}, {Status: 503}, {Status: 301}, {Drop: true}, {Cut: true},
}

// failAll makes every request with the given method fail with fault.
func failAll(server *s3test.Server, method string, fault s3test.Fault) {
	server.Inject(func(r *http.Request) s3test.Fault {
		if r.Method == method {
			return fault
		}
		return s3test.Fault{}
	})
}

func expectFailure(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s gave %v", what, err)
	}
}

func TestFailedHeadIsNeitherAbsenceNorFolder(t *testing.T) {
	server, s := start(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	for _, key := range []string{"alone", "both", "both/below"} {
		server.Put(key, nil)
	}
	for _, fault := range lastingFaults {
		failAll(server, http.MethodHead, fault)
		for _, url := range []string{s3test.URL("alone"), s3test.URL("both")} {
			_, err := s.Stat(t.Context(), url)
			expectFailure(t, fmt.Sprintf("%+v: Stat", fault), err)
			_, err = s.Existing(t.Context(), url)
			expectFailure(t, fmt.Sprintf("%+v: Label", fault), err)
			err = commitAndWait(t.Context(), s, store.Step{Path: url, RenameTo: s3test.URL("moved")})
			expectFailure(t, fmt.Sprintf("%+v: a rename", fault), err)
		}
	}
}

func TestFailedListingIsNotAbsence(t *testing.T) {
	server, s := start(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	server.Put("d/x", nil)
	unfinished := []s3test.Fault{
		{Body: " "}, {Body: "<html></html>"}, {Body: "<ListBucketResult><Name>bucket</Name>"},
		{Body: "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"},
	}
	for _, fault := range append(unfinished, lastingFaults...) {
		failAll(server, http.MethodGet, fault)
		for _, key := range []string{"d", "d/"} {
			_, err := s.Stat(t.Context(), s3test.URL(key))
			expectFailure(t, fmt.Sprintf("%+v: Stat", fault), err)
		}
		_, err := s.Glob(t.Context(), s3test.URL("d/*"))
		expectFailure(t, fmt.Sprintf("%+v: Glob", fault), err)
	}
}

func TestEmptyPageIsNotAbsence(t *testing.T) {
	server, s := start(t)
	server.Inject(func(r *http.Request) s3test.Fault {
		page := "<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>"
		if r.URL.Query().Has("continuation-token") {
			page = "<IsTruncated>false</IsTruncated><Contents><Key>d/x</Key></Contents>"
		}
		return s3test.Fault{Body: "<ListBucketResult>" + page + "</ListBucketResult>"}
	})
	if !must.Get(s.Stat(t.Context(), s3test.URL("d/"))).IsDir {
		t.Error("not a folder")
	}
}

func TestMissingSettingsFileIsNotAbsence(t *testing.T) {
	_, s := start(t)
	t.Setenv("AWS_CA_BUNDLE", filepath.Join(t.TempDir(), "none.pem"))
	_, err := s.Stat(t.Context(), s3test.URL("x"))
	expectFailure(t, "Stat", err)
}

func TestRefusedStatGivesTheReason(t *testing.T) {
	server, s := start(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	server.Inject(func(*http.Request) s3test.Fault { return s3test.Fault{Status: 400, Code: "ExpiredToken"} })
	_, err := s.Stat(t.Context(), s3test.URL("x"))
	if err == nil || !strings.Contains(err.Error(), "ExpiredToken") {
		t.Errorf("got %v", err)
	}
}

func TestRemovalMayFindTheObjectGone(t *testing.T) {
	server, s := start(t)
	server.Put("x", nil)
	failAll(server, http.MethodDelete, s3test.Fault{Status: 404, Code: "NoSuchKey"})
	must.OK(t, commitAndWait(t.Context(), s, store.Step{Path: s3test.URL("x")}))
}
