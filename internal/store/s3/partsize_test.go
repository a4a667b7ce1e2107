package s3

import (
	"bytes"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
)

// capacity returns how many bytes the parts hold before their size starts to grow, and in total.
func capacity(t *testing.T, sizes partSizes) (equal, total int64) {
	for count := range maxParts {
		size := sizes.after(count)
		if size < 5<<20 || size > 5<<30 {
			t.Fatalf("%+v: part %d has %d bytes", sizes, count, size)
		}
		if size == sizes.first {
			equal += size
		}
		total += size
	}
	return equal, total
}

func TestKnownSizeHasEqualParts(t *testing.T) {
	for _, size := range []int64{0, 1, minPart * maxParts, minPart*maxParts + 1, 1<<40 + 1, maxPart * maxParts} {
		equal, total := capacity(t, partsForSize(size))
		if equal != total || total < size {
			t.Errorf("size %d: the parts hold %d bytes, and the equal ones %d", size, total, equal)
		}
	}
}

func TestEstimateHasAMargin(t *testing.T) {
	for estimate, want := range map[int64]int64{
		math.MinInt64: 43 << 30, 0: 43 << 30, 20 << 30: 80 << 30, 1 << 40: 4 << 40, math.MaxInt64: maxPart * maxParts,
	} {
		equal, total := capacity(t, partsForEstimate(estimate))
		if equal < want || total < 4<<40 {
			t.Errorf("estimate %d: the parts hold %d bytes, and the equal ones %d", estimate, total, equal)
		}
	}
}

func TestExpectChoosesThePartSize(t *testing.T) {
	const perByte = equalParts / estimateMargin // of a part
	for name, c := range map[string]struct {
		size, estimate int64
		before         int // bytes written before Expect
		want           []int64
	}{
		"small":      {-1, 1, 0, []int64{2 << 20, 5 << 20, 5 << 20}},
		"large":      {-1, 7 << 20 * perByte, 0, []int64{5 << 20, 7 << 20}},
		"too late":   {-1, 7 << 20 * perByte, 1, []int64{2 << 20, 5 << 20, 5 << 20}},
		"known size": {12 << 20, 7 << 20 * perByte, 0, []int64{2 << 20, 5 << 20, 5 << 20}},
	} {
		t.Run(name, func(t *testing.T) {
			server, s := start(t)
			var got []int64
			server.Inject(func(r *http.Request) s3test.Fault {
				if r.Method == http.MethodPut {
					got = append(got, r.ContentLength)
				}
				return s3test.Fault{}
			})
			data := noise()[:12<<20]
			out := must.Get(s.Create(t.Context(), s3test.URL("x"), c.size))
			must.Get(out.Write(data[:c.before]))
			out.(interface{ Expect(int64) }).Expect(c.estimate)
			must.Get(out.Write(data[c.before:]))
			must.OK(t, commitAndWait(t.Context(), s, store.Step{Publish: out}))
			slices.Sort(got)
			if !slices.Equal(got, c.want) || !bytes.Equal(server.Get("x"), data) {
				t.Errorf("wrong content, or parts of %d bytes", got)
			}
		})
	}
}

func TestUnequalPartsAreRefusedWithAdvice(t *testing.T) {
	_, s := start(t)
	for _, rest := range []int{6 << 20, 7 << 20} { // a larger last part, and a larger middle one
		out := must.Get(s.Create(t.Context(), s3test.URL("x"), -1))
		must.Get(out.Write(noise()[:minPart+1]))
		out.(*output).sizes.first = 6 << 20 // real growth would take 44 GiB
		must.Get(out.Write(noise()[1:rest]))
		err := commitAndWait(t.Context(), s, store.Step{Publish: out})
		if err == nil || !strings.Contains(err.Error(), "set split") {
			t.Errorf("got %v", err)
		}
	}
}
