package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/cluster"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3/s3test"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// bucket is a workshop with an S3 server. A pipeline must write the same there as on disk.
type bucket struct {
	workshop
	*s3test.Server
}

func newBucket(t *testing.T) bucket { return bucket{newWorkshop(t), s3test.Start(t)} }

func (b bucket) putBoth(name string, data []byte) {
	b.put(name, data)
	b.Put(name, data)
}

func (b bucket) objects(folder string) map[string][]byte {
	found := map[string][]byte{}
	for _, key := range b.Keys() {
		if name, below := strings.CutPrefix(key, folder+"/"); below {
			found[name] = b.Get(key)
		}
	}
	return found
}

func inBucket(p *Pipeline) *Pipeline {
	remote := *p
	remote.Input.Dir, remote.Output.Dir = s3test.URL(""), s3test.URL("")
	return &remote
}

func (b bucket) matchesDisk(p *Pipeline) {
	b.Helper()
	folder, _, _ := strings.Cut(p.Output.Path, "/")
	b.run(p, Options{})
	b.run(inBucket(p), Options{})
	b.same(b.objects(folder), b.files(folder))
	if open := b.OpenUploads(); open > 0 {
		b.Errorf("%d uploads are open", open)
	}
}

func TestS3TakesAndGivesEveryFormat(t *testing.T) {
	b := newBucket(t)
	b.putBoth("in.npy", b.noise(1, -1, 300, 96))
	outputs := []Output{
		{Path: "w.npz", Compression: "deflate"}, {Path: "w.arrow", Compression: "lz4"}, {Path: "w.tensor", Format: "arrow-tensor"},
	}
	for _, extension := range []string{"npy", "npz", "safetensors", "arrow", "arrows", "parquet", "raw", "fbin", "fvecs", "gguf"} {
		outputs = append(outputs, Output{Path: "w." + extension})
	}
	for i, output := range outputs {
		there := b.pipeline("in.npy", fmt.Sprintf("there%d/%s", i, output.Path))
		there.Output.Format, there.Output.Compression = output.Format, output.Compression
		b.matchesDisk(there)
		back := b.pipeline(there.Output.Path, fmt.Sprintf("back%d/w.npy", i), &stages.Reverse{Axes: []int{0}})
		back.Input.Format = output.Format
		if output.Path == "w.raw" {
			back.Input.Type, back.Input.Shape = tensor.Float32, tensor.Shape{-1, 96}
		}
		b.matchesDisk(back)
	}
}

func TestS3GlobsFoldersSidecarsAndJoins(t *testing.T) {
	b := newBucket(t)
	for i, name := range []string{"2.npy", "10.npy", "deep/a b+c.npy"} {
		b.putBoth("in/"+name, b.noise(uint64(i), -1, 20, 64))
	}
	b.matchesDisk(b.pipeline("in", "codes/", inGroups(tensor.Int8, 16)))
	b.matchesDisk(b.pipeline("in/**/*.npy", "codes/", inGroups(tensor.Uint4, 32)))
	b.matchesDisk(b.pipeline("codes/*", "values/{stem}.safetensors", &stages.Dequantize{}))
	joined := b.pipeline("codes/", "joined/all.npz")
	joined.Input.Join = Concat
	b.matchesDisk(joined)
	b.matchesDisk(b.pipeline("in/", "codes", toHalf())) // plain data takes the sidecars away
}

func TestS3ParquetAndShufflesNeedFewRequests(t *testing.T) {
	b := newBucket(t)
	b.put("in.npy", b.noise(1, -1, 30000, 300))
	b.run(b.pipeline("in.npy", "in.parquet"), Options{})
	for i, input := range []string{"in.npy", "in.parquet"} {
		b.Put(input, b.files(".")[input])
		for j, stage := range []stages.Stage{toHalf(), &stages.Shuffle{Seed: 1}} {
			before := b.Traffic()
			b.matchesDisk(b.pipeline(input, fmt.Sprintf("out%d%d/w.parquet", i, j), stage))
			after := b.Traffic()
			if after.Requests-before.Requests > 200 || after.Sent-before.Sent > 1.3*36e6 {
				t.Errorf("%s of 36 MB in %s: from %+v to %+v", stage.Name(), input, before, after)
			}
		}
	}
}

func TestS3TransposeNeedsFewRequests(t *testing.T) {
	b := newBucket(t)
	b.putBoth("in.npy", b.noise(1, -1, 3000, 3000))
	p := b.pipeline("in.npy", "out/w.npy", &stages.Transpose{})
	p.Memory = LeastMemory
	b.matchesDisk(p)
	if traffic := b.Traffic(); traffic.Requests > 200 || traffic.Sent > 2*36e6 {
		t.Errorf("for 36 MB: %+v", traffic)
	}
}

func TestS3RunOutlastsAFlakyServer(t *testing.T) {
	b := newBucket(t)
	b.putBoth("in.npy", b.noise(1, -1, 1500, 4096))
	faults, count := []s3test.Fault{{}, {Drop: true}, {}, {}, {Status: 503, Code: "SlowDown"}, {}, {Cut: true}}, 0
	b.Inject(func(r *http.Request) s3test.Fault {
		count++
		if r.URL.Query().Has("uploads") && faults[count%len(faults)].Cut {
			return s3test.Fault{} // nobody could learn the id of that upload
		}
		return faults[count%len(faults)]
	})
	b.matchesDisk(b.pipeline("in.npy", "out/w.npy", inGroups(tensor.Uint8, 64)))
}

