package pipeline

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/store/s3/s3test"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// Each HEAD, listing and read fails in turn, and is not tried again. No failure may be taken to mean "not found".
func TestS3FaultsInLookingLeaveNothingOut(t *testing.T) {
	b := newBucket(t)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	rivals := b.rivals()
	b.run(b.pipeline("a/x.npy", "codes/x.npy", inGroups(tensor.Int8, 4)), Options{})
	for name, data := range b.files(".") {
		b.Put(name, data)
	}
	jobs := map[string][2]*Pipeline{
		"from codes":     {nil, b.pipeline("codes/x.npy", "out/x.npy", &stages.Dequantize{})},
		"a folder name":  {nil, b.pipeline("codes", "out")},
		"a model's name": {nil, b.pipeline("model-a", "out")},
	}
	for _, kind := range []string{"codes and plain", "split", "model", "dataset"} {
		jobs[kind] = rivals[kind]
	}
	for kind, pair := range jobs {
		reset := func() {
			b.Inject(nil)
			b.Delete(slices.DeleteFunc(b.Keys(), func(key string) bool { return !strings.HasPrefix(key, "out") })...)
			if pair[0] != nil {
				b.run(inBucket(pair[0]), Options{})
			}
		}
		reset()
		b.run(inBucket(pair[1]), Options{})
		want := b.objects("out")
		for at, failed := 1, true; failed; at++ {
			reset()
			seen, request := 0, ""
			b.Inject(func(r *http.Request) (fault s3test.Fault) {
				if r.Method != http.MethodHead && r.Method != http.MethodGet {
					return fault
				}
				seen++
				if seen == at {
					request = r.Method + " " + r.URL.String()
					fault = s3test.Fault{Status: http.StatusServiceUnavailable, Code: "SlowDown"}
				}
				return fault
			})
			_, err := inBucket(pair[1]).Run(t.Context(), Options{})
			b.Inject(nil)
			failed = request != ""
			if now := b.objects("out"); err == nil && !maps.EqualFunc(now, want, bytes.Equal) {
				t.Errorf("%s: after %s failed, the run ended well with %q", kind, request, slices.Sorted(maps.Keys(now)))
			}
			if err != nil && !strings.Contains(err.Error(), "503") {
				t.Errorf("%s: after %s failed, the error has lost its cause: %v", kind, request, err)
			}
		}
	}
}
