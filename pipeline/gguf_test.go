package pipeline

import (
	"encoding/binary"
	"testing"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// putGGUF writes a float32 norm of [8] and a matrix of [2, 8], with a key of the llama architecture.
func (w workshop) putGGUF(name, key string) {
	var data []byte
	for _, field := range []any{
		[]byte("GGUF"), uint32(3), uint64(2), uint64(2),
		"general.architecture", uint32(8), "llama", key, uint32(4), uint32(1),
		"blk.0.attn_norm.weight", uint32(1), uint64(8), uint32(0), uint64(0),
		"blk.0.attn_q.weight", uint32(2), uint64(8), uint64(2), uint32(0), uint64(32),
	} {
		if text, ok := field.(string); ok {
			data, field = binary.LittleEndian.AppendUint64(data, uint64(len(text))), []byte(text)
		}
		var err error
		data, err = binary.Append(data, binary.LittleEndian, field)
		w.ok(err)
	}
	w.put(name, append(data, make([]byte, -len(data)&31+96)...))
}

func TestCastSparesWhatLlamaCppNeeds(t *testing.T) {
	w := newWorkshop(t)
	w.putGGUF("model.gguf", "llama.block_count")
	w.putGGUF("plain.gguf", "llama.other")
	for _, c := range []struct {
		input, output string
		scope         stages.Scope
		norm          tensor.Type
	}{
		{"model.gguf", "o.gguf", stages.Scope{}, tensor.Float32},
		{"plain.gguf", "o.gguf", only("*"), tensor.Float16},
		{"model.gguf", "o.npz", stages.Scope{}, tensor.Float16},
		{"plain.gguf", "o.gguf", stages.Scope{}, tensor.Float16},
	} {
		result := w.run(w.pipeline(c.input, c.output, &stages.Cast{To: tensor.Float16, Scope: c.scope}), Options{})
		if c.norm == tensor.Float32 {
			w.notes(result, "as llama.cpp needs")
		}
		w.run(w.pipeline(c.output, "again.npz",
			&stages.Expect{Type: c.norm, Scope: only("*norm*")},
			&stages.Expect{Type: tensor.Float16, Scope: only("*attn_q*")}), Options{})
	}
}
