package pipeline

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"github.com/tproc/tproc/stages"
)

func TestCSVIsTheSameOnS3AndFromShards(t *testing.T) {
	b := newBucket(t)
	b.putBoth("in.npy", b.noise(1, -1, 700, 301))
	whole := b.bytesOf("in.npy", "csv", &stages.Transpose{})
	if lines := bytes.Count(whole, []byte("\n")); lines != 301 {
		t.Fatalf("got %d lines, want 301", lines)
	}
	for name, split := range map[string]Split{"whole": {}, "rows": {Rows: 100}, "size": {Bytes: 1 << 20}} {
		p := b.pipeline("in.npy", name+"/w.csv", &stages.Transpose{})
		p.Output.Split = split
		b.matchesDisk(p)
		files := b.files(name)
		var joined []byte
		for _, piece := range slices.Sorted(maps.Keys(files)) {
			joined = append(joined, files[piece]...)
			if split.Bytes > 0 && int64(len(files[piece])) > split.Bytes {
				t.Errorf("%s has %d bytes", piece, len(files[piece]))
			}
		}
		if !bytes.Equal(joined, whole) {
			t.Errorf("%s: the files differ from the text in a pipe", name)
		}
		p.Output.Path = "out/w.csv"
		b.shardsMatchOneRun(p, 3)
	}
}

func TestFaultsInCSV(t *testing.T) {
	wantNoLeaks(t)
	y := newYard(t)
	y.writeFloats("in.npy", 4, 1)
	p := Pipeline{Input: from("in.npy"), Output: Output{Path: "out/x.csv"}, Stages: flipped()}
	y.failEach(trial{Pipeline: p, options: Options{NoSync: true}})
	y.failEach(trial{Pipeline: p, earlier: []stages.Stage{}})
}
