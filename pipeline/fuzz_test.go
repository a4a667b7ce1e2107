package pipeline

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// One JSON file of a saved dataset is replaced. The run must write nothing, or a dataset that can be read in turn.
func FuzzSavedDataset(f *testing.F) {
	names := []string{"dataset_dict.json", "train/state.json", "train/dataset_info.json"}
	f.Add(uint8(0), []byte(`{"splits": ["train", "test"]}`))
	f.Add(uint8(1), []byte(`{"_data_files": [{"filename": "data-00000-of-00001.arrow"}], "_format_columns": ["id"]}`))
	f.Add(uint8(2), []byte(`{"license": "mit", "features": {"id": {"dtype": "int64", "_type": "Value"}}, "dataset_size": 1}`))
	f.Fuzz(func(t *testing.T, which uint8, text []byte) {
		w := newWorkshop(t)
		w.putDataset("in")
		w.put("in/"+names[int(which)%len(names)], text)
		w.ok(os.Mkdir(w.path("out"), 0o777))
		result, err := w.pipeline("in", "out/", toHalf()).Run(t.Context(), Options{NoSync: true})
		if err != nil {
			if left := w.files("out"); len(left) > 0 {
				t.Fatalf("the run left %d files and failed: %v", len(left), err)
			}
			return
		}
		for _, path := range result.Outputs {
			if !strings.HasPrefix(filepath.Clean(path), w.path("out")+string(filepath.Separator)) {
				t.Fatalf("the run wrote %q, outside its folder", path)
			}
		}
		w.run(w.pipeline("out", "again/"), Options{})
	})
}

// One shard's record is replaced. Finish must publish exactly what a single run writes, or else nothing.
func FuzzShardRecord(f *testing.F) {
	// A record is valid only with the key of its own run, which takes the place of KEY.
	f.Add(`{"shared_inputs": {"0": {"key": "KEY", "files": {"0": {}}}}}`)
	f.Add(`{"shared_inputs": {"0": {"key": "KEY", "files": {"0": {"witness": {"offset": 200, "value": 1}, "crc32": {"0": 7}}}}}}`)
	f.Add(`{"shared_inputs": {"0": {"key": "KEY", "files": {"-1": null}, "sidecars": {"0": {"fingerprint": 1}}}, "9": null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		w := newWorkshop(t)
		w.put("x.npy", w.noise(1, -1, 101, 67))
		p := w.pipeline("x.npy", "out/x.npy", toHalf())
		w.runShards(p, 2)
		records, err := filepath.Glob(w.path("out/.tproc.*.json"))
		if err != nil || len(records) != 2 {
			t.Fatalf("the records are %q, %v", records, err)
		}
		original, err := os.ReadFile(records[0])
		w.ok(err)
		var record struct {
			Inputs map[int]struct{ Key string } `json:"shared_inputs"`
		}
		w.ok(json.Unmarshal(original, &record))
		w.ok(os.WriteFile(records[0], []byte(strings.ReplaceAll(text, "KEY", record.Inputs[0].Key)), 0o666))

		err = w.finish(p)
		got, published := w.files("out")["x.npy"]
		if published != (err == nil) {
			t.Fatalf("published is %v, and Finish gave %v", published, err)
		}
		if published && !bytes.Equal(got, w.oneRun(p)["x.npy"]) {
			t.Fatal("the output differs from that of a single run")
		}
	})
}
