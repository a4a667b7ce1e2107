package main

import (
	"encoding/json"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

func TestSafeText(t *testing.T) {
	const hostile = "é 模型\x1b[2J\n\u009b\u202e\U000e0001"
	if got, want := safe(hostile+"\xff"), `é 模型\x1b[2J\n\u009b\u202e\U000e0001\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	text := safeJSON(string(must.Get(json.Marshal(hostile))))
	var back string
	if err := json.Unmarshal([]byte(text), &back); err != nil || back != hostile || safe(text) != text {
		t.Errorf("%s reads back as %q, %v", text, back, err)
	}
}

func TestTableAlignsWideCharacters(t *testing.T) {
	rows := table{header: []string{"name", "unused", "size"}, right: []int{2}}
	rows.add(plain, "模型名", "", "1")
	rows.add(plain, "a", "", "12345")
	want := "name     size\n模型名      1\na       12345\n"
	if got := rows.render(func(_ style, text string) string { return text }); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestDescribeOutputs(t *testing.T) {
	for want, paths := range map[string][]string{
		"nothing":                           nil,
		"standard output":                   {"-"},
		"w.npy and the sidecar w.quant.npz": {"w.quant.npz", "w.npy"},
		"2 files in out/":                   {"out/ab/x.npy", "out/ac/x.npy"},
		"2 files (a.npy, ...) and 2 sidecars (*.quant.npz)": {"a.npy", "a.quant.npz", "b.npy", "b.quant.npz"},
	} {
		if got := describeOutputs(paths); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
