package s3

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

func expectRefusal(t *testing.T, err error, advice string) {
	t.Helper()
	if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), advice) {
		t.Errorf("got %v, want %q", err, advice)
	}
}

func TestNoSignRequest(t *testing.T) {
	for name, profile := range map[string]string{
		"keys":           "aws_access_key_id = a\naws_secret_access_key = b\n",
		"none":           "",
		"failing source": "credential_process = false\n",
	} {
		t.Run(name, func(t *testing.T) {
			server, s := startWith(t, Options{NoSignRequest: true})
			config := filepath.Join(t.TempDir(), "config")
			must.OK(t, os.WriteFile(config, []byte("[default]\n"+profile), 0o600))
			t.Setenv("AWS_CONFIG_FILE", config)
			t.Setenv("AWS_ACCESS_KEY_ID", "")
			public := server.AddBucket("public", s3test.BucketOptions{Public: true})
			public.Put("a b/x", []byte("abc"))
			matches := must.Get(s.Glob(t.Context(), public.URL("a b/*")))
			if len(matches) != 1 || string(must.Get(get(t.Context(), s, matches[0]))) != "abc" {
				t.Errorf("wrong content, or matches %q", matches)
			}
			expectRefusal(t, put(t.Context(), s, public.URL("y"), nil, 0), "leave out --no-sign-request")
			_, err := s.Stat(t.Context(), s3test.URL("x"))
			expectRefusal(t, err, "leave out --no-sign-request")
		})
	}
}

func TestRequesterPays(t *testing.T) {
	options := s3test.BucketOptions{RequesterPays: true, Region: "eu-west-1"}
	server, s := startWith(t, Options{RequesterPays: true})
	useEveryRequest(t, s, server.AddBucket("paid", options).URL(""))

	server, s = start(t)
	_, err := s.Open(t.Context(), server.AddBucket("paid", options).URL("x"))
	expectRefusal(t, err, "--request-payer requester")
}
