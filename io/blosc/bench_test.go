package blosc

import (
	"testing"

	"github.com/tproc/tproc/internal/must"
)

func BenchmarkImage(b *testing.B) {
	data := image(2 << 20)
	for _, c := range written {
		e := must.Get(NewEncoder(Options{c, 5, ByteShuffle, 2}))
		chunk := e.Append(nil, data)
		b.Run("encode/"+c.String(), func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				e.Append(chunk[:0], data)
			}
		})
		b.Run("decode/"+c.String(), func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			var r Reader
			for b.Loop() {
				must.OK(b, r.Reset(inMemory(chunk), int64(len(chunk))))
				must.Get(r.Read(data))
			}
		})
	}
}
