package pipeline

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/must"
)

func TestPlanPastTheBudgetIsRefused(t *testing.T) {
	y := newYard(t)
	y.writeFloats("in.npy", 30_000, 1)
	many := Input{Paths: make([]string, 60_000)}
	for i := range many.Paths {
		many.Paths[i] = "in.npy"
	}
	for want, p := range map[string]Pipeline{
		"60000 files":   {Input: many, Output: Output{Path: "out/{index}.npy"}},
		"30000 outputs": {Input: from("in.npy"), Output: Output{Path: "out/x.npy", Split: Split{Rows: 1}}},
	} {
		p.Memory = LeastMemory
		if _, err := y.run(p, Options{}); !errors.Is(err, ErrInvalid) || !strings.Contains(fmt.Sprint(err), want) ||
			len(y.outputs()) > 0 {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestACatalogRefusesAJoinPastTheBudget(t *testing.T) {
	var entries []string
	for i := range 1000 {
		entries = append(entries, fmt.Sprintf(`"t%d":{"dtype":"U8","shape":[1],"data_offsets":[%[1]d,%d]}`, i, i+1))
	}
	header := "{" + strings.Join(entries, ",") + "}"
	content := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, len(entries)))
	path := filepath.Join(t.TempDir(), "many.safetensors")
	if err := os.WriteFile(path, content, 0o666); err != nil {
		t.Fatal(err)
	}
	p := Pipeline{Input: Input{Paths: slices.Repeat([]string{path}, 400), Join: Concat}, Memory: LeastMemory}
	found := must.Get(catalog.Find(t.Context(), *p.job(Options{})))
	defer found.Close()
	if _, err := found.Open(t.Context(), 0); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "joined files") {
		t.Errorf("got %v", err)
	}
}