func TestS3FailureLeavesNothing(t *testing.T) {
	b := newBucket(t)
	input := b.noise(1, -1, 1500, 4096)
	secondPart := func(r *http.Request) bool { return r.URL.Query().Get("partNumber") == "2" }
	refusal := s3test.Fault{Status: 403, Code: "AccessDenied"}
	for _, c := range []struct {
		input, output, want string
		inject              func(r *http.Request, cancel func()) s3test.Fault
	}{
		{input: "s3://absent/in.npy", output: "out/w.npy", want: "bucket"},
		{input: "s3://absent/*.npy", output: "out/", want: "bucket"},
		{input: "in.npy", output: "s3://absent/w.npy", want: "bucket"},
		{input: "other.npy", output: "out/w.npy", want: "other.npy"},
		{"in.npy", "out/w.npy", "refused", func(*http.Request, func()) s3test.Fault { return refusal }},
		{"in.npy", "out/w.npy", "refused", func(r *http.Request, _ func()) (fault s3test.Fault) {
			if secondPart(r) {
				fault = refusal
			}
			return fault
		}},
		{"in.npy", "out/w.npy", "replaced", func(r *http.Request, _ func()) s3test.Fault {
			if r.Method == http.MethodGet && !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
				b.Put("in.npy", slices.Concat(input[:len(input)-4], make([]byte, 4)))
			}
			return s3test.Fault{}
		}},
		{"in.npy", "out/w.npy", "canceled", func(r *http.Request, cancel func()) s3test.Fault {
			if secondPart(r) {
				cancel()
			}
			return s3test.Fault{}
		}},
	} {
		b.Put("in.npy", input)
		b.Put("out/w.npy", []byte("earlier"))
		ctx, cancel := context.WithCancel(t.Context())
		b.Inject(nil)
		if c.inject != nil {
			b.Inject(func(r *http.Request) s3test.Fault { return c.inject(r, cancel) })
		}
		_, err := inBucket(b.pipeline(c.input, c.output)).Run(ctx, Options{})
		cancel()
		text := fmt.Sprint(err)
		t.Log(text)
		if !strings.Contains(text, c.want) || strings.Contains(text, s3test.AccessKey) || strings.Contains(text, s3test.SecretKey) ||
			errors.Is(err, store.ErrChanged) != (c.want == "replaced") {
			t.Errorf("got %q, want %q", text, c.want)
		}
		b.same(b.objects("out"), map[string][]byte{"w.npy": []byte("earlier")})
		if open := b.OpenUploads(); open > 0 {
			t.Errorf("%s: %d uploads are open", c.want, open)
		}
	}
}

func TestS3ShardsAndResume(t *testing.T) {
	b := newBucket(t)
	for i := range 5 {
		b.putBoth(fmt.Sprintf("in/%d.npy", i), b.noise(uint64(i), -1, 64<<(2*(i/4)), 256))
	}
	p := b.pipeline("in/", "out/", inGroups(tensor.Int8, 32))
	p.Output.Split.Rows = 64
	want, remote := b.oneRun(p), inBucket(p)
	b.runShards(remote, 4, 0, 1, 3)
	b.refusesFinish(remote, "--shard 2/4")
	b.runShards(remote, 4, 2)
	b.ok(b.finish(remote))
	b.same(b.objects("out"), want)

	b.Put("in/0.npy", b.noise(9, -1, 64, 256))
	if skipped := b.run(remote, Options{Resume: true}).Skipped; skipped != 4 {
		t.Errorf("skipped %d", skipped)
	}
	toDisk := inBucket(b.pipeline("in/4.npy", "out/w.npy", &stages.Transpose{}))
	toDisk.Output.Dir = b.dir
	b.shardsMatchOneRun(toDisk, 3)
}

// An object's version is its MD5, so that these are the same everywhere. If they change, so must a version.
func TestLabelAndRecordKeepTheirForm(t *testing.T) {
	b := newBucket(t)
	b.Put("in.raw", bytes.Repeat([]byte{0, 0, 0x80, 0x3f}, 64))
	p := inBucket(b.pipeline("in.raw", "out/w.npy", &stages.Clip{Max: "6"}, inGroups(tensor.Int8, 8)))
	p.Input.Type, p.Input.Shape = tensor.Float32, tensor.Shape{8, 8}
	p.Output.Split.Rows = 4
	label := ""
	b.Inject(func(r *http.Request) s3test.Fault {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".npy") {
			label = r.Header.Get("X-Amz-Meta-Tproc-Label")
		}
		return s3test.Fault{}
	})
	b.runShards(p, 2, 0)
	name := b.Keys()[1]
	got := fmt.Sprintf("%s %s %s", label, name, b.Get(name))
	const want = `1:4b0cf8a9a87f087d301e71ff69da2663 out/.tproc.c346ca89.92c142fba90238f3.67166f2a9bc34628.0-of-2.json ` +
		`{"shared_inputs":{"0":{"key":"dfd16736bfcaea2acbbdc7223df8ff6c","files":{}}}}`
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestS3ShardOfManyObjectsGoesByTheListing(t *testing.T) {
	b := newBucket(t)
	for i := range cluster.ManyInputs + 1 {
		b.Put(fmt.Sprintf("in/%d.npy", i), b.noise(1, -1, 4))
	}
	result := b.run(inBucket(b.pipeline("in/", "out/")), Options{Shard: Shard{7, 100}})
	if requests := b.Traffic().Requests; len(result.Outputs) != 10 || requests > 200 {
		t.Errorf("%d requests for %d outputs", requests, len(result.Outputs))
	}
}
