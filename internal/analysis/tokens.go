package analysis

import (
	"context"
	"iter"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// tokenReader returns a column's tokens one by one. After an error it returns only TokenRowEnd, so that loops over a
// row end.
type tokenReader struct {
	pull   func() ([]format.Token, error, bool)
	stop   func()
	tokens []format.Token
	err    error
	ids    bool // its integers are keys, to which no tolerance applies

	casts map[tensor.Type]*kernels.Cast
	words [format.TokenBytes]uint64
}

func readTokens(ctx context.Context, table *format.Table, e entry) *tokenReader {
	name := e.name
	if e.tensor != nil {
		name = e.tensor.Column.Name
	}
	r := &tokenReader{casts: map[tensor.Type]*kernels.Cast{}}
	r.pull, r.stop = iter.Pull2(func(yield func([]format.Token, error) bool) {
		for _, source := range table.Sources {
			for tokens, err := range source.Values(ctx, name, e.index) {
				if !yield(tokens, err) {
					return
				}
			}
		}
	})
	return r
}

// peek returns the next token without consuming it. Its data is valid until the next peek.
func (r *tokenReader) peek() *format.Token {
	for len(r.tokens) == 0 && r.err == nil {
		var more bool
		if r.tokens, r.err, more = r.pull(); !more {
			r.err = store.ErrChanged // it has fewer rows than when it was opened
		}
	}
	if r.err != nil {
		r.tokens = []format.Token{{Kind: format.TokenRowEnd}}
	}
	return &r.tokens[0]
}

// advance consumes size bytes of the token from peek, and the token itself if no bytes remain.
func (r *tokenReader) advance(size int) {
	if token := &r.tokens[0]; size < len(token.Data) {
		token.Data = token.Data[size:]
	} else {
		r.tokens = r.tokens[1:]
	}
}

// widen converts numbers without loss to the 64-bit elements that split takes.
func (r *tokenReader) widen(from tensor.Type, data []byte) ([]uint64, tensor.Kind) {
	to := exactType(from)
	if to.IsFloat() {
		to = tensor.Float64
	}
	if r.casts[from] == nil {
		r.casts[from], _ = kernels.NewCast(from, to, kernels.CastOptions{}) // it fails only for types that are not numbers
	}
	words := r.words[:len(data)/from.Size()]
	r.casts[from].Apply(tensor.AsBytes(words), data)
	return words, to.Kind()
}

func (r *tokenReader) skipRow() {
	for ended := false; !ended; {
		token := r.peek()
		ended = token.Kind == format.TokenRowEnd
		r.advance(len(token.Data))
	}
}
