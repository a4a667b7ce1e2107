package hf

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// DropTiedHead removes a head that is the embeddings under a second name, as save_pretrained does when it writes
// safetensors, and returns that name. It does so only if the config says in so many words that loaders tie the two:
// the default differs from one architecture to the next, and a second copy loads either way.
func (m *Model) DropTiedHead(file *format.File) (name string) {
	if !m.known || !pyjson.Get[bool](m.config.keys(), tieKey) {
		return ""
	}
	has := func(t *format.Tensor, role role) bool {
		layer := m.layerOfTensor(t.Name)
		return layer != nil && layer.role == role && strings.HasSuffix(t.Name, ".weight") && t.Quant == nil
	}
	at := slices.IndexFunc(file.Tensors, func(t *format.Tensor) bool {
		return slices.Contains(expand(m.Unstored), ModuleOf(t.Name)) && has(t, headRole)
	})
	if at < 0 {
		return ""
	}
	head := file.Tensors[at]
	if !slices.ContainsFunc(file.Tensors, func(t *format.Tensor) bool { return isSameView(t, head) && has(t, embeddingRole) }) {
		return ""
	}
	file.Tensors = slices.Delete(file.Tensors, at, at+1)
	return head.Name
}

func isSameView(a, b *format.Tensor) bool {
	return a.Type == b.Type && a.Shape.Equal(b.Shape) &&
		a.Data.Source == b.Data.Source && a.Data.Offset == b.Data.Offset && slices.Equal(a.Data.Strides, b.Data.Strides)
}
